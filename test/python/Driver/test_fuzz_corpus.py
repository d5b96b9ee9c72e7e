"""Replays the fuzzers' corpus. Files named bad-* are refused, and all others are valid."""

import pytest

from support.cli import BUILD, ROOT, run_process

CORPUS = ROOT / "test" / "fuzz" / "corpus"


@pytest.mark.parametrize(
    "path", sorted(CORPUS.glob("*/*")), ids=lambda path: str(path.relative_to(CORPUS))
)
def test_replay(path):
    is_bad = path.name.startswith("bad-")
    result = run_process(BUILD / "bin" / "rnnc-replay", path.parent.name, path, expect=int(is_bad))
    assert result.stderr.startswith("refused: ") == is_bad

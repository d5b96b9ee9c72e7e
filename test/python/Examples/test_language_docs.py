"""The language reference stays true."""

import re

import pytest

from language.harness import EXAMPLES, write_model
from support.cli import ROOT, run_rnnc

PAGE = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
MODELS = re.findall(r"```rnn\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("source", MODELS, ids=range(len(MODELS)))
def test_model_matches_the_interpreter(source, tmp_path):
    run_rnnc("check", write_model(tmp_path, source), expect=0)


def test_table_lists_every_example():
    listed = re.findall(r"\(\.\./examples/models/(\w+\.rnn)\)", PAGE)
    assert set(listed) == {path.name for path in EXAMPLES.glob("*.rnn")}

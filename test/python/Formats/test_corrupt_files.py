"""A sample of scripts/corrupt.py's corruptions, and its way of judging them."""

import sys

import pytest

from support.cli import RNNC, ROOT, run_process

SCRIPT = (sys.executable, ROOT / "scripts" / "corrupt.py")


def test_corrupt_files_compile_or_are_refused(tmp_path):
    result = run_process(*SCRIPT, 20, "--keep", tmp_path)
    assert "20 corruptions" in result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["kill -SEGV $$", "exit 1"], ids=["crash", "silent_refusal"])
def test_failures_are_reported_and_their_inputs_kept(fault, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *--emit*) exec "{RNNC}" "$@";; */corrupt-*) {fault};; esac\n'
    )
    compiler.chmod(0o755)
    run_process(*SCRIPT, 2, "--keep", tmp_path / "kept", "--compiler", compiler, expect=1)
    assert len(list((tmp_path / "kept").iterdir())) == 2

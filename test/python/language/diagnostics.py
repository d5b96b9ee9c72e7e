"""Reads the error that rnnc gives for a model that it refuses."""

import re
from dataclasses import dataclass

from support.cli import run_rnnc


@dataclass(frozen=True)
class Diagnostic:
    line: int
    column: int
    message: str
    quoted_line: str
    caret_line: str


def refusal(model, *flags):
    """Returns stderr of a compile that must fail and leave no output."""
    library = model.parent / "librefused.so"
    result = run_rnnc("compile", model, "-o", library, *flags, expect=1)
    assert not list(model.parent.glob("*refused*"))
    assert "error: " in result.stderr
    return result.stderr


def first_diagnostic(model):
    stderr = refusal(model, "--seed", "0")
    pattern = rf"^{re.escape(str(model))}:(\d+):(\d+): error: (.*)\n(.*)\n(.*)"
    match = re.search(pattern, stderr, re.MULTILINE)
    assert match, stderr
    return Diagnostic(int(match[1]), int(match[2]), *match.groups()[2:])


def mentions(text, name):
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None

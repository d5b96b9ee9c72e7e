"""A faulty model is refused with its file, line and column, a caret, and the names at fault."""

import pytest

from language.diagnostics import first_diagnostic, mentions
from language.harness import write_model

PRELUDE = """\
size I = 5, H = 7
axis t: T
input x[t]: [I]
param W: [H, I], U: [H, H], b: [H]
cell step(v: [I], s: [H]) {
  return tanh(W @ v + U @ s)
}
"""

# The error must point between << and >>, and its message must hold each of the words.
FAULTS = {
    "stray character": ("h[t] = W @ x[t] <<$>> b", []),
    "missing operand": ("h[t] = W @ x[t] + <<*>> b", []),
    "wrong bracket": ("h[t] = tanh(W @ x[t]<<]>>", []),
    "undefined variable": ("h[t] = W @ x[t] + <<ghost>>[t-1]", ["ghost"]),
    "undefined layer": ("h[t] = <<deep[3, t]>>\ndeep[1, t] = x[t]", ["deep"]),
    "undefined parameter": ("h[t] = <<Wx>> @ x[t]", ["Wx"]),
    "undefined cell": ("h[t] = <<stepp>>(x[t], h[t-1])", ["stepp"]),
    "undefined size": ("param V: [<<Classes>>, H]\nh[t] = V @ b", ["Classes"]),
    "init of an undefined variable": ("h[t] = x[t]\n<<init ghost>> = 1", ["ghost"]),
    "variable defined twice": ("twin[t] = x[t]\n<<twin[t]>> = -x[t]\nh[t] = twin[t]", ["twin"]),
    "layer defined twice": (
        "twin[2, t] = x[t]\nfor l in 1..3: <<twin[l, t]>> = x[t]\nh[t] = twin[3, t]",
        ["twin"],
    ),
    "local assigned twice": (
        "cell redo(v: [I]) {\n  twin = v\n  <<twin>> = -v\n  return twin\n}\nh[t] = redo(x[t])",
        ["twin"],
    ),
    "widths of a sum": ("h[t] = <<x[t] + b>>", ["5", "7"]),
    "width of a product": ("h[t] = <<U @ x[t]>>", ["5", "7"]),
    "width of an argument": ("h[t] = <<step(W @ x[t], h[t-1])>>", ["5", "7"]),
    "width of an init": ("h[t] = x[t]\n<<init h = b>>", ["5", "7"]),
    "uneven split": (
        "cell halve(v: [I]) {\n  p, q = <<split(v, 2)>>\n  return p\n}\nh[t] = halve(x[t])",
        ["5", "2"],
    ),
    "slice past the end": ("h[t] = <<slice(x[t], 2, 9)>>", ["5", "9"]),
    "too few arguments": ("h[t] = <<step(x[t])>>", ["step"]),
    "too many targets": ("<<h[t], c[t] = step(x[t], h[t-1])>>", []),
    "product of two vectors": ("h[t] = <<x[t] @ x[t]>>", []),
    "offset on the left": ("<<h[t+1]>> = x[t]", []),
    "scaled index": ("h[t] = <<x[2*t]>>", []),
    "inexact division": ("h[t] = x[<<t - 3/2>>]", []),
    "cycle of one variable": (
        "<<own[t] = step(x[t], own[t])>>\nh[t] = own[t]",
        ["cycle", "own"],
    ),
    "cycle within a step": (
        "<<hen[t] = step(x[t], egg[t])\negg[t] = tanh(hen[t])>>\nh[t] = hen[t]",
        ["cycle", "hen", "egg"],
    ),
    "cycle whose offsets cancel": (
        "<<hen[t] = step(x[t], egg[t-2])\negg[t] = U @ nest[t+1]\nnest[t] = U @ hen[t+1]>>\n"
        "h[t] = hen[t]",
        ["cycle", "hen", "egg", "nest"],
    ),
    "cycles running both ways": (
        "<<own[t] = step(x[t], own[t-1] + own[t+1])>>\nh[t] = own[t]",
        ["cycle", "own"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_error_points_at_the_fault(fault, tmp_path):
    body, words = FAULTS[fault]
    before, rest = f"{PRELUDE}{body}\noutput y = h[t]\n".split("<<")
    marked, after = rest.split(">>")
    source = before + marked + after
    error = first_diagnostic(write_model(tmp_path, source))

    lines = source.splitlines(keepends=True)
    offset = len("".join(lines[: error.line - 1])) + error.column - 1
    assert len(before) <= offset < len(before + marked), error
    assert error.quoted_line == lines[error.line - 1].rstrip("\n")
    assert error.caret_line.find("^") == error.column - 1
    assert [word for word in words if not mentions(error.message, word)] == [], error


def test_unknown_version_is_refused(tmp_path):
    error = first_diagnostic(write_model(tmp_path, f"rnn 99\n{PRELUDE}output y = x[t]\n"))
    assert error.line == 1
    assert mentions(error.message, "version")

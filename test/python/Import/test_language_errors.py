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
    "widths of a dot product": ("h[t] = <<x[t] @ b>>", ["5", "7"]),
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

SHAPED_PRELUDE = """\
axis t: T
input m[t]: [4, 6], v[t]: [5], image[t]: [3, 5, 7], k[t]: int
param W: [6, 5], F: [4, 3, 3, 3], G: [4, 2, 3, 3]
"""
SHAPE_FAULTS = {
    "sum": ("h[t] = <<m[t] + v[t]>>", ["[4, 6]", "[5]"]),
    "where": ("h[t] = <<where(m[t], v[t], 1)>>", ["[4, 6]", "[5]"]),
    "product": ("h[t] = <<W @ m[t]>>", ["[6, 5]", "[4, 6]"]),
    "leading axes of a product": (
        "h[t] = <<image[t] @ broadcast(1, 2, 7, 2)>>",
        ["[3, 5, 7]", "[2, 7, 2]"],
    ),
    "outer": ("h[t] = <<outer(m[t], image[t])>>", ["[4, 6]", "[3, 5, 7]"]),
    "reshape": ("h[t] = <<reshape(m[t], 5, 5)>>", ["[4, 6]", "[5, 5]"]),
    "uneven open extent": ("h[t] = <<reshape(m[t], -1, 5)>>", ["[4, 6]", "[-1, 5]"]),
    "two open extents": ("h[t] = <<reshape(m[t], -1, -1)>>", ["reshape"]),
    "negative extents": ("h[t] = <<reshape(m[t], -2, -12)>>", ["reshape"]),
    "broadcast": ("h[t] = <<broadcast(m[t], 4, 7)>>", ["[4, 6]", "[4, 7]"]),
    "transpose of a vector": ("h[t] = <<transpose(v[t])>>", ["[5]"]),
    "transpose with an axis twice": ("h[t] = <<transpose(m[t], 0, 0)>>", ["[4, 6]"]),
    "einsum's extents": ('h[t] = <<einsum("ab,b->a", m[t], v[t])>>', ["[4, 6]", "[5]"]),
    "einsum's rank": ('h[t] = <<einsum("abc->a", m[t])>>', ["abc", "[4, 6]"]),
    "einsum's result": ('h[t] = <<einsum("ab->z", m[t])>>', ["z"]),
    "einsum without an arrow": ('h[t] = <<einsum("ab", m[t])>>', []),
    "missing axis": ("h[t] = <<sum(m[t], axis=-3)>>", ["[4, 6]", "-3"]),
    "axis twice": ("h[t] = <<sum(m[t], axis=[0, 0])>>", ["[0, 0]"]),
    "argmax along two axes": ("h[t] = <<argmax(m[t], axis=[0, 1])>>", ["[0, 1]"]),
    "unknown keyword": ("h[t] = sum(m[t], <<axes=1>>)", ["axes"]),
    "keyword twice": ("h[t] = sum(m[t], axis=0, <<axis=1>>)", ["axis"]),
    "slice": ("h[t] = <<slice(m[t], 2, 7, axis=1)>>", ["[4, 6]", "7"]),
    "split": ("h[t], a[t], b[t] = <<split(m[t], 3)>>", ["[4, 6]", "3"]),
    "concat": ("h[t] = <<concat(m[t], W)>>", ["[4, 6]", "[6, 5]"]),
    "stack": ("h[t] = <<stack(m[t], W)>>", ["[4, 6]", "[6, 5]"]),
    "channels of a conv": ("h[t] = <<conv(image[t], G)>>", ["[3, 5, 7]", "[4, 2, 3, 3]"]),
    "reach of a conv": ("h[t] = <<conv(image[t], F, dilation=3)>>", ["[3, 5, 7]", "[4, 3, 3, 3]"]),
    "stride of 0": ("h[t] = <<conv(image[t], F, stride=0)>>", ["stride"]),
    "three paddings": ("h[t] = <<conv(image[t], F, pad=[1, 1, 1])>>", ["[1, 1, 1]"]),
    "init": ("h[t] = m[t] + h[t-1]\n<<init h = W>>", ["[4, 6]", "[6, 5]"]),
    "state that turns": ("h[t] = <<m[t] + transpose(h[t-1])>>", ["[4, 6]", "[6, 4]"]),
    "state that grows": ("<<h[t]>> = outer(h[t-1], v[t])", ["h"]),
    "argument": (
        "cell same(a: [6, 4]) {\n  return a\n}\nh[t] = <<same(m[t])>>",
        ["[6, 4]", "[4, 6]"],
    ),
    "int of a vector": ("h[t] = <<int(v[t])>>", ["[5]"]),
    "remainder of floats": ("h[t] = <<v[t] % 2>>", ["%"]),
    "seven axes": ("h[t] = <<reshape(m[t], 1, 1, 1, 1, 1, 4, 6)>>", ["[1, 1, 1, 1, 1, 4, 6]"]),
    "empty input": ("input e[t]: [<<0>>, 2]\nh[t] = e[t]", ["0"]),
    "large input": ("input <<e[t]: [2048, 2049]>>\nh[t] = e[t]", ["4194304", "[2048, 2049]"]),
    "large state": (
        "input e[t]: [2049]\nh[t] = h[t-1] + <<outer(e[t], e[t])>>",
        ["4194304", "[2049, 2049]"],
    ),
    "large padding": ("h[t] = <<conv(image[t], F, pad=1000)>>", ["4194304", "[4, 2003, 2005]"]),
    "long contraction": (
        "input e[t]: [1, 2048, 2048], w[t]: [1, 1, 255, 255]\nh[t] = <<conv(e[t], w[t])>>",
        [],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_error_points_at_the_fault(fault, tmp_path):
    assert_refused_in_place(PRELUDE, *FAULTS[fault], tmp_path)


@pytest.mark.parametrize("fault", SHAPE_FAULTS)
def test_error_gives_the_shapes(fault, tmp_path):
    assert_refused_in_place(SHAPED_PRELUDE, *SHAPE_FAULTS[fault], tmp_path)


def assert_refused_in_place(prelude, body, words, folder):
    before, rest = f"{prelude}{body}\noutput y = h[t]\n".split("<<")
    marked, after = rest.split(">>")
    source = before + marked + after
    error = first_diagnostic(write_model(folder, source))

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

"""If, on data and on sizes."""

import math

import numpy as np

from . import elementwise, layout
from .builder import BOOL, DEEPEST, INT32, INT64
from .extents import is_open, most_elements, replaced, same, same_shape
from .operands import fresh, reshape
from .recurrent import layer, sequence
from .reductions import reduce_axes
from .sizes import compute, condition, measure, scalar, shape_vector, size_of


def _flat(g, x):
    return g.move("Reshape", [x, g.constant([-1])], [math.prod(x.shape)])


def _total(g, x):
    g.require(most_elements(x.shape) <= 600)
    return reduce_axes(g, "ReduceSum", x, None, 0, scale=x.scale * most_elements(x.shape))


def _branch(g, build, taken):
    """The branch's result, and a function that ends the branch after one more step."""
    with g.scope(taken):
        result = g.tame(build())
        nodes, values = g.nodes, g.values

    def finish(step):
        with g.scope(taken):
            g.nodes, g.values = nodes, values
            last = step(g, result) if step else result
            return last, g.subgraph([], [last])

    return result, finish


def choice(g, truth, then, otherwise, taken=None):
    """An If between two functions' results. `taken` is the table of a condition on sizes."""
    g.require(g.depth < DEEPEST)
    on_sizes = taken is not None
    a, finish_then = _branch(g, then, taken if on_sizes else True)
    b, finish_else = _branch(g, otherwise, ~taken if on_sizes else True)
    if same_shape(a.shape, b.shape) or (on_sizes and a.rank == b.rank):
        reconcile = None
    else:
        reconcile = _flat if on_sizes and g.chance(0.6) else _total
    (a, then_branch), (b, else_branch) = finish_then(reconcile), finish_else(reconcile)
    shape = [
        p if same(p, q) else np.where(taken, p, q) for p, q in zip(a.shape, b.shape, strict=True)
    ]
    y = g.value(shape, scale=max(a.scale, b.scale), exact=a.exact and b.exact)
    g.node("If", [truth], [y], then_branch=then_branch, else_branch=else_branch)
    return y


def _truth_from_data(g, x):
    if not x.exact or g.least(math.prod(x.shape)) == 0 or g.chance(0.4):
        return g.input(g.choose(((), (1,))), BOOL)
    first = g.move("Gather", [_flat(g, g.tame(x)), g.constant(0)], ())
    return g.emit("Greater", [first, g.constant(0, first.dtype)], dtype=BOOL)


def branch(g, x, grow):
    """`grow(g, x)` adds any step. On sizes, a branch uses what holds where it is taken."""

    def arm():
        if g.chance(0.3):
            return g.choose((elementwise.unary, layout.identity))(g, x)
        y = grow(g, x)
        return grow(g, y) if g.chance(0.3) else y

    if g.chance(0.4):
        return choice(g, _truth_from_data(g, x), arm, arm)
    truth = condition(g)
    return choice(g, truth.value, arm, arm, truth.table)


def guard_by_size(g, x):
    """One branch is invalid at the sizes that do not take it."""
    axis = g.choose(a for a in range(x.rank) if is_open(x.shape[a]))
    extent, size, n = x.shape[axis], size_of(g, x, axis), g.choose((2, 3, 4))

    def item(index):
        shape = replaced(x.shape, axis)
        return lambda: g.move("Gather", [x, g.constant(index)], shape, axis=axis)

    def unchanged():
        return x

    def fixed_length():
        return reshape(g, x, replaced(x.shape, axis, n))

    def in_groups():
        return reshape(g, x, replaced(x.shape, axis, extent // n, n))

    def shortened():
        pads = g.constant(replaced([0] * 2 * x.rank, axis, -n))
        return g.move("Pad", [g.tame(x), pads], replaced(x.shape, axis, np.maximum(extent - n, 0)))

    op, operands, guarded, fallback = g.choose(
        (
            ("Equal", (size, 1), lambda: g.squeeze(x, axis), unchanged),
            ("Equal", (size, n), fixed_length, unchanged),
            ("Greater", (size, n), item(g.choose((n, -n - 1))), item(0)),
            ("Less", (n, size), shortened, unchanged),
            ("Equal", (compute(g, "Mod", size, n), 0), in_groups, lambda: g.unsqueeze(x, axis)),
        )
    )
    truth = compute(g, op, *operands)
    g.require(bool(np.any(truth.table & g.reached)))
    if op == "Greater":
        g.require(extent > 0)
    if g.chance(0.3):
        truth, guarded, fallback = compute(g, "Not", truth), fallback, guarded
    return choice(g, truth.value, guarded, fallback, truth.table)


def guard_index(g, x):
    """A Gather whose index is out of range in the calls that do not take it."""
    axis = g.choose(range(x.rank))
    g.require(x.shape[axis] > 0)
    index, size = g.input((), INT64), scalar(g, measure(g, x.shape[axis])).value
    inside = g.emit("Less", [g.emit("Abs", [index]), size], dtype=BOOL)

    def item(place):
        return lambda: g.move("Gather", [x, place], replaced(x.shape, axis), axis=axis)

    return choice(g, inside, item(index), item(g.constant(0)))


def guard_divisor(g, x):
    """An integer division, by zero in the calls that do not take it."""
    divisor = g.emit("Mod", [g.input((), INT64), g.constant(3)])
    dividend, op = fresh(g, x.shape, INT64), g.choose(("Div", "Mod"))
    return choice(
        g, g.cast(divisor, BOOL), lambda: g.emit(op, [dividend, divisor]), lambda: dividend
    )


def guard_lengths(g, x):
    """A recurrence whose lengths are out of range in the calls that do not take it."""
    x, op, hidden = sequence(g, x), g.choose(("RNN", "GRU", "LSTM")), g.width()
    length, steps = g.input((), INT64), scalar(g, measure(g, x.shape[0])).value
    positive = g.emit("Greater", [length, g.constant(0)], dtype=BOOL)
    valid = g.emit("And", [positive, g.emit("LessOrEqual", [length, steps], dtype=BOOL)])
    rows = x.shape[1:2]
    lengths = g.move("Expand", [g.cast(length, INT32), shape_vector(g, rows)], rows)

    def final_state(lengths):
        return lambda: layer(g, x, op, hidden, lengths=lengths, outputs=[1])[1]

    return choice(g, valid, final_state(lengths), final_state(None))

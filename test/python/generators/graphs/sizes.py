"""Scalars that a graph computes from its sizes and from loop counters."""

import operator
from dataclasses import dataclass

import numpy as np

from .builder import BOOL, FLOAT, INT32, INT64, Value
from .extents import is_open, same

ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: (a - np.fmod(a, b)) // b,
    "Mod": np.mod,
    "Min": np.minimum,
    "Max": np.maximum,
    "Abs": np.abs,
    "Neg": operator.neg,
    "Where": np.where,
}
COMPARISONS = {
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Equal": np.equal,
}
LOGIC = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not}


@dataclass(frozen=True, eq=False)
class Scalar:
    value: Value
    table: object  # as for an extent; in a loop, with one more axis in front for the steps


def scalar(g, number):
    return number if isinstance(number, Scalar) else Scalar(g.constant(number), number)


def table_of(number):
    return number.table if isinstance(number, Scalar) else number


def compute(g, op, *operands, **attributes):
    """A node on Scalars and integers."""
    operands = [scalar(g, operand) for operand in operands]
    function = np.fmod if attributes.get("fmod") else (ARITHMETIC | COMPARISONS | LOGIC)[op]
    table = function(*(operand.table for operand in operands))
    dtype, scale = INT64 if op in ARITHMETIC else BOOL, int(np.max(np.abs(table)))
    g.require(scale < 2**20)
    values = [operand.value for operand in operands]
    return Scalar(g.emit(op, values, (), dtype, scale, exact=True, **attributes), table)


def size_of(g, x, axis):
    """An extent, read in one of the ways that exporters do."""
    facts = {"scale": int(np.max(x.shape[axis])), "exact": True}
    if x.rank == 1 and g.chance(0.3):
        size = g.emit("Size", [x], (), INT64, **facts)
    elif g.opset >= 15 and g.chance(0.25):
        start = g.spell(axis, x.rank)
        size = g.squeeze(g.emit("Shape", [x], (1,), INT64, start=start, end=axis + 1, **facts), 0)
    else:
        shape = g.emit("Shape", [x], (x.rank,), INT64, **facts)
        size = g.move("Gather", [shape, g.constant(g.spell(axis, x.rank))], ())
    return Scalar(size, x.shape[axis])


def measure(g, extent):
    """An integer if the extent is static, and otherwise a Scalar from some value that has it."""
    if not is_open(extent):
        return int(extent)
    places = [(x, a) for x in g.values for a in range(x.rank) if same(x.shape[a], extent)]
    return size_of(g, *g.choose(places))


def open_size(g):
    extents = [e for x in g.operands for e in x.shape if is_open(e) and not g.is_time(e)]
    return measure(g, g.choose(extents))


def vector(g, numbers):
    """Scalars and integers as one tensor, such as a shape."""
    if not any(isinstance(number, Scalar) for number in numbers):
        return g.constant(numbers)
    parts = [g.unsqueeze(n.value, 0) if isinstance(n, Scalar) else g.constant([n]) for n in numbers]
    if len(parts) == 1:
        return parts[0]
    scale = max(part.scale for part in parts)
    return g.emit("Concat", parts, (len(parts),), scale=scale, exact=True, axis=0)


def shape_vector(g, shape):
    return vector(g, [measure(g, extent) for extent in shape])


def formula(g, depth=2, leaf=open_size):
    """A random integer, which may be negative, from what `leaf` gives."""
    if depth == 0:
        return leaf(g)
    a = formula(g, g.rng.randrange(depth), leaf)
    op = g.choose([*ARITHMETIC, "Sub", "Sub", "Mod", "Div", "Cast"])
    if op in ("Abs", "Neg"):
        return compute(g, op, a)
    if op == "Cast":
        return Scalar(g.cast(g.cast(a.value, g.choose((INT32, FLOAT))), INT64), a.table)
    b = formula(g, g.rng.randrange(depth), leaf) if g.chance(0.3) else g.rng.randint(-3, 6)
    if op == "Where":
        return compute(g, op, condition(g, depth - 1, leaf), a, b)
    if op in ("Div", "Mod"):
        if np.any(table_of(b) == 0) or g.chance(0.5):
            b = g.choose((2, 2, 3, 4, 4, -2, -3))
        if g.chance(0.3):
            a = compute(g, "Neg", a)
        return compute(g, op, a, b, fmod=1 if op == "Mod" and g.chance(0.3) else None)
    if op == "Mul" and g.chance(0.3):
        b = a
    return compute(g, op, *g.rng.sample([a, b], 2))


def condition(g, depth=2, leaf=open_size):
    """A random truth value, whose threshold lies among the values that it tests."""
    if depth and g.chance(0.25):
        op = g.choose(LOGIC)
        return compute(g, op, *(condition(g, depth - 1, leaf) for _ in range(1 + (op != "Not"))))
    a = formula(g, g.rng.randint(0, depth), leaf)
    if g.chance(0.2):
        b = formula(g, depth // 2, leaf)
    else:
        b = int(g.choose(sorted(np.unique(a.table), key=abs)[:5]))
    return compute(g, g.choose(COMPARISONS), *g.rng.sample([a, b], 2))


def bounded(g, low, high, leaf=open_size):
    """A random formula that stays within the bounds."""
    size = formula(g, g.rng.randint(0, 2), leaf)
    if not g.holds(size.table >= low):
        size = (
            compute(g, "Abs", size) if low <= 0 and g.chance(0.3) else compute(g, "Max", size, low)
        )
    if not g.holds(size.table <= high):
        wraps = low <= 0 < high and g.chance(0.6)
        size = compute(g, "Mod", size, high + 1) if wraps else compute(g, "Min", size, high)
    return size

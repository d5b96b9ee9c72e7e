"""Integer tensors, ranges, and sizes used as data."""

import math

import numpy as np

from .builder import BOOL, FLOAT, INT32, INT64, onnx_type
from .elementwise import combine, partner
from .extents import ceil_div, replaced
from .operands import filled, fresh
from .reductions import reduce_axes
from .sizes import bounded, condition, formula, scalar, size_of, table_of, vector

NARROW = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
# The oracle looks for this in the name of a Cast's result.
SATURATED = "_saturated"


def size_as_data(g, x):
    kind = g.choose(("number", "number", "vector", "truth", "factor", "selection"))
    if kind == "vector":
        return vector(g, [formula(g, 3) for _ in range(3)])
    if kind in ("number", "truth"):
        return (formula(g, 3) if kind == "number" else condition(g)).value
    x = g.tame(x)
    if kind == "factor":
        factor = g.tame(formula(g).value)
        return g.emit("Mul", [x, factor], scale=x.scale * factor.scale)
    y = partner(g, x)
    return combine(g, "Where", [condition(g).value, x, y], FLOAT, scale=x.scale + y.scale)


def constant_of_shape(g, x):
    sizes = [bounded(g, 0, 9) if g.chance(0.7) else g.width() for _ in range(g.rng.randint(1, 3))]
    shape, dtype = [table_of(size) for size in sizes], g.choose((FLOAT, FLOAT, INT64, BOOL))
    return filled(g, shape, 1, dtype, vector(g, sizes))


def _range(g, bounds, count, scale, exact):
    stash = 1 if g.opset >= 27 and g.chance(0.5) else None
    return g.emit("Range", bounds, (count,), scale=scale, exact=exact, stash_type=stash)


def size_range(g, x):
    start, end = (formula(g) if g.chance(p) else g.rng.randint(-2, 4) for p in (0.3, 0.9))
    step = g.choose((1, 1, 1, 2, 3, -1, -2))
    if step < 0:
        start, end = end, start
    count = np.maximum(ceil_div(table_of(end) - table_of(start), step), 0)
    g.require(0 < np.max(count) <= 100)
    bounds, dtype = (
        [scalar(g, n).value for n in (start, end, step)],
        g.choose((INT64, INT32, FLOAT)),
    )
    scale = max(bound.scale for bound in bounds)
    if dtype != INT64:
        bounds = [g.cast(bound, dtype) for bound in bounds]
    return _range(g, bounds, count, scale, exact=True)


def fractional_range(g, x):
    """The quotient lies within rounding of a whole number, so its precision sets the length."""
    step, start = g.choose((0.01, 0.02, 0.1, 0.3, 0.7, -0.1, -0.04)), g.choose((0, 0, 1, -0.5))
    end = start + step * g.choose((3, 5, 10, 20, 50, 100))
    bounds = np.array([start, end, step], FLOAT)
    start, end, step = bounds.tolist()
    count = math.ceil((end - start) / step)
    g.require(count == math.ceil(float(bounds[1] - bounds[0]) / step))
    scale = 4 * max(abs(start), abs(end))
    return _range(g, [g.constant(bound, FLOAT) for bound in bounds], count, scale, exact=False)


def positions(g, x):
    """The positions along an axis, as a mask or as a term."""
    x, axis = g.tame(x), g.choose(g.axes(x))
    size = size_of(g, x, axis).value
    places = _range(g, [g.constant(0), size, g.constant(1)], x.shape[axis], size.scale, exact=True)
    while places.rank < x.rank - axis:
        places = g.unsqueeze(places, places.rank)
    if g.chance(0.4):
        return g.emit("Add", [x, g.tame(places)], scale=x.scale + 6)
    limit = formula(g).value if g.chance(0.5) else fresh(g, replaced(x.shape, axis, 1), INT64)
    inside = combine(g, "Less", [places, limit], BOOL)
    return combine(g, "Where", [inside, x, g.constant(-1, FLOAT)], FLOAT, scale=x.scale + 1)


def _integers(g, x):
    dtype = g.choose((INT32, INT64))
    if x.exact and x.scale <= 40:
        return x if x.dtype in (INT32, INT64) else g.cast(x, dtype)
    return fresh(g, x.shape, dtype)


def integer_arithmetic(g, x):
    x = _integers(g, x)
    op = g.choose(("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Abs", "Neg", "Reduce"))
    if op in ("Abs", "Neg"):
        return g.emit(op, [x], exact=True)
    if op == "Reduce":
        g.require_elements(x)
        op, axis = g.choose(("ReduceSum", "ReduceMax", "ReduceMin")), g.choose(g.axes(x))
        scale = x.scale * int(np.max(x.shape[axis]))
        return reduce_axes(g, op, x, [axis], g.choose((0, 1)), scale=scale, exact=True)
    if op in ("Div", "Mod"):
        divisor = g.constant(g.choose((2, 3, 4, -2, -3)), x.dtype)
        return g.emit(op, [x, divisor], exact=True, fmod=g.choose((0, 1)) if op == "Mod" else None)
    y = partner(g, x, x.dtype)
    g.require(y.scale < 2**20)
    scale = x.scale * y.scale if op == "Mul" else x.scale + y.scale
    return combine(g, op, g.rng.sample([x, y], 2), scale=scale, exact=True)


def many_digits(g, x):
    """Results that float32 cannot hold, or whose intermediates overflow 32 bits."""
    kind = g.choose(("Pow", "ReduceL2", "ReduceSum", "ReduceMean", "Div", "wrap", "wrap"))
    if kind == "wrap":
        source = formula(g).value if g.chance(0.6) else _integers(g, x)
        shifted = g.emit("Sub", [source, g.constant(g.choose((6, 300, 70_000)), source.dtype)])
        y = g.cast(g.cast(shifted, g.choose(NARROW)), INT64)
    elif kind == "Pow":
        power = g.choose((9, 10, 11))
        exponent = g.constant(power, g.choose((FLOAT, INT64)))
        y = g.emit("Pow", [fresh(g, x.shape, INT64), exponent])
    else:
        g.require_elements(x)
        dtype = g.choose((INT32, INT64)) if kind == "ReduceL2" else INT64
        factor = g.constant(10_007 if kind == "ReduceL2" else 100_000_007, dtype)
        y = g.emit("Mul", [fresh(g, x.shape, dtype), factor])
        if kind == "Div":
            y = g.emit(g.choose(("Div", "Mod")), [y, g.constant(g.choose((7, -11)))])
        else:
            axis = g.choose(a for a in g.axes(x) if np.max(x.shape[a]) <= 8)
            y = reduce_axes(g, kind, y, [axis], g.choose((0, 1)))
    g.results.append(y)
    return x


def saturating_cast(g, x):
    """Floats beyond the range of an integer type."""
    g.require(g.depth == 0)
    dtype = np.dtype(g.choose((*NARROW, "int32", "int32")))
    if g.chance(0.3):
        source = g.constant([1e10, -1e10, 3e9, 300.5, -1.5], g.choose((FLOAT, "float64")))
    else:
        reach = g.constant(2.0 ** (8 * dtype.itemsize), FLOAT)
        source = g.emit("Mul", [x if x.distinct else fresh(g, x.shape), reach])
    y = g.value(source.shape, dtype, SATURATED)
    g.node("Cast", [source], [y], to=onnx_type(dtype))
    g.results.append(y)
    return x

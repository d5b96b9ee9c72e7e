"""Gathers, scatters and searches."""

import numpy as np

from .builder import BOOL, FLOAT, INT32, INT64
from .extents import is_open, replaced
from .operands import fresh, of_shape
from .sizes import bounded, compute, formula, measure, scalar, size_of, table_of, vector


def indices(g, shape, extent, dtype=INT64):
    """Indices into an axis, from a call's data."""
    g.require(extent > 0)
    bound = g.dimension(extent)
    if bound and all(g.dimension(e) for e in shape):
        return g.input(shape, dtype, f"_index_{bound}")
    size = scalar(g, measure(g, extent)).value
    return g.emit("Mod", [fresh(g, shape, INT64), size], scale=size.scale, exact=True)


def _some_extent(g):
    return g.choose((1, 2, 3, g.choose(g.sizes.values())))


def gather(g, x):
    axis = g.choose(g.axes(x))
    extent, least = x.shape[axis], g.least(x.shape[axis])
    kind = g.choose(("constant",) if g.plan.stream else ("constant", "data", "size", "range"))
    g.require(kind == "range" or extent > 0)
    if kind == "constant":
        shape = g.choose(((), (), (1,), (3,), (2, 2)))
        picks = [g.rng.randrange(-least, least) for _ in range(int(np.prod(shape)))]
        where = g.constant(np.reshape(picks, shape), g.choose((INT64, INT32)))
    elif kind == "data":
        shape = [_some_extent(g) for _ in range(g.rng.randint(0, 2))]
        where = indices(g, shape, extent, g.choose((INT64, INT32)))
    elif kind == "size":
        size = size_of(g, x, axis)
        op, operand = g.choose((("Sub", 1), ("Div", 2), ("Mod", None)))
        pair = (size, operand) if operand else (formula(g), size)
        where = compute(g, op, *pair).value
    else:
        size, step = size_of(g, x, axis), g.choose((1, 2, -1, -2))
        start, end = (0, size) if step > 0 else (compute(g, "Sub", size, 1), -1)
        bounds = [scalar(g, number).value for number in (start, end, step)]
        where = g.emit("Range", bounds, (-(-extent // abs(step)),), scale=size.value.scale)
    shape = replaced(x.shape, axis, *where.shape)
    return g.move("Gather", [x, where], shape, axis=g.spell(axis, x.rank))


def embed(g, x):
    """Looks up a table's row for each place along x's first axes."""
    rows, width = g.width(), g.width()
    where = indices(g, x.shape[:2], rows, g.choose((INT64, INT32)))
    return g.move("Gather", [g.weights((rows, width)), where], (*where.shape, width))


def gather_elements(g, x):
    axis = g.choose(g.axes(x))
    shape = replaced(x.shape, axis, _some_extent(g))
    other = g.choose(g.axes(x))
    if g.least(x.shape[other]) > 0 and g.chance(0.2):
        shape = replaced(shape, other, 1)
    where = indices(g, shape, x.shape[axis])
    return g.move("GatherElements", [x, where], shape, axis=g.spell(axis, x.rank))


def _reduction(g):
    """Only with one may indices repeat."""
    known = ["add"] * (g.opset >= 16) + ["max", "min"] * (g.opset >= 18)
    return g.choose(known) if known and g.chance(0.4) else None


def _scatter(g, op, x, where, updates, reduction, **attributes):
    updates = g.tame(updates)
    y = g.emit(
        op,
        [x, where, updates],
        scale=x.scale + updates.scale * (3 if reduction == "add" else 1),
        exact=x.exact and updates.exact and reduction != "add",
        reduction=reduction,
        **attributes,
    )
    # The data is read again, so the scatter may not work in place.
    return g.emit("Sub", [y, x], scale=y.scale + x.scale) if g.chance(0.3) else y


def scatter_elements(g, x):
    x, axis, reduction = g.tame(x), g.choose(g.axes(x)), _reduction(g)
    shape = replaced(x.shape, axis, _some_extent(g) if reduction else 1)
    where, updates = indices(g, shape, x.shape[axis]), of_shape(g, shape)
    return _scatter(g, "ScatterElements", x, where, updates, reduction, axis=g.spell(axis, x.rank))


def scatter_nd(g, x):
    x, reduction = g.tame(x), _reduction(g)
    g.require_elements(x)
    depth = g.choose(range(1, min(x.rank, 3) + 1))
    if depth == 1 and g.chance(0.5):
        where = indices(g, (_some_extent(g) if reduction else 1, 1), x.shape[0])
    else:
        box = [g.least(extent) for extent in x.shape[:depth]]
        places = np.transpose(np.unravel_index(g.some(range(np.prod(box)), most=3), box))
        where = g.constant(places - box if g.chance(0.3) else places)
    updates = of_shape(g, (where.shape[0], *x.shape[depth:]))
    return _scatter(g, "ScatterND", x, where, updates, reduction)


def top_k(g, x):
    x, axis = g.tame(x), g.choose(g.axes(x))
    g.require_elements(x)
    count = g.rng.randint(1, min(g.least(x.shape[axis]), 4))
    if is_open(x.shape[axis]) and g.chance(0.3):
        count = compute(g, "Min", size_of(g, x, axis), g.choose((2, 3, bounded(g, 1, 4))))
    shape = replaced(x.shape, axis, table_of(count))
    values = g.value(shape, scale=x.scale, exact=x.exact, distinct=x.distinct)
    places = g.value(shape, INT64, scale=int(np.max(x.shape[axis])), exact=True)
    attributes = {"axis": g.spell(axis, x.rank), "largest": g.choose((0, 1))}
    g.node("TopK", [x, vector(g, [count])], [values, places], **attributes)
    if x.distinct:
        g.operands.append(places)
    return values


def arg_extreme(g, x):
    """Ties are allowed: `select_last_index` settles them."""
    g.require(x.exact and x.dtype != BOOL)
    g.require_elements(x)
    x = x if x.dtype in (FLOAT, INT32) else g.cast(x, INT32)
    axis, keep = g.choose(g.axes(x)), g.choose((0, 1))
    return g.emit(
        g.choose(("ArgMax", "ArgMin")),
        [x],
        replaced(x.shape, axis, *[1] * keep),
        INT64,
        scale=int(np.max(x.shape[axis])),
        exact=True,
        axis=g.spell(axis, x.rank),
        keepdims=keep,
        select_last_index=g.choose((0, 1)),
    )

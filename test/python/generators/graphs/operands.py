"""Finds or makes the further operands of a step, and brings one into the form that a step needs."""

import itertools
import math

import numpy as np
from onnx import numpy_helper

from .builder import BOOL, FLOAT
from .extents import is_open, replaced, same, same_shape
from .sizes import compute, measure, shape_vector, vector

MOST_CHANNELS = 40


def fresh(g, shape, dtype=FLOAT):
    """An input or a constant, expanded along the axes that no input could declare."""
    if not any(map(is_open, shape)) and dtype == FLOAT and (g.plan.stream or g.chance(0.6)):
        return g.weights(shape)
    core = [1 if g.dimension(extent) is None else extent for extent in shape]
    value = g.input(core, dtype)
    if same_shape(core, shape):
        return value
    return g.move("Expand", [value, shape_vector(g, shape)], shape)


def filled(g, shape, number, dtype=FLOAT, sizes=None):
    """One number throughout. `sizes` is the shape as a tensor, if the caller has computed it."""
    sizes = sizes or shape_vector(g, shape)
    if g.chance(0.4):
        return g.move("Expand", [g.constant(number, dtype), sizes], shape)
    tensor = numpy_helper.from_array(np.array([number], dtype))
    return g.emit("ConstantOfShape", [sizes], shape, dtype, abs(number), exact=True, value=tensor)


def of_shape(g, shape, dtype=FLOAT):
    """Preferably a value that has other users."""
    found = [x for x in g.operands if x.dtype == dtype and same_shape(x.shape, shape)]
    if found and g.chance(0.7):
        return g.choose(found)
    if g.chance(0.15):
        return filled(g, shape, g.choose((0, 1)) if dtype == BOOL else g.choose((0, -2)), dtype)
    return fresh(g, shape, dtype)


def reshape(g, x, shape):
    """Spells each extent as a number, a computed size, 0 or -1."""
    literal_zeros = g.opset >= 14 and g.chance(0.5 if g.least(math.prod(shape)) == 0 else 0.1)
    inferred = g.rng.randrange(len(shape)) if shape and g.chance(0.6) else None
    unseen = [a for a, extent in enumerate(shape) if is_open(extent) and not _seen(g, extent)]
    if unseen:
        inferred = unseen[0]
    entries = []
    for axis, extent in enumerate(shape):
        kept = axis < x.rank and same(extent, x.shape[axis])
        if axis == inferred and g.holds(math.prod(replaced(shape, axis)) > 0):
            entries.append(-1)
        elif kept and not literal_zeros and g.chance(0.7):
            entries.append(0)
        else:
            g.require(kept or literal_zeros or extent > 0)
            entries.append(_measure_product(g, x, extent))
    allow_zero = 1 if literal_zeros else None
    return g.move("Reshape", [x, vector(g, entries)], shape, allowzero=allow_zero)


def _seen(g, extent):
    return any(same(extent, other) for x in g.values for other in x.shape)


def _measure_product(g, x, extent):
    if is_open(extent) and not _seen(g, extent):
        for a, b in itertools.pairwise(x.shape):
            if same(a * b, extent):
                return compute(g, "Mul", measure(g, a), measure(g, b))
        for whole, parts in itertools.product(x.shape, (2, 3, 4)):
            if same(extent * parts, whole):
                return compute(g, "Div", measure(g, whole), parts)
    return measure(g, extent)


def merge_axes(g, x, axis):
    """Joins an axis and the next."""
    g.require(not any(map(g.is_time, x.shape[axis : axis + 2])))
    merged = x.shape[axis] * x.shape[axis + 1]
    return reshape(g, x, (*x.shape[:axis], merged, *x.shape[axis + 2 :]))


def with_channels(g, x, rank, axis):
    """Tame floats of this rank, with a static extent at `axis`."""
    x = g.tame(x)

    def candidates():
        return [a for a, e in enumerate(x.shape) if not is_open(e) and e <= MOST_CHANNELS]

    while x.rank > rank or (x.rank == rank and not candidates()):
        x = merge_axes(g, x, g.choose(range(x.rank - 1)))
    while x.rank < rank:
        x = g.unsqueeze(x, g.rng.randint(0, x.rank) if candidates() else min(axis, x.rank))
    if axis not in candidates():
        order = list(range(rank))
        order.insert(axis, order.pop(g.choose(candidates())))
        x = g.transpose(x, order)
    return x

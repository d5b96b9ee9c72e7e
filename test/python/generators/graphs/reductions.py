"""Products, reductions and norms."""

import math

from .builder import FLOAT
from .extents import is_open, most_elements, replaced
from .operands import MOST_CHANNELS, fresh, of_shape, with_channels

# The usual 1e-5 would magnify rounding errors 300 times where a row's values are alike.
EPSILON = 0.05
SUMS = ("ReduceL1", "ReduceL2", "ReduceSum", "ReduceSum", "ReduceSumSquare")
OTHERS = ("ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMean", "ReduceMin", "ReduceProd")


def dense(g, x, width=None):
    """A product with weights along the last axis."""
    x = g.tame(x)
    g.require(x.rank > 0 and not is_open(x.shape[-1]) and x.shape[-1] <= 4 * MOST_CHANNELS)
    depth, width = x.shape[-1], width or g.width()
    shape, scale = (*x.shape[:-1], width), x.scale * 1.5 + 1
    if x.rank == 2 and g.chance(0.4):
        turned = g.choose((0, 1))
        weights = g.weights((width, depth) if turned else (depth, width), depth)
        bias = g.weights(g.choose(((width,), (1, width), ()))) if g.chance(0.6) else None
        factors = {"alpha": g.choose((None, 0.5)), "beta": g.choose((None, -0.5))}
        return g.emit("Gemm", [x, weights, bias], shape, scale=scale, transB=turned, **factors)
    return g.emit("MatMul", [x, g.weights((depth, width), depth)], shape, scale=scale)


def product(g, x):
    """Of two computed values, as in attention. Any of the axes may be open."""
    x = g.tame(x)
    g.require(x.rank > 0)
    g.require_elements(x)
    depth, kind = x.shape[-1], g.choose(("self", "matrix", "batched", "vector"))
    if kind == "self" and x.rank > 1:
        y = g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    elif kind == "vector":
        y = of_shape(g, (depth,))
    else:
        batch = [g.choose((1, e, e)) for e in x.shape[:-2]] if kind == "batched" else []
        y = of_shape(g, (*batch, depth, g.choose((g.width(), *g.sizes.values()))))
    y = g.tame(y)
    g.require_elements(y)
    shape = x.shape[:-1] + (y.shape[-1:] if y.rank > 1 else ())
    return g.emit("MatMul", [x, y], shape, scale=x.scale * y.scale * most_elements([depth]))


def einsum(g, x):
    x = g.tame(x)
    g.require_elements(x)
    letters = "abcde"[: x.rank]
    extents = dict(zip(letters, x.shape, strict=True)) | {"z": g.width()}
    second = g.some(extents, most=3)
    y = g.tame(of_shape(g, [extents[letter] for letter in second]))
    present = sorted({*letters, *second})
    kept = g.some(present)
    terms = most_elements([extents[letter] for letter in present if letter not in kept])
    equation = f"{letters},{''.join(second)}->{''.join(kept)}"
    shape = [extents[letter] for letter in kept]
    return g.emit("Einsum", [x, y], shape, scale=x.scale * y.scale * terms, equation=equation)


def reduce_axes(g, op, x, axes, keep, **facts):
    """`axes` may be None, for all."""
    spelled = axes and [g.spell(axis, x.rank) for axis in axes]
    inputs, attributes = g.axes_input(spelled, 13 if op == "ReduceSum" else 18)
    shape = x.shape
    for axis in sorted(axes or range(x.rank), reverse=True):
        shape = replaced(shape, axis, *[1] * keep)
    return g.emit(op, [x, *inputs], shape, keepdims=keep, **attributes, **facts)


def reduce(g, x):
    x, op = g.tame(x), g.choose(SUMS + OTHERS)
    axes = None if not g.plan.stream and g.chance(0.1) else g.some(g.axes(x), most=2)
    reduced = [x.shape[axis] for axis in axes or range(x.rank)]
    if op not in SUMS:
        g.require(math.prod(reduced) > 0)
    if op == "ReduceProd":
        x = g.emit("Cos", [x], scale=1)
    terms = most_elements(reduced)
    # Longer sums in float32 depend on their order by more than the tolerance.
    g.require(terms <= 600)
    scale = x.scale + (op == "ReduceLogSumExp") * math.log(terms + 1)
    if op in SUMS:
        scale = terms * x.scale ** (2 if op == "ReduceSumSquare" else 1)
    exact = x.exact and op in ("ReduceMax", "ReduceMin")
    return reduce_axes(g, op, x, axes, g.choose((0, 1)), scale=scale, exact=exact)


def softmax(g, x):
    x, axis, op = g.tame(x), g.choose(g.axes(x)), g.choose(("Softmax", "LogSoftmax"))
    if g.opset < 13:  # It then works on all axes from this one on.
        g.require(not any(map(g.is_time, x.shape[axis:])))
    scale = 1 if op == "Softmax" else 2 * x.scale + 6
    return g.emit(op, [x], scale=scale, axis=g.spell(axis, x.rank))


def layer_norm(g, x):
    x = g.tame(x)
    g.require(g.opset >= 17 and x.rank > 0)
    axis = max(x.rank - g.choose((1, 1, 2)), 0)
    tail = x.shape[axis:]
    g.require(not any(map(g.is_time, tail)) and most_elements(tail) <= 600)
    g.require(math.prod(tail) > 0)
    inputs = [x, fresh(g, tail), fresh(g, tail) if g.chance(0.6) else None]
    return g.emit(
        "LayerNormalization", inputs, scale=12, axis=g.spell(axis, x.rank), epsilon=EPSILON
    )


def channel_norm(g, x):
    if x.rank >= 3 and not g.plan.stream and g.chance(0.5):
        x = with_channels(g, x, x.rank, 1)
        g.require_elements(x)
        inputs = [x, g.weights(x.shape[1:2]), g.weights(x.shape[1:2])]
        return g.emit("InstanceNormalization", inputs, scale=12, epsilon=EPSILON)
    x = g.tame(x) if x.rank == 1 else with_channels(g, x, max(x.rank, 2), 1)
    g.require_elements(x)
    channels = x.shape[1:2] or (1,)
    inputs = [x, *(g.weights(channels) for _ in range(3)), g.weights(channels, low=0.5)]
    return g.emit("BatchNormalization", inputs, dtype=FLOAT, scale=1.5 * x.scale + 2)

"""Steps that move elements."""

import math

import numpy as np

from .builder import BOOL, INT32, INT64
from .extents import is_one, is_open, replaced, same_shape, sliced
from .operands import merge_axes, of_shape, reshape
from .sizes import Scalar, bounded, compute, formula, measure, open_size, size_of, table_of, vector

FAR = (100, 2_000_000_000, 2**31 - 1, 2**63 - 1)


def merge(g, x):
    return merge_axes(g, x, g.choose(range(x.rank - 1)))


def divide(g, x):
    """Cuts an axis in two, by a number or by another size."""
    axis = g.choose(g.axes(x))
    extent = x.shape[axis]
    factors = [2, 3, 4]
    if is_open(extent):
        factors += [size for size in g.sizes.values() if np.all(size > 0)]
    factor = g.choose(f for f in factors if g.holds(extent % f == 0))
    return reshape(g, x, replaced(x.shape, axis, *g.rng.sample([factor, extent // factor], 2)))


def frames(g, x):
    """Pads an open axis to a multiple of a frame, and cuts it into frames."""
    axis = g.choose(a for a in g.axes(x) if is_open(x.shape[a]))
    frame = g.choose((2, 3, 4))
    missing = compute(g, "Mod", compute(g, "Neg", size_of(g, x, axis)), frame)
    pads = replaced([0] * 2 * x.rank, x.rank + axis, missing)
    extent = x.shape[axis] + missing.table
    g.require_elements(x)
    x = g.move("Pad", [g.tame(x), vector(g, pads)], replaced(x.shape, axis, extent))
    return reshape(g, x, replaced(x.shape, axis, extent // frame, frame))


def regroup(g, x):
    """A Reshape that is no mere merge or cut: to the same extents in another order, or with 1s."""
    start = max((a + 1 for a in range(x.rank) if g.is_time(x.shape[a])), default=0)
    tail = [extent for extent in x.shape[start:] if not is_one(extent)]
    tail += [1] * g.rng.randint(0, 1)
    if g.chance(0.6):
        g.rng.shuffle(tail)
    return reshape(g, x, (*x.shape[:start], *tail))


def flatten(g, x):
    axis = g.rng.randint(0, x.rank)
    shape = (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return g.move("Flatten", [x], shape, axis=g.spell(axis, x.rank) if axis < x.rank else axis)


def squeeze(g, x):
    return g.squeeze(x, g.choose(a for a in range(x.rank) if is_one(x.shape[a])))


def unsqueeze(g, x):
    return g.unsqueeze(x, g.rng.randint(0, x.rank))


def transpose(g, x):
    g.require(x.rank > 1)
    if g.chance(0.1):
        return g.move("Transpose", [x], x.shape[::-1])
    return g.transpose(x, g.rng.sample(range(x.rank), x.rank))


def identity(g, x):
    return g.move("Identity", [x], x.shape)


def join(g, parts, axis):
    first = parts[0]
    return g.emit(
        "Concat",
        parts,
        replaced(first.shape, axis, sum(part.shape[axis] for part in parts)),
        scale=max(part.scale for part in parts),
        exact=all(part.exact for part in parts),
        axis=g.spell(axis, first.rank),
    )


def concat(g, x):
    axis = g.choose(g.axes(x))
    rest = replaced(x.shape, axis, 1)
    fitting = [
        y
        for y in g.operands
        if y.dtype == x.dtype and axis in g.axes(y) and same_shape(replaced(y.shape, axis, 1), rest)
    ]
    extents = [1, 1, g.width(), *(() if g.plan.stream else g.sizes.values())]
    parts = [x]
    for _ in range(g.choose((1, 1, 1, 2, 3))):
        if fitting and g.chance(0.5):
            parts.append(g.choose(fitting))
        else:
            parts.append(of_shape(g, replaced(x.shape, axis, g.choose(extents)), x.dtype))
    if g.chance(0.5):
        g.rng.shuffle(parts)
    return join(g, parts, axis)


def split(g, x):
    axis = g.choose(g.axes(x))
    extent, count = x.shape[axis], g.choose((2, 2, 3))
    inputs, attributes = [x], {"axis": g.spell(axis, x.rank)}
    share = -(-extent // count)
    extents = [share] * (count - 1) + [extent - share * (count - 1)]
    may_share = g.holds(extents[-1] > 0) if g.opset >= 18 else g.holds(extent % count == 0)
    if may_share and g.chance(0.5):
        attributes["num_outputs"] = count if g.opset >= 18 else None
    else:
        if is_open(extent):
            g.require(g.opset >= 13)
            whole = size_of(g, x, axis)
            first = compute(g, g.choose(("Div", "Min", "Mod")), whole, count)
            if g.least(extent) > 0 and g.chance(0.4):
                first = 1
            lengths = g.rng.sample([first, compute(g, "Sub", whole, first)], 2)
        else:
            first = g.choose(range(1, extent))
            lengths = [first, extent - first]
        extents = [table_of(length) for length in lengths]
        if g.opset >= 13:
            inputs.append(vector(g, lengths))
        else:
            attributes["split"] = lengths
    facts = {"scale": x.scale, "exact": x.exact, "distinct": x.distinct}
    parts = [g.value(replaced(x.shape, axis, e), x.dtype, **facts) for e in extents]
    g.node("Split", inputs, parts, **attributes)
    last, *others = g.some(parts)
    g.operands += others
    return last


def cut(g, x, ranges, shape=None):
    """A Slice. `ranges` maps axes to a start, an end and a step."""
    if shape is None:
        shape = x.shape
        for axis, (start, end, step) in ranges.items():
            # Nearer bounds clamp alike, and do not overflow here.
            bounds = (np.clip(table_of(bound), -(2**40), 2**40) for bound in (start, end))
            shape = replaced(shape, axis, sliced(x.shape[axis], *bounds, step))
    starts, ends, steps = (list(column) for column in zip(*ranges.values(), strict=True))
    columns = [starts, ends, [g.spell(axis, x.rank) for axis in ranges], steps]
    if set(steps) == {1} and g.chance(0.5):
        del columns[2 if list(ranges) == list(range(len(ranges))) else 3 :]
    if all(not isinstance(n, Scalar) and abs(n) < 2**31 for n in starts + ends) and g.chance(0.1):
        return g.move("Slice", [x, *(g.constant(column, INT32) for column in columns)], shape)
    return g.move("Slice", [x, *(vector(g, column) for column in columns)], shape)


def slice_(g, x):
    def bound(extent, far):
        if g.chance(0.25):
            return formula(g, 2, lambda g: open_size(g) if g.chance(0.4) else size_of(g, x, axis))
        reach = 5 if is_open(extent) else extent + 1
        return far if g.chance(0.45) else g.rng.randint(-reach, reach)

    ranges = {}
    for axis in g.some(g.axes(x), most=2):
        step = g.choose((1, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2, -3))
        low, high = g.choose((0, -g.choose(FAR))), g.choose(FAR)
        start, end = (low, high) if step > 0 else (g.choose((-1, high)), -g.choose(FAR))
        ranges[axis] = (bound(x.shape[axis], start), bound(x.shape[axis], end), step)
    y = cut(g, x, ranges)
    g.require(np.mean(math.prod(y.shape) > 0) > 0.15)
    return y


def end_of_axis(g, x):
    """x[:1] or x[-1:], which models go on to broadcast."""
    axis = g.choose(g.axes(x))
    g.require(x.shape[axis] > 0)
    bounds = g.choose(((0, 1, 1), (-1, FAR[-1], 1)))
    return cut(g, x, {axis: bounds}, replaced(x.shape, axis, 1))


def expand(g, x):
    def new_extent():
        return bounded(g, 0, 12) if g.chance(0.4) else open_size(g) if g.chance(0.6) else g.width()

    entries = [new_extent() if is_one(e) and g.chance(0.8) else None for e in x.shape]
    entries = [new_extent()] * (not any(entries) or g.chance(0.2)) + entries
    old = (1,) * (len(entries) - x.rank) + x.shape
    shape = [table_of(new) if new else extent for new, extent in zip(entries, old, strict=True)]
    # PyTorch writes -1 for an axis that it keeps, and turns that into 1 with Where.
    as_pytorch = g.chance(0.35)
    for axis, extent in enumerate(old):
        entries[axis] = entries[axis] or (
            measure(g, extent) if g.chance(0.4) else -1 if as_pytorch else 1
        )
    target = vector(g, entries)
    if as_pytorch:
        kept = g.emit("Equal", [target, g.constant([-1] * len(entries))], dtype=BOOL)
        target = g.emit("Where", [kept, g.constant([1] * len(entries)), target], dtype=INT64)
    return g.move("Expand", [x, target], shape)


def tile(g, x):
    repeats = [1] * x.rank
    for axis in g.some(g.axes(x), most=2):
        repeats[axis] = bounded(g, 0, 3) if g.chance(0.25) else g.choose((1, 2, 2, 3))
    shape = [extent * table_of(count) for extent, count in zip(x.shape, repeats, strict=True)]
    return g.move("Tile", [x, vector(g, repeats)], shape)


def pad(g, x):
    x = g.tame(x) if x.dtype == BOOL else x
    modes = ["constant", "constant", "constant", "edge", "reflect"] + ["wrap"] * (g.opset >= 19)
    mode = g.choose(modes)
    if mode != "constant":
        g.require_elements(x)
    axes, pads, shape = g.some(g.axes(x), most=2), {}, x.shape
    for axis in axes:
        extent = x.shape[axis]
        pads[axis] = before, after = _pad_pair(g, mode, g.least(extent))
        before, after = table_of(before), table_of(after)
        # Runtimes differ on whether a pad may copy what the other end's negative pad removes.
        kept = extent + np.minimum(before, 0) + np.minimum(after, 0)
        most = np.maximum(before, after)
        g.require((kept > 0) | (kept == extent))
        g.require({"reflect": most < kept, "wrap": most <= kept}.get(mode, True))
        shape = replaced(shape, axis, extent + before + after)
    listed = g.opset >= 18 and g.chance(0.3)
    order = axes if listed else range(x.rank)
    amounts = vector(g, [pads.get(axis, (0, 0))[side] for side in (0, 1) for axis in order])
    fill = (
        g.constant(g.choose((-1, 1.5)), x.dtype) if mode == "constant" and g.chance(0.4) else None
    )
    which = g.constant([g.spell(axis, x.rank) for axis in axes]) if listed else None
    return g.move("Pad", [x, amounts, fill, which], shape, mode=mode)


def _pad_pair(g, mode, least):
    low = 0 if mode == "wrap" else -min(2, max(least - 1, 0))
    high = min(3, {"reflect": least - 1, "wrap": least}.get(mode, 3))
    return [
        bounded(g, low, high) if g.chance(0.15) else g.choose((0, high, g.rng.randint(low, high)))
        for _ in range(2)
    ]

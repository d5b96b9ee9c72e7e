"""Convolutions and pools."""

import math

from .extents import ceil_div, is_open
from .operands import fresh, with_channels


def _image(g, x):
    keeps_rank = x.rank in (3, 4, 5) and (g.in_cell or g.chance(0.8))
    rank = x.rank if keeps_rank else g.choose((3, 3, 4))
    x = with_channels(g, x, rank, 1)
    g.require(math.prod(x.shape[2:]) > 0)
    return x


def _geometry(g, x, pool):
    """Random attributes of a window that fits at every size, and the extents of the result."""
    auto_pad = g.choose((None, None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"))
    ceil_mode = pool and auto_pad is None and g.chance(0.4)
    may_dilate = auto_pad is None and (pool != "AveragePool" or g.opset >= 19)
    rows = []
    for extent in x.shape[2:]:
        least = g.least(extent)
        taps, stride = g.choose((1, 2, 2, 3, 3, 4, 5)[: 10 - x.rank]), g.choose((1, 1, 1, 2, 2, 3))
        dilation = g.choose((1, 1, 2, 3)) if may_dilate else 1
        if auto_pad == "VALID":
            taps = min(taps, least)
        if pool and (taps - 1) * dilation >= least:
            dilation = 1  # or a window might hold padding alone
        span = (taps - 1) * dilation + 1
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            # A longer stride asks for negative padding, on which runtimes differ.
            stride = min(stride, taps + (not pool))
            rows.append((taps, stride, 1, 0, 0, ceil_div(extent, stride)))
            continue
        most = 0 if auto_pad else taps - 1 if pool else span
        pads = [g.choose((0, g.rng.randint(0, most))) for _ in range(2)]
        while least + sum(pads) < span:
            pads[g.choose(side for side in (0, 1) if pads[side] < most)] += 1
        room = extent + sum(pads) - span
        count = (ceil_div(room, stride) if ceil_mode else room // stride) + 1
        if ceil_mode:
            # A window that starts in the end's padding is dropped, but older opsets infer it.
            dropped = (count - 1) * stride >= extent + pads[0]
            g.require(is_open(extent) or g.opset >= 22 or not dropped)
            count = count - dropped
        rows.append((taps, stride, dilation, *pads, count))
    taps, strides, dilations, before, after, extents = zip(*rows, strict=True)
    attributes = {
        "kernel_shape": taps,
        "strides": strides if max(strides) > 1 else None,
        "dilations": dilations if max(dilations) > 1 else None,
        "pads": before + after if any(before + after) else None,
        "auto_pad": auto_pad,
        "ceil_mode": 1 if ceil_mode else None,
    }
    return attributes, extents


def _groups(g, channels):
    """A count of groups, and of output channels."""
    groups = g.choose((1, g.choose(n for n in range(1, channels + 1) if channels % n == 0)))
    return groups, g.choose((channels, g.width() if groups == 1 else groups * g.choose((1, 2))))


def convolve(g, x, extents, **attributes):
    groups, channels = _groups(g, x.shape[1])
    filter_shape = (x.shape[1] // groups, *attributes["kernel_shape"])
    weights = g.weights((channels, *filter_shape), math.prod(filter_shape))
    if not g.plan.stream and math.prod(filter_shape) < 10 and g.chance(0.1):
        weights = g.input(weights.shape)
    bias = fresh(g, (channels,)) if g.chance(0.5) else None
    shape, scale = (x.shape[0], channels, *extents), x.scale * (1.5 + 4 * weights.distinct) + 1
    return g.emit("Conv", [x, weights, bias], shape, scale=scale, group=groups, **attributes)


def conv(g, x):
    x = _image(g, x)
    attributes, extents = _geometry(g, x, pool=None)
    y = convolve(g, x, extents, **attributes)
    if g.chance(0.7):
        return y
    # A residual block's shortcut, which reads without padding what the window reads with it.
    g.operands.append(y)
    strides = attributes["strides"] or (1,) * len(extents)
    extents = [ceil_div(e, stride) for e, stride in zip(x.shape[2:], strides, strict=True)]
    return convolve(g, x, extents, kernel_shape=(1,) * len(extents), strides=strides)


def conv_transpose(g, x):
    x = _image(g, x)
    g.require_elements(x)
    auto_pad = g.choose((None, None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"))
    rows = []
    for extent in x.shape[2:]:
        taps, stride = g.rng.randint(1, 4), g.choose((1, 2, 2, 3))
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            rows.append((max(taps, stride), stride, 1, 0, 0, 0, extent * stride))
            continue
        dilation, extra = g.choose((1, 1, 2)), g.choose((0, g.rng.randrange(stride)))
        full = (extent - 1) * stride + (taps - 1) * dilation + 1 + extra
        spare = 0 if auto_pad else g.least(full) - 1
        before = g.rng.randint(0, min(2, spare))
        after = g.rng.randint(0, min(2, spare - before))
        rows.append((taps, stride, dilation, extra, before, after, full - before - after))
    taps, strides, dilations, extras, before, after, extents = zip(*rows, strict=True)
    groups, channels = _groups(g, x.shape[1])
    fan_in = x.shape[1] // groups * math.prod(taps)
    weights = g.weights((x.shape[1], channels // groups, *taps), fan_in)
    return g.emit(
        "ConvTranspose",
        [x, weights, fresh(g, (channels,)) if g.chance(0.5) else None],
        (x.shape[0], channels, *extents),
        scale=x.scale * 1.5 + 1,
        group=groups,
        strides=strides,
        dilations=dilations,
        output_padding=extras if any(extras) else None,
        pads=None if auto_pad else before + after,
        auto_pad=auto_pad,
    )


def pool(g, x):
    x, op = _image(g, x), g.choose(("MaxPool", "AveragePool"))
    exact = x.exact and op == "MaxPool"
    if g.chance(0.15):
        return g.emit(f"Global{op}", [x], x.shape[:2] + (1,) * (x.rank - 2), exact=exact)
    attributes, extents = _geometry(g, x, op)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.choose((0, 1))
    return g.emit(op, [x], x.shape[:2] + extents, exact=exact, **attributes)

"""Steps along the time axis of a stream. Each looks only back."""

from . import layout, loops, recurrent, windows
from .builder import FLOAT
from .extents import is_open, replaced
from .operands import MOST_CHANNELS, filled, merge_axes, reshape


def _time_axis(g, x):
    return g.choose(axis for axis in range(x.rank) if g.is_time(x.shape[axis]))


def _channels_last(g, x):
    """As [time, ..., channels], with at least one axis between."""
    g.require_elements(x)
    x, time = g.tame(x), _time_axis(g, x)
    static = [a for a, e in enumerate(x.shape) if not is_open(e) and e <= MOST_CHANNELS]
    if not static or x.rank < 3:
        return _channels_last(g, g.unsqueeze(x, x.rank))
    channels = g.choose((static[-1], g.choose(static)))
    order = [time, *(a for a in range(x.rank) if a not in (time, channels)), channels]
    return x if order == sorted(order) else g.transpose(x, order)


def _fold_bands(g, x):
    while x.rank > 3:
        x = merge_axes(g, x, 1)
    return x


def _pad_front(g, x, axis, steps):
    if g.chance(0.3):
        return layout.join(g, [filled(g, replaced(x.shape, axis, steps), 0), x], axis)
    pads = g.constant(replaced([0] * 2 * x.rank, axis, steps))
    fill = g.constant(0.5, FLOAT) if g.chance(0.3) else None
    return g.move("Pad", [x, pads, fill], replaced(x.shape, axis, x.shape[axis] + steps))


def _chomp(g, x, axis, steps):
    shape = replaced(x.shape, axis, x.shape[axis] - steps)
    return layout.cut(g, x, {axis: (0, -steps, 1)}, shape)


def delay(g, x):
    x, axis, steps = g.tame(x), _time_axis(g, x), g.rng.randint(1, 3)
    return _chomp(g, _pad_front(g, x, axis, steps), axis, steps)


def conv(g, x):
    x = _channels_last(g, x)
    if x.rank == 4 and g.chance(0.6):
        x = g.transpose(x, g.choose(([1, 3, 0, 2], [1, 3, 2, 0])))
    else:
        x = g.transpose(_fold_bands(g, x), [1, 2, 0])
    axis, extents = _time_axis(g, x), x.shape[2:]
    taps, dilation = g.rng.randint(2, 4), g.choose((1, 1, 2, 4))
    reach, band_pad = (taps - 1) * dilation, g.choose((0, 1))

    def per_axis(in_time, in_bands):
        return [in_time if a == axis else in_bands for a in range(2, x.rank)]

    def convolve(source, before, after):
        return windows.convolve(
            g,
            source,
            replaced(extents, axis - 2, x.shape[axis] + after),
            kernel_shape=per_axis(taps, 2 * band_pad + 1),
            dilations=per_axis(dilation, 1),
            pads=per_axis(before, band_pad) + per_axis(after, band_pad),
        )

    form = g.choose(("attribute", "node", "node", "chomped"))
    if form == "chomped":
        return _chomp(g, convolve(x, reach, reach), axis, reach)
    return (
        convolve(x, reach, 0)
        if form == "attribute"
        else convolve(_pad_front(g, x, axis, reach), 0, 0)
    )


def recurrence(g, x):
    banded = _channels_last(g, x)
    x = _fold_bands(g, banded)
    if g.chance(0.2):
        *finals, y = loops.scan_over(g, x)
    else:
        y, *finals = recurrent.layer(g, x, g.choose(recurrent.GATES), g.width())
        y = recurrent.join_directions(g, y)
        if g.chance(0.6):
            y = reshape(g, y, (*banded.shape[:-1], y.shape[-1]))
    g.results += [final for final in finals if g.chance(0.4)]
    # An empty chunk has no last step.
    if all(all(chunks) for chunks in g.plan.chunks) and g.chance(0.2):
        axis = _time_axis(g, y)
        g.results.append(g.move("Gather", [y, g.constant(-1)], replaced(y.shape, axis), axis=axis))
    return y

"""Loops whose states are matrices, images or integers, and the operators of linear attention."""

import math

from . import elementwise, layout, reductions, windows
from .builder import BOOL, DEEPEST, FLOAT, INT32, INT64
from .extents import is_open, replaced, same, same_shape
from .models import MICROSOFT
from .operands import MOST_CHANNELS, filled, fresh, merge_axes, reshape
from .sizes import measure, scalar

MOST_IN_A_ROW = 4 * MOST_CHANNELS
ATTEMPTS = 8


def _as_sequence(g, x):
    """As [steps, batch, ...], with at least one more axis, and all of those static."""
    g.require_elements(x)
    x = g.tame(x)
    opened = [axis for axis in range(x.rank) if is_open(x.shape[axis])]
    g.rng.shuffle(opened)
    opened.sort(key=lambda axis: not g.is_time(x.shape[axis]))
    g.require(
        len(opened) <= 2 and (not g.plan.stream or (opened and g.is_time(x.shape[opened[0]])))
    )
    order = opened + [axis for axis in range(x.rank) if axis not in opened]
    x = x if order == sorted(order) else g.transpose(x, order)
    while x.rank < 3:
        x = g.unsqueeze(x, g.rng.randint(len(opened), x.rank))
    g.require(math.prod(x.shape[2:]) <= MOST_IN_A_ROW)
    return x


def _fit(g, x, shape):
    """Any value with the same leading axes, as one of this shape."""
    x = g.tame(x)
    if same_shape(x.shape, shape):
        return x
    x = reshape(g, x, (x.shape[0], math.prod(x.shape[1:])))
    if x.shape[1] != math.prod(shape[1:]):
        x = reductions.dense(g, x, math.prod(shape[1:]))
    return reshape(g, x, shape)


def _transpose(g, x):
    g.require(x.rank > 2)
    return g.transpose(x, [0, *g.rng.sample(range(1, x.rank), x.rank - 1)])


def _layer_norm(g, x):
    g.require(x.rank > 2)
    return reductions.layer_norm(g, x)


def _on_image(step):
    def apply(g, x):
        g.require(x.rank > 2 and x.shape[1] <= MOST_CHANNELS)
        return step(g, x)

    return apply


def _product(g, x):
    """With another value that varies."""
    x, y = g.tame(x), g.tame(g.choose(g.operands))
    g.require(x.rank > 1)
    if x.rank > 2 and g.chance(0.5):
        y = _fit(g, y, (*x.shape[:-2], x.shape[-1], g.width()))
        scale = x.scale * y.scale * x.shape[-1]
        return g.emit("MatMul", [x, y], (*x.shape[:-1], y.shape[-1]), scale=scale)
    letters = "abcd"[: x.rank - 1]
    extents = dict(zip(letters, x.shape[1:], strict=True)) | {"z": g.width()}
    second = "".join(g.some(extents, most=2))
    kept = "".join(g.some(sorted({*letters, *second}), most=3))
    y = _fit(g, y, (x.shape[0], *map(extents.get, second)))
    terms = math.prod(extents[letter] for letter in {*letters, *second} - {*kept})
    shape, equation = (x.shape[0], *map(extents.get, kept)), f"n{letters},n{second}->n{kept}"
    return g.emit("Einsum", [x, y], shape, scale=x.scale * y.scale * terms, equation=equation)


def _embed_best(g, x):
    g.require(x.distinct and x.rank > 1)
    axis, width = g.rng.randrange(1, x.rank), g.width()
    shape = replaced(x.shape, axis)
    g.require(math.prod(shape[1:]) <= 16)
    best = g.emit(g.choose(("ArgMax", "ArgMin")), [x], shape, INT64, axis=axis, keepdims=0)
    return g.emit("Gather", [g.weights((x.shape[axis], width)), best], (*shape, width))


def _pick_by_best(g, x):
    g.require(x.distinct and x.rank > 1)
    axis = g.rng.randrange(1, x.rank)
    shape = replaced(x.shape, axis, 1)
    top, best = g.value(shape, scale=x.scale), g.value(shape, INT64)
    g.node("TopK", [x, g.constant([1])], [top, best], axis=axis, largest=g.choose((0, 1)))
    other = _fit(g, g.choose(g.operands), x.shape)
    picked = g.move("GatherElements", [other, best], shape, axis=axis)
    return g.emit("Add", [top, picked], scale=top.scale + picked.scale)


IN_A_CELL = {
    _transpose: 5,
    _product: 8,
    _embed_best: 4,
    _pick_by_best: 4,
    _layer_norm: 1,
    _on_image(windows.conv): 5,
    _on_image(windows.pool): 3,
    layout.merge: 2,
    layout.divide: 3,
    layout.unsqueeze: 1,
    layout.concat: 4,
    layout.split: 2,
    layout.slice_: 3,
    layout.tile: 1,
    layout.pad: 2,
    elementwise.unary: 2,
    reductions.dense: 3,
    reductions.reduce: 4,
    reductions.softmax: 2,
}


def _keeping_rows(g, step, x):
    y = step(g, x)
    g.require(y.rank > 0 and same(y.shape[0], x.shape[0]) and not any(map(is_open, y.shape[1:])))
    g.require(math.prod(y.shape[1:]) <= MOST_IN_A_ROW)
    return y


def _wander(g, x):
    """A few steps, each of which leaves the batch in front and the other axes static."""
    for _ in range(g.rng.randint(0, 3)):
        for step in g.rng.choices(list(IN_A_CELL), IN_A_CELL.values(), k=ATTEMPTS):
            operands = list(g.operands)
            y = g.attempt(_keeping_rows, step, x)
            g.operands = operands
            if y:
                x = y
                break
    return x


def _damped(g, x):
    """Enough that rounding errors do not grow from step to step."""
    factor = g.constant(0.5 / max(x.scale, 2), FLOAT)
    return g.emit("Mul", [x, factor], scale=0.5)


def _next_floats(g, state, term):
    if g.chance(0.6):
        kept = _damped(g, _fit(g, _wander(g, g.choose(g.operands)), state.shape))
        total = g.emit("Add", [kept, _fit(g, _wander(g, term), state.shape)])
        return g.emit("Tanh", [total], scale=2)

    # Linear in the state: a decay and an outer product, each along some of its axes.
    def factor():
        shape = (state.shape[0], *(g.choose((1, extent)) for extent in state.shape[1:]))
        return g.emit("Tanh", [_fit(g, _wander(g, term), shape)], scale=1)

    kept = g.emit("Mul", [state, g.emit("Sigmoid", [factor()])])
    first, second = factor(), factor()
    shape = (state.shape[0], *map(max, first.shape[1:], second.shape[1:]))
    return g.emit("Add", [kept, g.emit("Mul", [first, second], shape)], scale=4)


def _next_exact(g, state, term):
    """Integers soon pass what a float holds exactly."""
    rises = g.emit("Greater", [term, g.constant(0.25, FLOAT)], dtype=BOOL)
    if state.dtype == BOOL:
        return g.emit("Xor", [state, rises])
    modulus = g.constant(2**29 - 3 if state.dtype == INT32 else 2**61 - 1, state.dtype)
    tripled = g.emit("Mul", [state, g.constant(3, state.dtype)])
    return g.emit("Mod", [g.emit("Add", [tripled, g.cast(rises, state.dtype)]), modulus])


def _initial_states(g, x):
    states = []
    for _ in range(g.choose((1, 1, 2, 3))):
        inner = g.choose((x.shape[2:], [g.width() for _ in range(g.choose((0, 2, 2, 3)))]))
        g.require(math.prod(inner) <= MOST_IN_A_ROW)
        shape = (x.shape[1], *inner)
        states.append(filled(g, shape, 0) if g.chance(0.3) else fresh(g, shape))
    if x.exact and g.chance(0.5):
        dtype = g.choose((INT32, INT64, BOOL))
        states.append(filled(g, x.shape[1:], 1 if dtype == BOOL else 123_456_789, dtype))
    return states


def _body(g, states, term):
    """The next states, and one step's output."""
    g.operands = [term, *(state for state in states if state.dtype == FLOAT)]
    g.in_cell = True
    updated = [(_next_floats if s.dtype == FLOAT else _next_exact)(g, s, term) for s in states]
    return updated, _wander(g, g.choose((updated[0], updated[0], states[0])))


def _signature(g, initial):
    return [g.value(state.shape, state.dtype, scale=4) for state in initial]


def _offer(g, finals):
    """Later steps would overflow, or round, the integers."""
    g.results += [final for final in finals if final.dtype != FLOAT or g.chance(0.5)]


def scan(g, x):
    return _scan_sequence(g, _as_sequence(g, x))


def _scan_sequence(g, x, place=None):
    """`place` is the axis of the result's steps."""
    g.require(g.depth < DEEPEST)
    initial = _initial_states(g, x)
    with g.scope():
        states = _signature(g, initial)
        term = g.value(x.shape[1:], scale=x.scale, exact=x.exact, distinct=x.distinct)
        updated, each = _body(g, states, term)
        body = g.subgraph([*states, term], [*updated, each])
    finals, place = _signature(g, initial), g.rng.randint(0, 1) if place is None else place
    shape = (*each.shape[:place], x.shape[0], *each.shape[place:])
    stacked = g.value(shape, scale=each.scale)
    g.node(
        "Scan",
        [*initial, x],
        [*finals, stacked],
        body=body,
        num_scan_inputs=1,
        scan_input_directions=[int(not g.plan.stream and g.chance(0.3))],
        scan_output_axes=[place],
    )
    _offer(g, finals)
    return stacked


def loop(g, x):
    """With a fixed batch, it may stop on data. Its steps' outputs are then padded, and unused."""
    g.require(g.depth < DEEPEST)
    x = _as_sequence(g, x)
    initial = _initial_states(g, x)
    count = scalar(g, measure(g, x.shape[0])).value
    stops = x.exact and not is_open(x.shape[1]) and g.chance(0.7)
    with g.scope():
        counter, running = g.value((), INT64), g.value((), BOOL)
        states, term = _signature(g, initial), g.move("Gather", [x, counter], x.shape[1:])
        go_on = running
        if stops:
            most = reductions.reduce_axes(g, "ReduceMax", term, None, 0)
            bound = g.constant(2 - 1 / math.prod(term.shape), FLOAT)
            go_on = g.emit("Less", [most, bound], dtype=BOOL)
        updated, each = _body(g, states, term)
        body = g.subgraph([counter, running, *states], [go_on, *updated] + [each] * (not stops))
    finals = _signature(g, initial)
    stacked = [] if stops else [g.value((x.shape[0], *each.shape), scale=each.scale)]
    g.node("Loop", [count, g.constant(True, BOOL), *initial], [*finals, *stacked], body=body)
    _offer(g, finals)
    return stacked[0] if stacked else finals[0]


def _as_tokens(g, x):
    """As [batch, steps, channels]."""
    x = _as_sequence(g, x)
    while x.rank > 3:
        x = merge_axes(g, x, 2)
    return g.transpose(x, [1, 0, 2])


def _delay(g, x):
    steps, x = g.rng.randint(1, 3), g.tame(x)
    longer = replaced(x.shape, 1, x.shape[1] + steps)
    padded = g.move("Pad", [x, g.constant([0, steps, 0, 0, 0, 0])], longer)
    return g.emit(
        "Sub", [layout.cut(g, padded, {1: (0, -steps, 1)}, x.shape), x], scale=2 * x.scale
    )


def _convolve_past(g, x):
    x = g.transpose(g.tame(x), [0, 2, 1])
    taps, dilation = g.rng.randint(1, 4), g.choose((1, 1, 2))
    window = {"kernel_shape": [taps], "dilations": [dilation], "pads": [(taps - 1) * dilation, 0]}
    return g.transpose(windows.convolve(g, x, x.shape[2:], **window), [0, 2, 1])


def _rms_norm(g, x):
    x = g.tame(x)
    mean = reductions.reduce_axes(g, "ReduceMean", g.emit("Mul", [x, x]), [2], 1)
    size = g.emit("Sqrt", [g.emit("Add", [mean, g.constant(reductions.EPSILON, FLOAT)])])
    return g.emit("Mul", [g.emit("Div", [x, size]), g.weights(x.shape[2:])], scale=4)


def _gate(g, x):
    width = g.width()
    both = reductions.dense(g, x, 2 * width)
    value, gate = (layout.cut(g, both, {2: (n, n + width, 1)}) for n in (0, width))
    return g.emit("Mul", [value, g.emit("Sigmoid", [gate])])


def _norm_of_channels(g, x):
    g.require(g.opset >= 17)
    inputs = [g.tame(x), g.weights(x.shape[2:]), g.weights(x.shape[2:])]
    return g.emit("LayerNormalization", inputs, scale=12, epsilon=reductions.EPSILON)


# Each takes and gives [batch, steps, channels], and looks only back.
LAYERS = (
    *(_delay, _convolve_past, _rms_norm, _gate, _norm_of_channels),
    *(reductions.dense, elementwise.unary),
)


def _layers(g, x):
    for _ in range(g.rng.randint(1, 3)):
        x = g.attempt(g.choose(LAYERS), x) or x
        if g.chance(0.15):
            g.operands.append(x)
    return g.tame(x)


def block(g, x):
    """A Scan between the layers that a model puts around it, with a residual."""
    x = _as_tokens(g, x)
    for _ in range(g.choose((1, 1, 2))):
        y = _scan_sequence(g, g.transpose(_layers(g, x), [1, 0, 2]), place=1)
        y = _layers(g, reshape(g, y, (*x.shape[:2], math.prod(y.shape[2:]))))
        x = g.tame(g.emit("Add", [x, reductions.dense(g, y, x.shape[2])], scale=x.scale + y.scale))
    return x


def linear_attention(g, x):
    x = _as_tokens(g, x)
    heads, group, keys, values = g.rng.randint(1, 3), g.choose((1, 1, 2)), g.width(), g.width()
    rule = g.choose(("linear", "gated", "delta", "gated_delta"))

    def project(width, op):
        return g.emit(op, [reductions.dense(g, x, width)], scale=1)

    query, value = project(heads * group * keys, "Tanh"), project(heads * values, "Tanh")
    key = g.emit("Mul", [project(heads * keys, "Tanh"), g.constant(keys**-0.5, FLOAT)])
    decay = g.emit("Neg", [project(g.choose((heads, heads * keys)), "Softplus")])
    beta = project(g.choose((1, heads)), "Sigmoid")
    gates = [decay if "gated" in rule else None, beta if "delta" in rule else None]
    shape = (x.shape[0], heads, keys, values)
    past = fresh(g, shape) if g.chance(0.5) else None
    y, present = g.value((*x.shape[:2], heads * group * values), scale=12), g.value(shape, scale=12)
    g.node(
        "LinearAttention",
        [query, key, value, past, *gates],
        [y, present],
        domain=MICROSOFT,
        update_rule=rule,
        q_num_heads=heads * group,
        kv_num_heads=heads,
    )
    _offer(g, [present])
    return y


def causal_conv(g, x):
    x, is_last = _as_tokens(g, x), g.choose((0, 1))
    channels, taps, dilation = x.shape[2], g.rng.randint(2, 4), g.choose((1, 1, 3))
    x = x if is_last else g.transpose(x, [0, 2, 1])
    shape = replaced(x.shape, 2 - is_last, (taps - 1) * dilation)
    bias, past = (fresh(g, each) if g.chance(0.5) else None for each in ((channels,), shape))
    y, present = g.value(x.shape, scale=1.5 * x.scale + 1), g.value(shape, scale=x.scale)
    g.node(
        "CausalConvWithState",
        [x, g.weights((channels, 1, taps), taps), bias, past],
        [y, present],
        domain=MICROSOFT,
        activation=g.choose((None, "silu")),
        channels_last=is_last,
        dilation=dilation,
    )
    _offer(g, [present])
    return y

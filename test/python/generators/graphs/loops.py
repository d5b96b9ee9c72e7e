"""Loop and Scan."""

import numpy as np

from . import layout, reductions
from .builder import BOOL, DEEPEST, FLOAT, INT64
from .extents import is_open, replaced, same
from .operands import filled, fresh, with_channels
from .sizes import (
    Scalar,
    bounded,
    compute,
    condition,
    formula,
    measure,
    open_size,
    scalar,
    table_of,
)

# More steps than any loop here takes: the rows of a counter's table.
HORIZON = 48
FINAL_SCALES = {FLOAT: 6, INT64: 2 * HORIZON}


def _cell(g, state, term, counter=None):
    """The next state, from work on rows of channels. It contracts, so that errors do not grow."""
    width = state.shape[-1]
    kind = g.choose(("product", "product", "joined", "gated", "centred", "decay"))
    if kind == "joined" and term.rank == state.rank:
        total = reductions.dense(g, layout.join(g, [state, term], state.rank - 1), width)
    else:
        term = term if term.shape[-1] == width else reductions.dense(g, term, width)
        if kind == "decay":
            kept = g.emit("Mul", [state, g.weights([width], 2)])
        else:
            kept = reductions.dense(g, state, width)
        total = g.emit("Add", [kept, term])
    if kind == "centred":
        mean = reductions.reduce_axes(g, "ReduceMean", total, [total.rank - 1], 1)
        total = g.emit("Sub", [total, mean])
    new = g.emit("Tanh", [total], scale=2)
    if kind == "gated":
        both, last = reductions.dense(g, new, 2 * width), state.rank - 1
        gate, value = (layout.cut(g, both, {last: (n, n + width, 1)}) for n in (0, width))
        new = g.emit("Mul", [g.emit("Sigmoid", [gate]), value], scale=2)
    return _use_counter(g, counter, new, state) if counter else new


def _use_counter(g, counter, new, state):
    def leaf(g):
        return counter if g.chance(0.8) else open_size(g)

    if g.chance(0.3):
        term = g.emit("Sin", [g.cast(formula(g, 1, leaf).value, FLOAT)])
        new = g.emit("Add", [new, term], scale=3)
    if g.chance(0.6):
        truth = _irregular(g, counter) if g.chance(0.6) else condition(g, 2, leaf)
        new = g.emit("Where", [truth.value, new, state], state.shape, FLOAT, new.scale)
    return new


def _irregular(g, counter):
    """A condition that changes more than once, so that no two samples of it decide it."""
    if g.chance(0.6):
        period = g.choose((2, 3, 4))
        number, limit = compute(g, "Mod", counter, period), g.rng.randint(1, period - 1)
    else:
        offset = compute(g, "Sub", counter, g.rng.randint(1, 3))
        square = compute(g, "Mul", offset, offset) if g.chance(0.6) else compute(g, "Abs", offset)
        number, limit = g.rng.randint(0, 1), square
    return (
        compute(g, "Less", number, limit) if g.chance(0.7) else compute(g, "Greater", limit, number)
    )


def _go_on(g, counter, count):
    """The body's condition, or None if it passes on the one that it was given."""
    kind = g.choose(("always", "always", "size", "size", "counter")[2 * (count is None) :])
    if kind == "always":
        return None
    if kind == "counter":
        return _irregular(g, counter) if g.chance(0.6) else condition(g, 2, lambda g: counter)
    following = compute(g, "Add", counter, 1) if g.chance(0.7) else counter
    limit = compute(g, "Sub", open_size(g), g.rng.randint(0, 3)) if g.chance(0.7) else formula(g)
    return compute(g, g.choose(("Less", "Less", "LessOrEqual")), following, limit)


def _steps(g, count, start, go_on):
    """How many steps run, by `for (i = 0; i < count && condition; ++i)`."""
    steps = HORIZON if count is None else np.maximum(table_of(count), 0)
    if go_on:
        stops = ~go_on.table
        first_stop = np.where(stops.any(0), stops.argmax(0) + 1, HORIZON)
        steps = np.minimum(steps, first_stop if stops.shape[1] > 1 else first_stop[0])
    if start:
        steps = steps * start.table
    g.require(steps < HORIZON)
    return steps


def _loop(g, initial, count, body, conditional=True):
    """`body(states, counter)` gives the next states and one step's output."""
    g.require(g.depth < DEEPEST)
    start = None
    if conditional and g.chance(0.6 if count is None else 0.25):
        start = g.choose((compute(g, "Less", 0, open_size(g)), condition(g, 1)))
    elif count is None or g.chance(0.8):
        start = Scalar(g.constant(True, BOOL), True)
    with g.scope():
        step_number = g.value((), INT64, scale=HORIZON, exact=True)
        counter, running = Scalar(step_number, np.arange(HORIZON)[:, None]), g.value((), BOOL)
        states = [g.value(state.shape, state.dtype, scale=3) for state in initial]
        # Runtimes differ on whether the body's condition counts in a Loop that was given none.
        go_on = _go_on(g, counter, count) if conditional and start else None
        steps = _steps(g, count, start, go_on)
        updated, each = body(states, counter)
        # Without a step, ONNX Runtime does not know the open extents of a step's output.
        stacks = g.chance(0.6) and (g.holds(steps > 0) or not any(map(is_open, each.shape)))
        outputs = [go_on.value if go_on else running, *updated] + [each] * stacks
        graph = g.subgraph([step_number, running, *states], outputs)
    results = [
        g.value(state.shape, state.dtype, scale=FINAL_SCALES[state.dtype]) for state in initial
    ]
    if stacks:
        # A static extent is never 0 here, so an empty stack's counts as open.
        extent = steps if np.any(steps) else np.zeros_like(g.sizes["T"])
        results.append(g.value((extent, *each.shape), scale=each.scale))
    limit = None if count is None else scalar(g, count).value
    g.node("Loop", [limit, start and start.value, *initial], results, body=graph)
    last, *others = g.some(results)
    g.operands += others
    return last


def loop_on_rows(g, x):
    """A recurrence that may read a sequence by its counter, and may count in an integer state."""
    reads = x.rank >= 2 and g.chance(0.5)
    rank = min(max(x.rank, 1), 2 + reads)
    x = with_channels(g, x, rank, rank - 1)
    g.require_elements(x)
    if reads:
        count = measure(g, x.shape[0])
        count = compute(g, "Min", count, 4) if g.chance(0.2) else count
    else:
        count = g.choose((None, None, g.rng.randint(0, 7), g.rng.randint(4, 7)))
        count = bounded(g, -2, 12) if g.chance(0.2) else count
    row_shape = x.shape[reads:]
    shape = replaced(row_shape, len(row_shape) - 1, g.choose((x.shape[-1], g.width())))
    initial = [filled(g, shape, 0) if g.chance(0.3) else fresh(g, shape)]
    if g.chance(0.2):
        initial.append(g.constant(g.rng.randint(-2, 2)))

    def body(states, counter):
        term = g.move("Gather", [x, counter.value], row_shape) if reads else x
        new = _cell(g, states[0], term, counter)
        tallies = [g.emit("Add", [tally, g.constant(g.choose((1, 2, -1)))]) for tally in states[1:]]
        return [new, *tallies], g.choose((new, states[0], reductions.dense(g, new)))

    return _loop(g, initial, count, body)


def unrolled_loop(g, x):
    """A known number of steps, of a body that works across rows."""
    x = g.input([g.width()] * 2) if g.chance(0.3) else g.tame(x)
    g.require(x.rank > 0 and not is_open(x.shape[-1]))

    def body(states, counter):
        [state] = states
        axis = g.choose(range(x.rank))
        twins = [a for a in range(x.rank) if a != axis and same(x.shape[a], x.shape[axis])]
        if twins:
            order, other = list(range(x.rank)), g.choose(twins)
            order[axis], order[other] = other, axis
            moved = g.transpose(state, order)
        elif g.chance(0.5):
            moved = layout.cut(g, state, {axis: (-1, -(2**63), -1)}, state.shape)
        else:
            moved = reductions.softmax(g, state)
        new = g.emit("Tanh", [g.emit("Add", [moved, x])], scale=2)
        return [_use_counter(g, counter, new, state)], state

    return _loop(g, [x], g.choose((0, 0, 1, 2, 3)), body, conditional=False)


def scan_over(g, x, axis=0, backward=False):
    """The final state of a Scan along an axis of x, and its steps' outputs."""
    g.require(g.depth < DEEPEST)
    g.require_elements(x)
    row_shape = replaced(x.shape, axis)
    shape = (*row_shape[:-1], g.choose((x.shape[-1], g.width())))
    initial = filled(g, shape, 0) if g.chance(0.3) else fresh(g, shape)
    with g.scope():
        state, term = g.value(shape), g.value(row_shape, scale=x.scale)
        new = _cell(g, state, term)
        each = g.choose((new, state, reductions.dense(g, new)))
        body = g.subgraph([state, term], [new, each])
    place = g.rng.randrange(len(shape))
    final = g.value(shape, scale=3)
    stacked = g.value((*each.shape[:place], x.shape[axis], *each.shape[place:]), scale=each.scale)
    g.node(
        "Scan",
        [initial, x],
        [final, stacked],
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[place],
        scan_input_directions=[int(backward)],
        scan_output_directions=[int(not g.plan.stream and g.chance(0.3))],
    )
    return final, stacked


def scan(g, x):
    rank = min(max(x.rank, 2), 3)
    x = with_channels(g, x, rank, rank - 1)
    last, *others = g.some(scan_over(g, x, g.rng.randrange(rank - 1), g.chance(0.3)))
    g.operands += others
    return last

"""RNN, GRU and LSTM."""

from .builder import INT32, INT64
from .extents import is_open
from .operands import filled, fresh, merge_axes, of_shape, with_channels
from .sizes import compute, measure

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {
    "RNN": ["Softsign"],
    "GRU": ["HardSigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Softsign", "Tanh"],
}


def sequence(g, x):
    """As [steps, rows, channels], none of them empty."""
    x = with_channels(g, x, 3, 2)
    if is_open(x.shape[1]) and g.chance(0.3):
        x = g.transpose(x, [1, 0, 2])
    g.require_elements(x)
    return x


def _lengths(g, x, least):
    steps, rows = x.shape[:2]
    if g.dimension(steps) and g.dimension(rows):
        return g.input([rows], INT32, f"_length{least}_{g.dimension(steps)}")
    choices = compute(g, "Add", measure(g, steps), 1 - least)
    remainders = g.emit("Mod", [fresh(g, [rows], INT64), choices.value])
    return g.cast(g.emit("Add", [remainders, g.constant(least)]), INT32)


def _initial_state(g, shape):
    if g.chance(0.4):
        return None
    if g.chance(0.3):
        return filled(g, shape, 0)
    return fresh(g, shape) if g.plan.stream else g.tame(of_shape(g, shape))


def layer(g, x, op, hidden, direction="forward", lengths=None, outputs=(0, 1, 2)):
    """Y and the final states, with None for those not among `outputs`."""
    steps, rows, channels = x.shape
    ways = 2 if direction == "bidirectional" else 1
    gates, state_shape = GATES[op] * hidden, (ways, rows, hidden)
    inputs = [
        x,
        g.weights((ways, gates, channels), channels),
        g.weights((ways, gates, hidden), hidden),
        g.weights((ways, 2 * gates), 4) if g.chance(0.7) else None,
        lengths,
        _initial_state(g, state_shape),
    ]
    attributes = {"hidden_size": hidden, "direction": direction}
    if g.chance(0.15):
        attributes["activations"] = ACTIVATIONS[op] * ways
    if g.chance(0.1):
        attributes["clip"] = 0.8
    if op == "GRU":
        attributes["linear_before_reset"] = g.choose((0, 1))
    if op == "LSTM":
        inputs.append(_initial_state(g, state_shape))
        inputs.append(g.weights((ways, 3 * hidden), 4) if g.chance(0.2) else None)
        attributes["input_forget"] = 1 if g.chance(0.1) else None
    shapes = [(steps, *state_shape), state_shape, state_shape][: 2 + (op == "LSTM")]
    results = [g.value(shape, scale=4) if n in outputs else None for n, shape in enumerate(shapes)]
    g.node(op, inputs, results, **attributes)
    return results


def join_directions(g, y):
    """Y as [steps, rows, channels], as exporters pass it on."""
    if y.shape[1] == 1 and g.chance(0.7):
        return g.squeeze(y, 1)
    return merge_axes(g, g.transpose(y, [0, 2, 1, 3]), 2)


def recurrent(g, x):
    x, op = sequence(g, x), g.choose(GATES)
    # ONNX Runtime returns garbage for a plain RNN's row of length 0.
    lengths = _lengths(g, x, least=int(op == "RNN")) if g.chance(0.35) else None
    direction = g.choose(("forward", "forward", "reverse", "bidirectional"))
    if g.chance(0.2):
        x = join_directions(g, layer(g, x, op, g.width(), direction, lengths, [0])[0])
    outputs = g.some(range(2 + (op == "LSTM")))
    first, *others = filter(None, layer(g, x, op, g.width(), direction, lengths, outputs))
    g.operands += others
    return join_directions(g, first) if first.rank == 4 and g.chance(0.6) else first

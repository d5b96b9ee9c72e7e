"""Float64 NumPy parts of the references. They work on one unpadded row, [steps, width].

A cell is a function `(x, state) -> state`, where the state is a tuple that starts with the output.
"""

import numpy as np


class Weights:
    """Draws each tensor on first use, so that a reference states its own names and shapes.

    `tensors` is then what a safetensors file must hold.
    """

    def __init__(self, seed=0):
        self.tensors = {}
        self._random = np.random.default_rng(seed)

    def __call__(self, name, *shape, scale=1):
        if name not in self.tensors:
            bound = scale * (0.9 if len(shape) == 1 else 1.5 / np.sqrt(shape[1]))
            self.tensors[name] = self._random.uniform(-bound, bound, shape).astype(np.float32)
        return self.tensors[name].astype(np.float64)


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def zeros(*widths):
    return tuple(np.zeros(width) for width in widths)


def scan(cell, xs, state):
    """Returns the output at each step, and the final state."""
    ys = np.empty((len(xs), len(state[0])))
    for t, x in enumerate(xs):
        state = cell(x, state)
        ys[t] = state[0]
    return ys, state


def scan_backward(cell, xs, state):
    ys, state = scan(cell, xs[::-1], state)
    return ys[::-1], state


def affine(w, prefix, rows, inputs, hidden):
    """The function (x, h) -> W x + U h + b."""
    wx, wh = w(f"{prefix}W", rows, inputs), w(f"{prefix}U", rows, hidden)
    bias = w(f"{prefix}b", rows)
    return lambda x, h: wx @ x + wh @ h + bias


def elman(w, prefix, inputs, hidden):
    """Returns the cell and its zero state, as do `gru` and `lstm`."""
    total = affine(w, prefix, hidden, inputs, hidden)
    return lambda x, state: (np.tanh(total(x, state[0])),), zeros(hidden)


def gru(w, prefix, inputs, hidden):
    wx, wh = w(f"{prefix}W", 3 * hidden, inputs), w(f"{prefix}U", 3 * hidden, hidden)
    bx, bh = w(f"{prefix}bx", 3 * hidden), w(f"{prefix}bh", 3 * hidden)

    def cell(x, state):
        (h,) = state
        from_x, from_h = (wx @ x + bx).reshape(3, -1), (wh @ h + bh).reshape(3, -1)
        reset, update = sigmoid(from_x[:2] + from_h[:2])
        candidate = np.tanh(from_x[2] + reset * from_h[2])
        return (candidate + update * (h - candidate),)

    return cell, zeros(hidden)


def lstm_update(gates, c, normalise=lambda c: c):
    i, f, g, o = gates.reshape(4, -1)
    c = normalise(sigmoid(f) * c + sigmoid(i) * np.tanh(g))
    return sigmoid(o) * np.tanh(c), c


def lstm(w, prefix, inputs, hidden):
    gates = affine(w, prefix, 4 * hidden, inputs, hidden)
    return lambda x, state: lstm_update(gates(x, state[0]), state[1]), zeros(hidden, hidden)


def layer_norm(w, prefix, width):
    gain, bias = w(f"{prefix}g", width), w(f"{prefix}b", width)
    return lambda v: gain * (v - v.mean()) / np.sqrt(v.var() + 1e-5) + bias

"""A NumPy version of each example whose values are vectors, written for one unpadded row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from language import cells
from language.cells import scan, scan_backward, sigmoid, zeros


@dataclass(frozen=True)
class Reference:
    """`row(weights, x, **states)` gives the outputs: `sequence` at every step, others once a row.

    The model calls its input `source`.
    """

    row: Callable
    shape: tuple[int, ...]
    lengths: tuple[str, ...]
    states: dict[str, tuple[int, ...]]
    source: str
    sequence: str


REFERENCES = {}


def as_shape(shape):
    return (shape,) if isinstance(shape, int) else shape


def example(shape, lengths=(), source="x", sequence="y", **states):
    """Registers the reference of the example that has the function's name."""
    states = {name: as_shape(state) for name, state in states.items()}

    def register(row):
        REFERENCES[row.__name__] = Reference(
            row, as_shape(shape), lengths, states, source, sequence
        )
        return row

    return register


RAGGED = ("len",)


def layer(make_cell, w, prefix, x, hidden, run=scan):
    cell, state = make_cell(w, prefix, x.shape[1], hidden)
    return run(cell, x, state)


@example(256)
def lstm(w, x):
    for n in range(1, 5):
        x, _ = layer(cells.lstm, w, f"lstm.{n}.", x, 256)
    return {"y": x}


@example(20, RAGGED, start1=52, start2=52)
def gru(w, x, start1, start2):
    x, (end1,) = scan(cells.gru(w, "gru.1.", 20, 52)[0], x, (start1,))
    x, (end2,) = scan(cells.gru(w, "gru.2.", 52, 52)[0], x, (start2,))
    return {"y": x, "end1": end1, "end2": end2}


@example(13, RAGGED)
def elman(w, x):
    h, (hn,) = scan(cells.elman(w, "", 13, 37)[0], x, (w("h0", 37),))
    return {"y": h @ w("V", 10, 37).T + w("d", 10), "hn": hn}


@example(24, RAGGED, h0=44, c0=44)
def peephole_lstm(w, x, h0, c0):
    gates = cells.affine(w, "lstm.", 4 * 44, 24, 44)
    # Large peepholes latch the gates open, and c then grows beyond float32's absolute precision.
    peep_i, peep_f, peep_o = (w(f"lstm.p{gate}", 44, scale=0.2) for gate in "ifo")

    def cell(x, state):
        h, c = state
        i, f, g, o = gates(x, h).reshape(4, -1)
        c = sigmoid(f + peep_f * c) * c + sigmoid(i + peep_i * c) * np.tanh(g)
        return sigmoid(o + peep_o * c) * np.tanh(c), c

    y, (hn, cn) = scan(cell, x, (h0, c0))
    return {"y": y, "hn": hn, "cn": cn}


@example(40)
def projected_lstm(w, x):
    def make_cell(w, prefix, inputs, hidden):
        gates = cells.affine(w, prefix, 4 * hidden, inputs, 28)
        projection = w(f"{prefix}P", 28, hidden)

        def cell(x, state):
            h, c = cells.lstm_update(gates(x, state[0]), state[1])
            return projection @ h, c

        return cell, zeros(28, hidden)

    for n in (1, 2):
        x, (_, cn) = layer(make_cell, w, f"lstm.{n}.", x, 96)
    return {"y": x, "cn": cn}


@example(128)
def layer_norm_lstm(w, x):
    def make_cell(w, prefix, inputs, hidden):
        wx, wh = w(f"{prefix}W", 4 * hidden, inputs), w(f"{prefix}U", 4 * hidden, hidden)
        norm_x = cells.layer_norm(w, f"{prefix}norm.0.", 4 * hidden)
        norm_h = cells.layer_norm(w, f"{prefix}norm.1.", 4 * hidden)
        norm_c = cells.layer_norm(w, f"{prefix}norm.2.", hidden)

        def cell(x, state):
            return cells.lstm_update(norm_x(wx @ x) + norm_h(wh @ state[0]), state[1], norm_c)

        return cell, zeros(hidden, hidden)

    for n in (1, 2):
        x, _ = layer(make_cell, w, f"lstm.{n}.", x, 128)
    return {"y": x}


@example(32, RAGGED)
def slstm(w, x):
    gates = cells.affine(w, "slstm.", 4 * 48, 32, 48)

    # Float64 needs no stabiliser, and leaving it out shows that it does not change h.
    def cell(x, state):
        h, c, n = state
        i, f, z, o = gates(x, h).reshape(4, -1)
        c = sigmoid(f) * c + np.exp(i) * np.tanh(z)
        n = sigmoid(f) * n + np.exp(i)
        return sigmoid(o) * c / n, c, n

    return {"y": scan(cell, x, zeros(48, 48, 48))[0]}


@example(30)
def min_gru(w, x):
    def blend(step, state):
        update, candidate = step
        return (state[0] + update * (candidate - state[0]),)

    for n in (1, 2, 3):
        update, candidate = (
            x @ w(f"min_gru.{n}.W{part}", 60, x.shape[1]).T + w(f"min_gru.{n}.b{part}", 60)
            for part in "zh"
        )
        x, _ = scan(blend, np.stack([sigmoid(update), candidate], axis=1), zeros(60))
    return {"y": x}


@example(72, RAGGED)
def sru(w, x):
    def make_cell(w, prefix, inputs, hidden):
        wz, wf, wr = w(f"{prefix}W", 3 * hidden, inputs).reshape(3, hidden, inputs)
        vf, vr, bf, br = (w(prefix + name, hidden) for name in ("vf", "vr", "bf", "br"))

        def cell(x, state):
            forget = sigmoid(wf @ x + vf * state[1] + bf)
            reset = sigmoid(wr @ x + vr * state[1] + br)
            c = forget * state[1] + (1 - forget) * (wz @ x)
            return x + reset * (c - x), c

        return cell, zeros(hidden, hidden)

    for n in (1, 2, 3):
        x, (_, cn) = layer(make_cell, w, f"sru.{n}.", x, 72)
    return {"y": x, "cn": cn}


@example(32)
def indrnn(w, x):
    drive, decay = x @ w("W", 128, 32).T + w("b", 128), w("u", 128)
    y, _ = scan(lambda v, state: (np.maximum(v + decay * state[0], 0),), drive, zeros(128))
    return {"y": y}


@example(50)
def residual(w, x):
    for n in range(1, 5):
        x = x + layer(cells.lstm, w, f"lstm.{n}.", x, 50)[0]
    return {"y": x}


@example(16)
def dilated(w, x):
    for n, dilation in enumerate((2, 4, 8), start=1):
        y = np.empty((len(x), 64))
        for residue in range(dilation):
            steps = slice(residue, None, dilation)
            y[steps], _ = layer(cells.elman, w, f"elman.{n}.", x[steps], 64)
        x = y
    return {"y": x}


@example(18, RAGGED)
def feedback(w, x):
    bottom = cells.affine(w, "elman.1.", 36, 18 + 36, 36)
    middle = cells.affine(w, "elman.2.", 36, 36 + 36, 36)
    top = cells.affine(w, "elman.3.", 36, 36, 36)

    def cell(x, state):
        h3, h2, h1 = state
        h1 = np.tanh(bottom(np.concatenate([x, h2]), h1))
        h2 = np.tanh(middle(np.concatenate([h1, h3]), h2))
        return np.tanh(top(h2, h3)), h2, h1

    y, state = scan(cell, x, zeros(36, 36, 36))
    return {"y": y, "hn": state[0]}


@example(3, ("heights", "widths"))
def lstm_2d(w, x):
    gates, from_left = cells.affine(w, "lstm.", 100, 3, 20), w("lstm.V", 100, 20)
    # Row 0 and column 0 are a border of zeros.
    h, c = np.zeros((2, x.shape[0] + 1, x.shape[1] + 1, 20))
    for row, column in np.ndindex(x.shape[:2]):
        here, up, left = (row + 1, column + 1), (row, column + 1), (row + 1, column)
        total = gates(x[row, column], h[up]) + from_left @ h[left]
        i, f_up, f_left, g, o = total.reshape(5, -1)
        kept = sigmoid(f_up) * c[up] + sigmoid(f_left) * c[left]
        c[here] = 0.5 * kept + sigmoid(i) * np.tanh(g)
        h[here] = sigmoid(o) * np.tanh(c[here])
    return {"y": h[1:, 1:], "corner": h[-1, -1]}


def bidirectional(make_cell, w, x, hidden, layers, merge):
    """Returns the merged sequence, and the top layer's final output in each direction."""
    for n in range(1, layers + 1):
        prefix = f"{make_cell.__name__}.{n}"
        forward, at_end = layer(make_cell, w, f"{prefix}.0.", x, hidden)
        backward, at_start = layer(make_cell, w, f"{prefix}.1.", x, hidden, scan_backward)
        x = merge([forward, backward])
    return x, at_end[0], at_start[0]


@example(40, RAGGED)
def bilstm_concat(w, x):
    y, forward, backward = bidirectional(cells.lstm, w, x, 64, 3, np.hstack)
    return {"y": y, "forward": forward, "backward": backward}


@example(26, RAGGED)
def bigru_sum(w, x):
    return {"y": bidirectional(cells.gru, w, x, 42, 2, sum)[0]}


@example(24)
def bilstm_mean(w, x):
    return {"y": bidirectional(cells.lstm, w, x, 32, 2, lambda pair: np.mean(pair, axis=0))[0]}


@example(11, RAGGED)
def birnn_product(w, x):
    return {"y": bidirectional(cells.elman, w, x, 27, 2, lambda pair: np.prod(pair, axis=0))[0]}


@example(24, RAGGED)
def sb_rnn_alternating(w, x):
    for n, run in enumerate([scan, scan_backward] * 2, start=1):
        x, (hn, _) = layer(cells.lstm, w, f"lstm.{n}.", x, 40, run)
    return {"y": x, "hn": hn}


@example(24, RAGGED)
def sb_rnn_shared(w, x):
    for n in (1, 2):
        x = sum(layer(cells.lstm, w, f"lstm.{n}.", x, 40, run)[0] for run in (scan, scan_backward))
    return {"y": x}

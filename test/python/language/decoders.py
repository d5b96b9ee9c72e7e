"""Plain NumPy versions of the decoding examples, one sentence at a time, in float64."""

import re

import numpy as np

from language.harness import EXAMPLES, write_model, write_weights

DECODING = EXAMPLES.parent / "decoding"
END = 1


def resized(example, folder, **sizes):
    source = (DECODING / f"{example}.rnn").read_text()
    for name, value in sizes.items():
        source, count = re.subn(rf"\b{name} = \d+", f"{name} = {value}", source)
        assert count == 1, name
    return write_model(folder, source)


def translator_weights(folder, words, hidden):
    """Sharp enough that hypotheses overtake each other, and end at different steps."""
    shapes = {"E": (words, hidden), "F": (words, hidden), "C": (hidden, 2 * hidden)}
    shapes |= {"O": (words, hidden), "b": (words,)}
    for layer in "01":
        shapes |= {f"lstm.{layer}.{name}": (4 * hidden, hidden) for name in "WU"}
        shapes[f"lstm.{layer}.b"] = (4 * hidden,)
    random = np.random.default_rng(3)
    weights = {k: random.normal(0, 0.5, shape).astype(np.float32) for k, shape in shapes.items()}
    weights["b"][END] += 1.5
    return weights, write_weights(folder, weights)


def log_softmax(x):
    return x - np.logaddexp.reduce(x)


def lstm(w, layer, x, h, c):
    gates = w[f"lstm.{layer}.W"] @ x + w[f"lstm.{layer}.U"] @ h + w[f"lstm.{layer}.b"]
    i, f, g, o = np.split(gates, 4)
    c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    return np.tanh(c) / (1 + np.exp(-o)), c


def beam_search(w, source, beams, limit):
    """Gives (score, words) for each hypothesis. One that has ended repeats END."""
    state, memory = (np.zeros(w["E"].shape[1]),) * 2, []
    for word in source:
        state = lstm(w, 0, w["E"][word], *state)
        memory.append(state[0])
    memory = np.reshape(memory, (-1, len(state[0])))
    hypotheses = [(0.0, [], state)]
    for _ in range(limit):
        candidates = []
        for score, words, state in hypotheses:
            if words[-1:] == [END]:
                candidates.append((score, [*words, END], state))
                continue
            d, m = lstm(w, 1, w["F"][words[-1] if words else 0], *state)
            context = np.exp(log_softmax(memory @ d)) @ memory
            gains = log_softmax(w["O"] @ np.tanh(w["C"] @ np.append(context, d)) + w["b"])
            candidates += [(score + gain, [*words, i], (d, m)) for i, gain in enumerate(gains)]
        hypotheses = sorted(candidates, key=lambda candidate: -candidate[0])[:beams]
        if all(words[-1] == END for _, words, _ in hypotheses):
            break
    return [(score, words) for score, words, _ in hypotheses]

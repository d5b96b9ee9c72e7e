"""Draws networks and compiler options from a seed."""

import random

from support.networks import DIRECTIONS, GATES, Layer, Network
from support.reference import ACTIVATIONS, DEFAULT_ACTIVATIONS

SCHEDULES = ("auto", "sequential", "hidden", "slices", "wavefront", "bidirectional", "tasks")
NEWEST_OPSET = 28  # that ONNX Runtime loads
# Either side of each change to the recurrent operators and their glue.
OPSETS = (9, 10, 11, 12, 13, 14, 17, 21, 22, NEWEST_OPSET)
STATE_SOURCES = (None, "input", "input", "zeros", "learned")


def rotating_options(seed):
    """The periods are coprime, so 42 consecutive seeds give every combination."""
    return {
        "schedule": SCHEDULES[seed % 7],
        "threads": 1 + seed % 3,
        "gemm": ("native", "onednn")[seed % 2],
    }


def _size(rng):
    # Half of the sizes lie at the edge of a vector.
    return rng.choice((1, 2, 3, 7, 8, 9, 15, 17, 33, 65) if rng.random() < 0.5 else range(1, 72))


def _activation_attributes(rng, op, direction):
    count = len(DEFAULT_ACTIVATIONS[op])
    names = rng.choices(list(ACTIVATIONS), k=count * (2 if direction == "bidirectional" else 1))
    arities = [len(ACTIVATIONS[name][1]) for name in names]
    attributes = {
        "activations": tuple(names),
        "activation_alpha": tuple(rng.uniform(0.1, 0.8) for n in arities if n >= 1) or None,
        "activation_beta": tuple(rng.uniform(0.2, 0.6) for n in arities if n == 2) or None,
    }
    # A gate outside 0..1 can make the state, and float32's error with it, grow without bound.
    if op != "RNN" and not set(names[::count]) <= {"Sigmoid", "HardSigmoid"}:
        attributes |= {"clip": 0.5, "input_forget": None}
    return attributes


def _layer(rng):
    op, direction = rng.choice(list(GATES)), rng.choice((None, *DIRECTIONS))
    attributes = {
        "clip": rng.choice((None, None, 0.4, 1.5)),
        "bias": rng.random() < 0.7,
        "h0": rng.choice(STATE_SOURCES),
    }
    if op == "LSTM":
        attributes["c0"] = rng.choice(STATE_SOURCES)
        attributes["peepholes"] = rng.random() < 0.5
        attributes["input_forget"] = rng.choice((None, 0, 1))
    if op == "GRU":
        attributes["linear_before_reset"] = rng.choice((None, 0, 1, 1))
    if rng.random() < 0.6:
        attributes |= _activation_attributes(rng, op, direction)
    return Layer(op, _size(rng), direction, **attributes)


def random_network(seed):
    rng = random.Random(seed)
    opset = rng.choice(OPSETS)
    return Network(
        [_layer(rng) for _ in range(rng.choice((1, 1, 2, 3)))],
        input_size=_size(rng),
        lengths=rng.random() < 0.5,
        layout=rng.choice((0, 1)) if opset >= 14 else 0,
        opset=opset,
    )

"""Error does not grow along a stream."""

import numpy as np
import pytest

from support.compare import assert_close
from support.networks import Layer, Network
from support.reference import evaluate

STEPS, HIDDEN = 100_000, 11
# Where the gate that keeps the old state lies, in ONNX's order.
KEEPING_GATE = {"LSTM": 2, "GRU": 0}


@pytest.mark.parametrize("op", KEEPING_GATE)
def test_100_000_streamed_steps_agree_with_float64(op, build):
    layers = [Layer(op, HIDDEN)]
    # A cell that forgets in a few steps forgets its errors too. These remember up to hundreds.
    bias = Network(layers).weights["B"]
    bias.reshape(-1, HIDDEN)[KEEPING_GATE[op]] = np.linspace(0, 6, HIDDEN)
    network = Network(layers, outputs=("y",), fixed_weights={"B": bias})
    model, inputs = build(network, stream=True, threads=1), network.inputs(STEPS, 1)
    cuts = np.sort(np.random.default_rng(0).integers(0, STEPS, STEPS // 10))
    pieces = [model.run({"x": piece})["y"] for piece in np.split(inputs["x"], cuts)]
    assert_close({"y": np.concatenate(pieces)}, evaluate(network, inputs))

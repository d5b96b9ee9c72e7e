"""Every attribute and optional input changes the result, or is refused by name."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import helper

from support.compare import TOLERANCE, assert_close
from support.compiling import refusal
from support.graphs import save, to_onnx
from support.networks import GATES, Layer, Network
from support.reference import evaluate

AFFINE = Layer("GRU", activations=("Sigmoid", "Affine"))
CHANGES = [
    *((Layer(op), "clip", 0.3) for op in GATES),
    (Layer("LSTM"), "direction", "reverse"),
    (Layer("LSTM"), "input_forget", 1),
    (Layer("LSTM"), "peepholes", True),
    (Layer("LSTM"), "c0", "input"),
    (Layer("GRU"), "h0", "input"),
    (Layer("GRU"), "linear_before_reset", 1),
    (Layer("RNN"), "bias", False),
    (Layer("RNN"), "activations", ("Relu",)),
    (AFFINE, "activation_alpha", (0.5,)),
    (AFFINE, "activation_beta", (0.5,)),
]


@pytest.mark.parametrize(
    ("layer", "name", "value"), CHANGES, ids=[f"{layer.op}-{name}" for layer, name, _ in CHANGES]
)
def test_changes_the_result(layer, name, value, build):
    plain, changed = Network([layer]), Network([replace(layer, **{name: value})])
    inputs = changed.inputs()
    outputs = build(changed).run(inputs)
    assert_close(outputs, evaluate(changed, inputs))
    unchanged = evaluate(plain, {"x": inputs["x"]})
    assert np.abs(outputs["y"] - unchanged["y"]).max() > 100 * TOLERANCE


def test_absent_alpha_and_beta_are_those_of_the_standalone_operators(build):
    # ONNX Runtime differs: it takes 0 for ThresholdedRelu and Affine.
    activations = ("HardSigmoid", "LeakyRelu", "Elu", "Sigmoid", "ThresholdedRelu", "Affine")
    network = Network([Layer("LSTM", direction="bidirectional", activations=activations)])
    inputs = network.inputs()
    inputs["x"] *= 2
    assert_close(build(network).run(inputs), evaluate(network, inputs))


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("zoneout", 0.5, "zoneout"),
        ("linear_before_reset", 1, "linear_before_reset"),
        ("direction", "sideways", "sideways"),
        ("layout", 2, "layout"),
        ("activations", ["Sigmoid", "Swirl", "Tanh"], "Swirl"),
        ("activations", ["Sigmoid", "Tanh"], "activations"),
    ],
)
def test_meaningless_attribute_is_refused(name, value, named, tmp_path):
    model = to_onnx(Network([Layer("LSTM")]))
    model.graph.node[0].attribute.append(helper.make_attribute(name, value))
    save(model, tmp_path / "net.onnx")
    message = refusal("net.onnx", tmp_path)
    assert "layer0" in message
    assert named in message

"""A model that cannot be compiled gives a message with its cause, and no output."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.cli import run_rnnc
from support.compiling import compile_library, refusal
from support.graphs import save, take_initializer, to_onnx, value_info
from support.networks import Layer, Network, stateful

NETWORK = Network([stateful("LSTM", 11, peepholes=True)], input_size=7)


def assert_refused(model, folder, *patterns):
    save(model, folder / "net.onnx")
    message = refusal("net.onnx", folder)
    for pattern in patterns:
        assert re.search(rf"\b({pattern})\b", message), message


@pytest.mark.parametrize("name", ["polish", None])
def test_unknown_operator(name, tmp_path):
    model = to_onnx(NETWORK)
    model.graph.node.append(helper.make_node("Frobnicate", ["y"], ["polished"], name=name))
    model.graph.output[0].name = "polished"
    assert_refused(model, tmp_path, "Frobnicate", name or "polished")


def test_unsupported_standard_operator(tmp_path):
    node = helper.make_node("NonMaxSuppression", ["boxes", "scores"], ["kept"], name="prune")
    inputs = [value_info("boxes", [1, 6, 4]), value_info("scores", [1, 1, 6])]
    graph = helper.make_graph(
        [node], "g", inputs, [value_info("kept", ["K", 3], TensorProto.INT64)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)])
    assert_refused(model, tmp_path, "NonMaxSuppression", "prune")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("W", (1, 43, 7)),
        ("W", (1, 44, 8)),
        ("W", (2, 44, 7)),
        ("W", (44, 7)),
        ("R", (1, 44, 12)),
        ("B", (1, 44)),
        ("P", (1, 22)),
    ],
    ids=str,
)
def test_wrong_weight_shape(name, shape, tmp_path):
    network = Network(NETWORK.layers, fixed_weights={name: np.zeros(shape, np.float32)})
    assert_refused(network, tmp_path, "layer0", "LSTM", name)


def test_weight_with_too_little_data(tmp_path):
    model = to_onnx(NETWORK)
    tensor = model.graph.initializer[0]
    tensor.raw_data = tensor.raw_data[:-4]
    assert_refused(model, tmp_path, tensor.name)


def test_undefined_operand(tmp_path):
    model = to_onnx(NETWORK)
    take_initializer(model, "R")
    assert_refused(model, tmp_path, "layer0", "R")


def test_lengths_of_a_float_type(tmp_path):
    model = to_onnx(Network([Layer()], lengths=True))
    model.graph.input[1].type.tensor_type.elem_type = TensorProto.FLOAT
    assert_refused(model, tmp_path, "layer0", "lengths|sequence_lens")


@pytest.mark.parametrize("fraction", [0, 0.001, 0.1, 0.5, 0.99])
def test_truncated_file(fraction, tmp_path):
    data = to_onnx(NETWORK).SerializeToString()
    (tmp_path / "cut.onnx").write_bytes(data[: int(len(data) * fraction)])
    assert "cut.onnx" in refusal("cut.onnx", tmp_path)


@pytest.mark.parametrize("name", ["model.onnx", "model.mlir", "model.txt"])
def test_missing_file_then_file_of_another_kind(name, tmp_path):
    assert name in refusal(name, tmp_path)
    (tmp_path / name).write_text("<html>Not found</html>\n")
    assert name in refusal(name, tmp_path)


def test_failure_leaves_an_earlier_library_whole(tmp_path):
    library = compile_library(NETWORK, tmp_path)
    broken = tmp_path / "broken.onnx"
    save(Network(NETWORK.layers, fixed_weights={"B": np.zeros(3, np.float32)}), broken)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run_rnnc("compile", broken, "-o", library, expect=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

"""Weights may be graph inputs, computed in the graph, or stored in another file."""

import onnx
import pytest
from onnx import helper, numpy_helper

import rnnc
from support.compare import assert_close, assert_computes
from support.compiling import refusal
from support.graphs import take_initializer, to_onnx, value_info
from support.networks import Network, stateful
from support.reference import evaluate

NETWORK = Network([stateful("LSTM", 19, direction="bidirectional", peepholes=True)])


def save_with_external_data(path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(to_onnx(NETWORK), path, **options)
    return path


@pytest.mark.parametrize("gemm", ["native", "onednn"])
@pytest.mark.parametrize("names", ["WRBP", "R"])
def test_graph_inputs_are_read_at_every_call(names, gemm, build):
    graph = to_onnx(NETWORK)
    weights = {name: take_initializer(graph, name).copy() for name in names}
    graph.graph.input.extend(value_info(name, array.shape) for name, array in weights.items())
    model = build(graph, gemm=gemm, threads=2)
    inputs = NETWORK.inputs() | weights
    assert_computes(model, NETWORK, inputs)
    # The same buffers with new values: a cache keyed on addresses would miss the change.
    for array in weights.values():
        array *= -0.5
    assert_computes(model, NETWORK, inputs)


def test_computed_from_constants(build):
    graph = to_onnx(NETWORK)
    w, r, b = (take_initializer(graph, name) for name in "WRB")
    parts = {"Wt": w.swapaxes(1, 2), "forward": r[:1], "backward": r[1:], "half": b / 2}
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        for name, array in parts.items()
    ]
    nodes.append(helper.make_node("Transpose", ["Wt"], ["W"], perm=[0, 2, 1]))
    nodes.append(helper.make_node("Concat", ["forward", "backward"], ["R"], axis=0))
    nodes.append(helper.make_node("Add", ["half", "half"], ["B"]))
    for node in reversed(nodes):
        graph.graph.node.insert(0, node)
    assert_computes(build(graph), NETWORK, NETWORK.inputs())


def test_computed_from_a_graph_input(build):
    graph = to_onnx(NETWORK)
    transposed = take_initializer(graph, "W").swapaxes(1, 2).copy()
    graph.graph.input.append(value_info("Wt", transposed.shape))
    graph.graph.node.insert(0, helper.make_node("Transpose", ["Wt"], ["W"], perm=[0, 2, 1]))
    inputs = NETWORK.inputs()
    assert_close(build(graph).run(inputs | {"Wt": transposed}), evaluate(NETWORK, inputs))


def test_initializers_listed_as_inputs_need_not_be_passed(build):
    graph = to_onnx(NETWORK)
    graph.graph.input.extend(value_info(t.name, t.dims) for t in graph.graph.initializer)
    assert_computes(build(graph), NETWORK, NETWORK.inputs())


def test_stored_as_lists_of_floats(build):
    graph = to_onnx(NETWORK)
    for tensor in graph.graph.initializer:
        tensor.float_data[:] = numpy_helper.to_array(tensor).ravel()
        tensor.ClearField("raw_data")
    assert_computes(build(graph), NETWORK, NETWORK.inputs())


def test_external_data_is_compiled_in(tmp_path):
    model = rnnc.compile(save_with_external_data(tmp_path / "net.onnx"))
    (tmp_path / "weights.bin").unlink()
    assert_computes(model, NETWORK, NETWORK.inputs())


def test_short_or_missing_external_data_is_refused(tmp_path):
    save_with_external_data(tmp_path / "net.onnx")
    data = tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:-8])
    assert "weights.bin" in refusal("net.onnx", tmp_path)
    data.unlink()
    assert "weights.bin" in refusal("net.onnx", tmp_path)

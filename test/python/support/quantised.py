"""What a dynamically quantised model would give if it did not round its activations."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.compare import run_onnxruntime


def _to_floats(graph, constants):
    def constant(name, array):
        value = numpy_helper.from_array(np.asarray(array, np.float32))
        nodes.append(helper.make_node("Constant", [], [name], value=value))
        return name

    def centred(codes, zero, shape):
        return constants[codes].astype(np.float32) - constants[zero].reshape(shape)

    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _to_floats(attribute.g, constants)
        inputs, name = list(node.input), node.output[0]
        if node.op_type == "DynamicQuantizeLinear":
            constant(node.output[1], 1)
            node.op_type = "Identity"
            del node.output[1:]
        elif node.op_type in ("MatMulInteger", "ConvInteger"):
            node.op_type = node.op_type.removesuffix("Integer")
            ones = [1] * (constants[inputs[1]].ndim - 1) if node.op_type == "Conv" else []
            weights = centred(inputs[1], inputs[3], [-1, *ones])
            node.input[:] = [inputs[0], constant(f"{name}.weights", weights)]
        elif node.op_type == "DynamicQuantizeLSTM":
            node.op_type, node.domain = "LSTM", ""
            for index, first in ((1, 8), (2, 10)):
                shape = (len(constants[inputs[index]]), 1, -1)
                weights = centred(inputs[index], inputs[first + 1], shape)
                weights *= constants[inputs[first]].reshape(shape)
                node.input[index] = constant(f"{name}.{index}", weights.swapaxes(1, 2))
            del node.input[8:]
        nodes.append(node)
    graph.CopyFrom(helper.make_graph(nodes, "g", graph.input, graph.output, graph.initializer))


def without_rounding(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    _to_floats(copy.graph, constants)
    assert all(value.type.tensor_type.elem_type == TensorProto.FLOAT for value in copy.graph.output)
    return copy


def assert_as_close_as_onnxruntime(outputs, model, inputs):
    theirs = run_onnxruntime(model, inputs)
    for name, exact in run_onnxruntime(without_rounding(model), inputs).items():
        error, their_error = (np.linalg.norm(given[name] - exact) for given in (outputs, theirs))
        assert error <= their_error, name

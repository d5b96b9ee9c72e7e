"""Writes a Network as ONNX, with the glue that exporters put between layers."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.networks import tensor_name

ATTRIBUTES = (
    "hidden_size",
    "direction",
    "activations",
    "activation_alpha",
    "activation_beta",
    "clip",
    "input_forget",
    "linear_before_reset",
)


def value_info(name, shape, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


class _Builder:
    def __init__(self, network):
        self.network = network
        self.nodes = []
        self.constants = network.weights

    def node(self, op, *inputs, **attributes):
        output = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def integers(self, *values):
        name = f"integers_{len(self.constants)}"
        self.constants[name] = np.array(values, np.int64)
        return name

    def initial_state(self, index, letter):
        layer, layout = self.network.layers[index], self.network.layout
        source = layer.states[letter]
        if source is None:
            return ""
        if source == "input":
            return tensor_name(f"{letter}0", index)
        batch = self.node("Gather", self.node("Shape", "x"), self.integers(0 if layout else 1))
        directions = self.integers(layer.directions)
        leading = (batch, directions) if layout else (directions, batch)
        shape = self.node("Concat", *leading, self.integers(layer.hidden_size), axis=0)
        if source == "zeros":
            return self.node("ConstantOfShape", shape)
        return self.node("Expand", tensor_name(f"learned_{letter}", index), shape)

    def merge_directions(self, y, layer):
        layout = self.network.layout
        if layer.directions == 2:
            rows = y if layout else self.node("Transpose", y, perm=[0, 2, 1, 3])
            return self.node("Reshape", rows, self.integers(0, 0, -1))
        axis = 2 if layout else 1
        if self.network.opset < 13:
            return self.node("Squeeze", y, axes=[axis])
        return self.node("Squeeze", y, self.integers(axis))

    def layer(self, index, x):
        """Adds a recurrent node, and returns the name of the next layer's input."""
        network, layer = self.network, self.network.layers[index]
        is_last = index == len(network.layers) - 1
        kept = network.output_shapes("T", "N")

        def among(names, stem):
            return tensor_name(stem, index) if tensor_name(stem, index) in names else ""

        inputs = [x, *(among(self.constants, stem) for stem in "WRB")]
        inputs.append("lengths" if network.lengths else "")
        inputs += [self.initial_state(index, letter) for letter in layer.states]
        inputs.append(among(self.constants, "P"))
        y = ("y" if "y" in kept else "") if is_last else f"sequence_{index}"
        outputs = [y, *(among(kept, f"{letter}n") for letter in layer.states)]
        for names in (inputs, outputs):
            while not names[-1]:
                names.pop()
        attributes = {name: getattr(layer, name) for name in ATTRIBUTES}
        attributes["layout"] = network.layout or None
        self.nodes.append(
            helper.make_node(layer.op, inputs, outputs, name=f"layer{index}", **attributes)
        )
        return None if is_last else self.merge_directions(y, layer)


def to_onnx(network):
    builder = _Builder(network)
    x = "x"
    for index in range(len(network.layers)):
        x = builder.layer(index, x)
    inputs = [
        value_info(name, shape, TensorProto.INT32 if name == "lengths" else TensorProto.FLOAT)
        for name, shape in network.input_shapes("T", "N").items()
    ]
    outputs = [value_info(*item) for item in network.output_shapes("T", "N").items()]
    constants = [numpy_helper.from_array(array, name) for name, array in builder.constants.items()]
    graph = helper.make_graph(builder.nodes, "network", inputs, outputs, constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", network.opset)], ir_version=8
    )


def save(model, path):
    """Saves a Network or an ONNX model, and returns the path."""
    onnx.save(model if isinstance(model, onnx.ModelProto) else to_onnx(model), path)
    return path


def take_initializer(model, name):
    """Removes an initializer from the model, and returns its value."""
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    value = numpy_helper.to_array(tensor)
    model.graph.initializer.remove(tensor)
    return value


def rename(model, names):
    """Renames the graph's inputs and outputs by the mapping `names`."""
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
    return model

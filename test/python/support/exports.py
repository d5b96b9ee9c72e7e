"""Small ONNX models, from PyTorch modules and from ONNX's text form."""

import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper


def export(module, example, path, open_axes=None, opset=17):
    """The input is x. `open_axes` names the axes of x that stay open."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (torch.as_tensor(example),),
            path,
            input_names=["x"],
            dynamic_axes={"x": open_axes or {}},
            opset_version=opset,
            dynamo=False,
        )
    return path


def parse(graph, opset=18, **weight_shapes):
    """Each keyword adds a random initializer of that shape."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    rng = np.random.default_rng(0)
    for name, shape in weight_shapes.items():
        array = rng.uniform(-0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)

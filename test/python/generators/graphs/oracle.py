"""The right results: ONNX Runtime's, with each node run as it is written."""

import copy

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from .integers import SATURATED


def _saturate_casts(model):
    """ONNX leaves a cast out of range undefined, while rnnc promises that it saturates."""
    model, nodes = copy.deepcopy(model), []
    for node in model.graph.node:
        result = node.output[0]
        if result.endswith(SATURATED):
            limits = np.iinfo(helper.tensor_dtype_to_np_dtype(node.attribute[0].i))
            wide, low, high, clipped = (f"{result}_{n}" for n in range(4))
            model.graph.initializer.extend(
                numpy_helper.from_array(np.array(limit, float), name)
                for name, limit in ((low, limits.min), (high, limits.max))
            )
            nodes.append(helper.make_node("Cast", node.input, [wide], to=TensorProto.DOUBLE))
            nodes.append(helper.make_node("Clip", [wide, low, high], [clipped]))
            node.input[0] = clipped
        nodes.append(copy.deepcopy(node))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def expected_results(model, calls):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # It would share a buffer between values whose inferred shapes only look alike.
    options.enable_mem_reuse = False
    session = onnxruntime.InferenceSession(_saturate_casts(model).SerializeToString(), options)
    names = [value.name for value in model.graph.output]
    return [dict(zip(names, session.run(names, inputs), strict=True)) for inputs in calls]

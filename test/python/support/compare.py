"""Compares results with their oracles, at the one tolerance that rnnc promises."""

import numpy as np
import onnxruntime

from support.reference import evaluate

TOLERANCE = 1e-4


def assert_close(actual, expected):
    """Both map output names to arrays. NaN must stand exactly where it is expected."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert actual[name].shape == wanted.shape, name
        np.testing.assert_allclose(actual[name], wanted, TOLERANCE, TOLERANCE, err_msg=name)


def assert_computes(model, network, inputs):
    assert_close(model.run(inputs), evaluate(network, inputs))


class OnnxRuntime:
    """ONNX Runtime behind the interface of rnnc.Model."""

    def __init__(self, model):
        """Takes a path or a serialised model."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options)

    def run(self, inputs):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, inputs), strict=True))

    def random_inputs(self, *shapes):
        """Seeded inputs of the given shapes, in the model's order."""
        rng = np.random.default_rng(0)
        return {
            value.name: rng.standard_normal(shape, np.float32)
            for value, shape in zip(self.session.get_inputs(), shapes, strict=True)
        }


def run_onnxruntime(model, inputs):
    model.ir_version = min(model.ir_version, 10)
    return OnnxRuntime(model.SerializeToString()).run(inputs)

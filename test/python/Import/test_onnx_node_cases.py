"""ONNX's own node tests, for every operator and element type that rnnc supports."""

import warnings

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.defs import has

import rnnc
from support.cli import run_rnnc
from support.compare import run_onnxruntime

OPERATORS = {
    name
    for line in run_rnnc("--onnx-operators").stdout.splitlines()
    for name in line.split(": ")[1].split(", ")
}
TYPES = {TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
# Cases of supported operators that are refused, with a word of the message.
REFUSED = {"test_scan_sum": "from opset 9"} | {
    f"test_training_dropout{variant}": "training_mode"  # These expect NumPy's random numbers.
    for variant in ("", "_default", "_mask", "_default_mask")
}

# ONNX counts what a window reaches past the padding; ONNX Runtime and PyTorch do not.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# These expect the rounding errors of a float32 transform, where the true value is 0.
NOISY = {"test_dft_inverse", "test_dft_inverse_opset19"}


def is_supported(graph):
    for node in graph.node:
        if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
            return False
        if not all(is_supported(a.g) for a in node.attribute if a.HasField("g")):
            return False
    values = (*graph.input, *graph.output)
    return all(value.type.tensor_type.elem_type in TYPES for value in values)


with warnings.catch_warnings(action="ignore"):
    # The expanded cases spell out other operators' definitions, and double the time.
    CASES = {
        case.name: case
        for case in collect_testcases(None)
        if "_expanded" not in case.name and is_supported(case.model.graph)
    }


def to_arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, TensorProto) else v for v in values]


@pytest.mark.parametrize("name", sorted(CASES))
def test_node_case(name):
    case = CASES[name]
    prepared = rnnc.onnx_backend.prepare(case.model, threads=1)
    for inputs, outputs in case.data_sets:
        if name in REFUSED:
            with pytest.raises(rnnc.Error, match=REFUSED[name]):
                prepared.run(to_arrays(inputs))
            continue
        if name in DISPUTED:
            outputs = run_onnxruntime(case.model, {"x": inputs[0]}).values()
        if name in NOISY:
            exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
            outputs = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
        for got, expected in zip(prepared.run(to_arrays(inputs)), to_arrays(outputs), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(got, expected, rtol=case.rtol, atol=case.atol)


def test_the_cases_cover_the_operators():
    covered = {node.op_type for case in CASES.values() for node in case.model.graph.node}
    # ONNX has no such cases for sequences, or for operators that are not its own.
    assert {name for name in OPERATORS - covered if "Sequence" not in name and has(name)} == set()

"""Published models with convolutions, transforms, Keras loops and quantised products."""

import numpy as np
import onnx
import pytest

import rnnc
from benchmarks.downloads import DownloadError
from benchmarks.whole import CASES
from support.compare import OnnxRuntime, assert_close
from support.quantised import assert_as_close_as_onnxruntime

# Other calls of the same library, by the shapes of their inputs.
OTHER_SHAPES = {
    "dfn-encoder": [(1, 1, 7, 32), (1, 2, 7, 96)],
    "dfn-decoder": [(1, 3, 512), (1, 64, 3, 8), (1, 64, 3, 8), (1, 64, 3, 16), (1, 64, 3, 32)],
    "pyannote": [(2, 1, 20_001)],
    "ppocr": [(3, 3, 32, 57)],
}


def locate(name, published_model):
    file = CASES[name].file
    if isinstance(file, str):
        return published_model(file)
    try:
        return file.fetch()
    except DownloadError as error:
        if "==" in file.source:
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].is_quantised])
def test_matches_onnxruntime(name, published_model):
    path = locate(name, published_model)
    shapes = {"x": ("N", 3, 32, "W")} if name == "ppocr" else {}
    model, oracle = rnnc.compile(path, shapes=shapes), OnnxRuntime(path)
    calls = [CASES[name].inputs()]
    if name in OTHER_SHAPES:
        calls.append(oracle.random_inputs(*OTHER_SHAPES[name]))
    if name == "nakdimon":  # 0 pads a row, and is masked.
        calls.append({"input": np.array([[5, 9, 30, 2, 7], [11, 4, 0, 0, 0]], np.int32)})
    for inputs in calls:
        assert_close(model.run(inputs), oracle.run(inputs))


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].is_quantised])
def test_quantised_models_round_no_more_than_onnxruntime(name, published_model, recording):
    path = locate(name, published_model)
    inputs = CASES[name].inputs()
    if "input_values" in inputs:
        inputs["input_values"] = recording.astype(np.float32).reshape(1, 1, -1)
    assert_as_close_as_onnxruntime(rnnc.compile(path).run(inputs), onnx.load(path), inputs)

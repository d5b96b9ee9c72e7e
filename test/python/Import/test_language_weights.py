"""Weights come from a file that fits the model exactly, or from a seed."""

import numpy as np
import pytest

from language.diagnostics import mentions, refusal
from language.harness import assert_computes, write_model, write_weights
from support.cli import run_rnnc

MODEL = """\
axis t: T
input x[t]: [5]
cell dense(v: [D]) {
  param W: [7, D], b: [7]
  return W @ v + b
}
output y = dense[1](x[t])
"""
MATRIX, BIAS = np.ones((7, 5), np.float32), np.ones(7, np.float32)
FITTING = {"dense.1.W": MATRIX, "dense.1.b": BIAS}


@pytest.mark.parametrize(
    ("tensors", "culprit"),
    [
        pytest.param({"dense.1.W": MATRIX}, "dense.1.b", id="missing"),
        pytest.param(FITTING | {"dense.1.W": MATRIX.reshape(5, 7)}, "dense.1.W", id="transposed"),
        pytest.param(FITTING | {"dense.1.b": BIAS[:6]}, "dense.1.b", id="short"),
        pytest.param(FITTING | {"dense.1.b": BIAS.astype(np.int32)}, "dense.1.b", id="integer"),
        pytest.param(FITTING | {"dense.2.b": BIAS.copy()}, "dense.2.b", id="unused"),
    ],
)
def test_tensor_that_does_not_fit_is_named(tensors, culprit, tmp_path):
    weights = write_weights(tmp_path, tensors)
    assert mentions(refusal(write_model(tmp_path, MODEL), "--weights", weights), culprit)


@pytest.mark.parametrize("kept_bytes", [0, 20, -4])
def test_truncated_file_is_named(kept_bytes, tmp_path):
    weights = write_weights(tmp_path, FITTING)
    weights.write_bytes(weights.read_bytes()[:kept_bytes])
    assert weights.name in refusal(write_model(tmp_path, MODEL), "--weights", weights)


def test_compile_asks_for_weights_or_a_seed(tmp_path):
    stderr = refusal(write_model(tmp_path, MODEL))
    assert "--weights" in stderr
    assert "--seed" in stderr


def test_seed_decides_the_weights(tmp_path):
    model, x = write_model(tmp_path, MODEL), tmp_path / "x.npy"
    np.save(x, np.ones((2, 1, 5), np.float32))

    def result(seed):
        run_rnnc("check", model, "--seed", seed, "--input", f"x={x}", "-o", tmp_path)
        return np.load(tmp_path / "y.npy")

    first = result("1")
    assert np.array_equal(result("1"), first)
    assert not np.allclose(result("2"), first)


def test_seed_keeps_a_declared_value(tmp_path):
    source = "axis t: T\ninput x[t]: [5]\nparam gain: [5] = 3\noutput y = gain * x[t]\n"
    library = tmp_path / "libgain.so"
    run_rnnc("compile", write_model(tmp_path, source), "--seed", "1", "-o", library)
    x = np.arange(30, dtype=np.float32).reshape(3, 2, 5)
    assert_computes(library, {"x": x}, {"y": 3 * x})

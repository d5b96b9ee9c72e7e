"""Narrow weights compute exactly what their rounded values do."""

import numpy as np
import pytest

import rnnc
from language.harness import write_model, write_weights
from support.cli import run_rnnc
from support.compare import assert_close
from support.exports import noise

MODEL = """\
axis t: T
input x[t]: [21]
param W: [37, 21], U: [37, 37]
h[t] = tanh(W @ x[t] + U @ h[t-1])
output y = h[t]
"""
WEIGHTS = {"W": noise(37, 21) / 5, "U": noise(37, 37, seed=1) / 9}
WEIGHTS["W"][3] = 0


def round_int8(matrix):
    scales = np.abs(matrix).max(1, keepdims=True) / 127
    return np.round(matrix / np.maximum(scales, 1e-30)) * scales


@pytest.mark.parametrize(
    ("precision", "rounded"),
    [("f16", lambda matrix: matrix.astype(np.float16).astype(np.float32)), ("int8", round_int8)],
)
def test_result_is_that_of_the_rounded_weights(precision, rounded, tmp_path):
    model, inputs = write_model(tmp_path, MODEL), {"x": noise(11, 8, 21)}
    weights = write_weights(tmp_path, WEIGHTS)
    narrow = rnnc.compile(model, weights=weights, precision=precision)
    report = run_rnnc("check", model, "--weights", weights, "--precision", precision).stdout
    assert 1e-5 < float(report.split("largest error ")[1].split(":")[0]) < 0.1
    weights = write_weights(tmp_path, {name: rounded(w) for name, w in WEIGHTS.items()})
    assert_close(narrow.run(inputs), rnnc.compile(model, weights=weights).run(inputs))


def test_weight_beyond_f16_is_refused(tmp_path):
    weights = write_weights(tmp_path, WEIGHTS | {"U": WEIGHTS["U"] * 1e6})
    with pytest.raises(rnnc.Error, match="too large for this --precision"):
        rnnc.compile(write_model(tmp_path, MODEL), weights=weights, precision="f16")

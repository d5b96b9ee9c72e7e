"""Narrow weights compute exactly what their rounded values do."""

import numpy as np
import pytest
import torch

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


def round_bf16(matrix):
    return torch.from_numpy(matrix).bfloat16().float().numpy()


@pytest.mark.parametrize("depth", [1, 21, 64])
def test_bf16_rounds_the_operands_only_for_a_dot_product(depth, tmp_path):
    source = f"""axis t: T
        input x[t]: [{depth}], z[t]: [3]
        param W: [37, {depth}], V: [37, 3]
        output y = W @ x[t] + V @ z[t]"""
    model, weights = write_model(tmp_path, source), {"W": noise(37, depth), "V": noise(37, 3)}
    inputs = {"x": noise(5, 3, depth, seed=1), "z": noise(5, 3, 3, seed=2)}
    path = write_weights(tmp_path, weights)
    flags = ("--weights", path, "--precision=bf16", "--emit=kernels", "-o", "-")
    operand = round_bf16 if "bfdot" in run_rnnc("compile", model, *flags).stdout else np.asarray
    expected = operand(inputs["x"]) @ round_bf16(weights["W"]).T
    expected += operand(inputs["z"]) @ round_bf16(weights["V"]).T
    assert_close(rnnc.compile(model, weights=path, precision="bf16").run(inputs), {"y": expected})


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


@pytest.mark.parametrize("cpu", ["native", "x86-64-v2"])
@pytest.mark.parametrize("depth", [1, 15, 17, 1500])
def test_int8_sums_do_not_overflow_and_keep_each_operands_scale(depth, cpu, tmp_path):
    source = f"""axis t: T
        input x[t]: [{depth}], z[t]: [3]
        param W: [18, {depth}], V: [18, 3]
        output y = W @ x[t] + V @ z[t]"""
    weights = {"W": np.full((18, depth), 1e-3, np.float32), "V": round_int8(noise(18, 3))}
    inputs = {"x": np.full((4, 2, depth), 1e3 / depth, np.float32), "z": noise(4, 2, 3) / 100}
    inputs["x"][1], inputs["x"][2, 1, -1] = 0, np.nan
    options = {"weights": write_weights(tmp_path, weights), "precision": "int8", "cpu": cpu}
    model = rnnc.compile(write_model(tmp_path, source), **options)
    expected = inputs["x"] @ weights["W"].T + inputs["z"] @ weights["V"].T
    assert_close(model.run(inputs), {"y": expected})

"""Huge arguments, NaN and denormals."""

import sys

import numpy as np
import pytest
import torch

from support.compare import assert_computes
from support.networks import GATES, Layer, Network

WIDTH = 67  # whole vectors and a remainder


def elementwise(activation, recurrence=0.0):
    """h[t] = activation(x[t] + recurrence * h[t-1]) in every channel, for x of width 1."""
    weights = {
        "W": np.ones((1, WIDTH, 1), np.float32),
        "R": recurrence * np.eye(WIDTH, dtype=np.float32)[None],
    }
    layer = Layer("RNN", WIDTH, activations=(activation,), bias=False, h0="input")
    return Network([layer], input_size=1, fixed_weights=weights)


def flushes_denormals():
    smallest_normal = sys.float_info.min
    return smallest_normal / 2 * 2 != smallest_normal


@pytest.mark.parametrize(
    "activation", ["Sigmoid", "Tanh", "Softplus", "Softsign", "Elu", "Relu", "HardSigmoid"]
)
def test_activation_is_right_everywhere_and_keeps_nan(activation, build):
    magnitudes = np.array([*np.linspace(0, 20, 161), 1e-30, 44, 87, 89, 90, 104, 1e4, 1e20, 1e37])
    x = np.array([*magnitudes, *-magnitudes, np.nan], np.float32)
    network = elementwise(activation)
    inputs = network.inputs(1, len(x)) | {"x": x.reshape(1, -1, 1)}
    assert_computes(build(network), network, inputs)


@pytest.mark.parametrize("op", GATES)
def test_saturated_gates_stay_finite_and_nan_stays_in_its_row(op, build):
    network = Network([Layer(op, WIDTH)], input_size=1)
    model, inputs = build(network), network.inputs(6, 5)
    inputs["x"][2, :, 0] = [1e20, -1e20, np.nan, 300, -300]
    assert_computes(model, network, inputs)
    expected = np.zeros((6, 1, 5, WIDTH), bool)
    expected[2:, :, 2] = True
    np.testing.assert_array_equal(np.isnan(model.run(inputs)["y"]), expected)


@pytest.mark.parametrize(
    ("schedule", "threads", "gemm"),
    [("sequential", 1, "native"), ("hidden", 2, "native"), ("slices", 2, "onednn")],
)
def test_decaying_state_drops_to_zero_without_denormals(schedule, threads, gemm, build):
    steps, batch = 160, 16
    model = build(elementwise("Relu", 0.5), schedule=schedule, threads=threads, gemm=gemm)
    x, h0 = np.zeros((steps, batch, 1), np.float32), np.ones((1, batch, WIDTH), np.float32)
    y = model.run({"x": x, "h0": h0})["y"]
    halves = 0.5 ** np.arange(1, steps + 1)
    halves[halves < np.finfo(np.float32).smallest_normal] = 0
    np.testing.assert_array_equal(y, np.broadcast_to(halves[:, None, None, None], y.shape))


@pytest.mark.parametrize("threads", [1, 2])
def test_the_callers_floating_point_mode_is_restored(threads, build):
    network = elementwise("Tanh")
    model, inputs = build(network, schedule="hidden", threads=threads), network.inputs()
    try:
        for flush in (False, True):
            assert torch.set_flush_denormal(flush)
            model.run(inputs)
            assert flushes_denormals() == flush
    finally:
        torch.set_flush_denormal(False)

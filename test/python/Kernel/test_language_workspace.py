"""A stack that gives only final states needs no storage for whole sequences."""

import ctypes

import numpy as np
import pytest

from language import cells
from language.harness import assert_computes, compile_model, write_model

# The stack soon forgets its past, so `peak` carries a trace of earlier steps to the end.
MODEL = """\
size I = 4, H = 20, L = 3
axis t: T
input x[t]: [I]
cell elman(x: [D], h: [H]) {
  param W: [H, D], U: [H, H], b: [H]
  return tanh(W @ x + U @ h + b)
}
h[0, t] = x[t]
for l in 1..L: h[l, t] = elman[l](h[l-1, t], h[l, t-1])
peak[t] = max(peak[t-1], abs(h[L, t]))
output hn = last(h[L])
output highest = last(peak)
"""


@pytest.fixture(scope="module")
def long_run():
    """The weights, inputs and expected outputs of 100,000 steps."""
    weights = cells.Weights()
    x = np.random.default_rng(0).standard_normal((100_000, 1, 4), np.float32)
    h = x[:, 0].astype(np.float64)
    for layer in (1, 2, 3):
        cell, state = cells.elman(weights, f"elman.{layer}.", h.shape[1], 20)
        h, _ = cells.scan(cell, h, state)
    return weights.tensors, {"x": x}, {"hn": h[-1:], "highest": abs(h).max(axis=0, keepdims=True)}


@pytest.fixture(scope="module", params=["auto", "sequential", "wavefront", "hidden"])
def library(request, long_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    return compile_model(write_model(directory, MODEL), long_run[0], directory, request.param)


def test_workspace_does_not_grow_with_the_steps(library):
    workspace_bytes = ctypes.CDLL(str(library)).model_workspace_bytes
    workspace_bytes.argtypes = [ctypes.c_int64, ctypes.c_int64]
    workspace_bytes.restype = ctypes.c_int64
    assert 0 <= workspace_bytes(1_000_000, 1) <= workspace_bytes(1000, 1)


def test_long_run_matches_numpy(library, long_run):
    _, inputs, expected = long_run
    assert_computes(library, inputs, expected)

"""Small cells, whose products are inline, at each kind of last panel."""

import platform

import pytest

from language.harness import write_model
from support.cli import run_rnnc

MODEL = """\
size H = {hidden}
axis t: T
lengths n
input x[t]: [2], start: [H]
cell lstm(x: [D], h: [H], c: [H]) {{
  param W: [4*H, D], U: [4*H, H], b: [4*H]
  i, f, g, o = split(W @ x + U @ h + b, 4)
  c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
  return sigmoid(o) * tanh(c'), c'
}}
param R: [H, H], V: [1, H]
h[t], c[t] = lstm(x[t], h[t-1], c[t-1])
init h = start
b[t] = tanh(h[t] + R @ b[t+1])
output y = V @ b[t]
output end = last(c)
output back = first(b)
"""
CPUS = ["native", *(["x86-64-v2", "x86-64-v3"] * (platform.machine() == "x86_64"))]
SCHEDULES = ("auto", "hidden", "wavefront", "slices")


@pytest.mark.parametrize(("turn", "hidden"), list(enumerate([1, 2, 5, 16, 17, 19, 29, 33, 40, 44])))
def test_results_and_gradients(turn, hidden, tmp_path):
    model = write_model(tmp_path, MODEL.format(hidden=hidden))
    flags = ("--cpu", CPUS[turn % len(CPUS)], "--schedule", SCHEDULES[turn % 4], "--threads=2")
    report = run_rnnc("check", model, *flags, "--size", "T=29", *["--train"] * (turn % 2)).stdout
    assert report.count(": ok") >= 3

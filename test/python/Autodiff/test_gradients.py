"""Compiled gradients match finite differences on the interpreter, and do not depend on the team."""

import itertools

import numpy as np
import pytest
from safetensors.numpy import load_file

import rnnc
from language.harness import EXAMPLES, QUICK_EXAMPLES, write_model
from support.cli import run_process, run_rnnc
from support.exports import noise

SCHEDULES = ["sequential", "hidden", "slices", "wavefront", "bidirectional", "tasks"]
MODELS = [f"{name}.rnn" for name in QUICK_EXAMPLES]

# What the examples leave out: every function, far offsets and their inits, and shared tensors.
ODDITIES = """\
axis t: T
input x[t]: [6]
input start: [6]
input context: [6]
input unread: [2]
lengths len
param W: [6, 6], V: [3, 12], b: [6], gain: [1], idle: [4]
init a = start
init z = b
init x = start
a[t] = tanh(W @ a[t-3] + W @ (a[t-1] * x[t+2]) + context) * gain + relu(x[t] - b)
z[t] = softplus(W @ z[t+2]) / (1 + abs(a[t])) - log(2 + min(a[t], z[t+1]) * 0.1) * max(a[t])
output y = V @ concat(z[t], slice(a[t], 1, 5), sqrt(exp(slice(z[t], 0, 2)))) + min(z[t])
output again = x[t]
output end = last(a)
output begin = first(z)
"""
GRID = """\
axis i: Y, j: X
input x[i, j]: [4]
input edge: [4]
lengths heights, widths
param U: [4, 4]
init h = edge
h[i, j] = tanh(x[i, j] + U @ h[i-1, j] + 0.5 * h[i, j+1])
output corner = last(h)
"""


def check_gradients(model, *flags):
    report = run_rnnc("check", model, "--train", *flags).stdout
    assert "grad/" in report
    return report


@pytest.mark.parametrize(("example", "schedule"), list(zip(MODELS, itertools.cycle(SCHEDULES))))
def test_example(example, schedule):
    sizes = ["Y=3", "X=4"] if "2d" in example else ["T=9"]
    flags = [f"--size={size}" for size in sizes]
    check_gradients(EXAMPLES / example, "--threads=2", f"--schedule={schedule}", *flags)


@pytest.mark.parametrize("flags", ["--threads 1", "--threads 3 --schedule hidden --gemm onednn"])
@pytest.mark.parametrize("source", [ODDITIES, GRID], ids=["oddities", "grid"])
def test_unusual_wiring(source, flags, tmp_path):
    check_gradients(write_model(tmp_path, source), "--size=N=40", *flags.split())


def test_frozen_tensors_get_no_gradient(tmp_path):
    flags = ["--freeze=x", "--freeze=W", "--freeze=start", "--threads=1"]
    report = check_gradients(write_model(tmp_path, ODDITIES), *flags)
    assert "grad/V" in report
    assert not any(f"grad/{name}:" in report for name in ("x", "W", "start"))
    assert (
        "ghost"
        in run_rnnc("check", EXAMPLES / "gru.rnn", "--train", "--freeze=ghost", expect=1).stderr
    )


def test_every_team_gives_the_same_bits(tmp_path):
    model, weights = EXAMPLES / "lstm.rnn", tmp_path / "weights.safetensors"
    run_rnnc("compile", model, "--seed=1", "--emit=weights", "-o", weights)
    inputs = load_file(weights) | {"x": noise(70, 5, 256)}
    library = rnnc.compile(model, tmp_path / "liblstm.so", train=True, threads=3).path

    def gradients(threads):
        loaded = rnnc.load(library, threads)
        outputs = loaded.run(inputs)
        return loaded.backward(inputs | {"grad/y": outputs.pop("y")} | outputs)

    first = gradients(1)
    for other in map(gradients, (2, 3, 3)):
        for name, array in first.items():
            np.testing.assert_array_equal(other[name], array, err_msg=name)


def test_header_declares_both_entry_points(tmp_path):
    run_rnnc("compile", EXAMPLES / "elman.rnn", "--train", "-o", tmp_path / "libnet.so")
    (tmp_path / "main.c").write_text("""#include "net.h"
        int main(void) {
          net_forward_context *forward;
          net_backward_context *backward;
          return net_forward_create(&forward, 0, 5, 2) || net_backward_create(&backward, 0, 5, 2);
        }""")
    flags = ("-Wall", "-Werror", "-Wl,-rpath,$ORIGIN")
    run_process("clang-22", *flags, "main.c", "libnet.so", "-o", "main", cwd=tmp_path)
    run_process(tmp_path / "main")

"""Builds for other CPUs give the same results, under emulation."""

import platform
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

import rnnc
from support.cli import run_process, run_rnnc
from support.compare import OnnxRuntime, assert_close
from support.exports import export, noise

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from x86-64")

STEPS, BATCH, CHANNELS, CLASSES = 23, 7, 5, 3
ARM = "aarch64-linux-gnu"
FILTER = f"""
#include "net.h"
#include <stdio.h>

int main(void) {{
  static float x[{BATCH * CHANNELS * STEPS}], y[{BATCH * STEPS * CLASSES}];
  net_context *context;
  rnnc_status status = net_create(&context, 0, {BATCH}, {STEPS});
  if (status == RNNC_OK && fread(x, sizeof x, 1, stdin) == 1)
    status = net_run(context, {BATCH}, {STEPS}, x, y);
  if (status != RNNC_OK)
    return fputs(net_message(context, status), stderr), status;
  return fwrite(y, sizeof y, 1, stdout) != 1;
}}
"""


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(CHANNELS, 21, 3, padding=1)
        self.lstm = nn.LSTM(21, 37, 2, batch_first=True, bidirectional=True)
        self.dense = nn.Linear(74, CLASSES)

    def forward(self, x):
        features = self.conv(x).tanh().tan().floor().transpose(1, 2) + x[:, :1].transpose(1, 2)
        return self.dense(self.lstm(features)[0]).log_softmax(2)


class Transposed(nn.Module):
    def forward(self, x):
        return x.transpose(1, 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("targets") / "net.onnx"
    return export(Tagger(), noise(2, CHANNELS, 9), path, {0: "N", 2: "T"})


def build_filter(model, folder, flags, form="lib", triple="x86_64-linux-gnu"):
    product = folder / {"lib": "libnet.so", "obj": "net.o"}[form]
    run_rnnc("compile", model, "--threads", 1, *flags.split(), "--emit", form, "-o", product)
    (folder / "main.c").write_text(FILTER)
    options = (f"--target={triple}", "-fuse-ld=lld", "-Wl,-rpath,$ORIGIN", "-lm")
    run_process("clang-22", "main.c", product.name, *options, "-o", "main", cwd=folder)
    return folder / "main"


def assert_filter_matches(model, *command):
    x = noise(BATCH, CHANNELS, STEPS)
    [(name, expected)] = OnnxRuntime(model).run({"x": x}).items()
    data = subprocess.run(command, input=x.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    assert_close({name: np.frombuffer(data, np.float32).reshape(expected.shape)}, {name: expected})


@pytest.mark.parametrize(
    ("flags", "cpu"), [("", "cortex-a53"), ("--cpu neoverse-n1", "neoverse-n1")]
)
def test_aarch64(flags, cpu, model, tmp_path):
    program = build_filter(model, tmp_path, f"--target {ARM} {flags}", triple=ARM)
    assert_filter_matches(model, "qemu-aarch64", "-L", f"/usr/{ARM}", "-cpu", cpu, program)


@pytest.mark.parametrize(("level", "cpu"), [("x86-64-v2", "Nehalem"), ("x86-64-v3", "max")])
def test_x86_levels(level, cpu, model, tmp_path):
    program = build_filter(model, tmp_path, f"--cpu {level}")
    assert_filter_matches(model, "qemu-x86_64", "-cpu", cpu, program)


@pytest.mark.parametrize(("cpu", "rounds_operands"), [("neoverse-v2", True), ("cortex-a76", False)])
def test_aarch64_bf16(cpu, rounds_operands, tmp_path):
    dense = nn.Linear(CHANNELS, CLASSES, bias=False)
    net = nn.Sequential(Transposed(), dense)
    path = export(net, noise(2, CHANNELS, 9), tmp_path / "net.onnx", {0: "N", 2: "T"})
    flags = f"--target {ARM} --cpu {cpu} --precision bf16"
    program = build_filter(path, tmp_path, flags, triple=ARM)
    x = torch.from_numpy(noise(BATCH, CHANNELS, STEPS))
    command = ("qemu-aarch64", "-L", f"/usr/{ARM}", "-cpu", "max", program)
    data = subprocess.run(command, input=x.numpy().tobytes(), capture_output=True, check=True)
    operands = x.bfloat16().float() if rounds_operands else x
    expected = operands.mT @ dense.weight.detach().bfloat16().float().T
    assert_close({"y": np.frombuffer(data.stdout, np.float32)}, {"y": expected.numpy().ravel()})


def test_object_links_statically(model, tmp_path):
    assert_filter_matches(model, build_filter(model, tmp_path, "", form="obj"))


@pytest.mark.parametrize(
    ("triple", "cpu", "emulator"),
    [
        ("x86_64-linux-gnu", "x86-64-v4", "qemu-x86_64 -cpu Nehalem"),
        (ARM, "neoverse-v2", f"qemu-aarch64 -L /usr/{ARM} -cpu cortex-a53"),
    ],
)
def test_older_cpu_fails_at_create(triple, cpu, emulator, model, tmp_path):
    program = build_filter(model, tmp_path, f"--target {triple} --cpu {cpu}", triple=triple)
    unsupported_cpu = 5
    assert cpu in run_process(*emulator.split(), program, expect=unsupported_cpu).stderr


@pytest.mark.parametrize("flags", ["--target riscv64-linux-gnu", "--cpu z80", "--cpu i386"])
def test_unknown_target_is_refused(flags, model, tmp_path):
    result = run_rnnc("compile", model, *flags.split(), "-o", tmp_path / "libnet.so", expect=1)
    assert flags.split()[1] in result.stderr


@pytest.mark.parametrize("cpu", ["ampere1b", "c1-ultra"])
def test_aarch64_uses_only_what_create_checks(cpu, model, tmp_path):
    # These have newer instructions than the emulator, which has all that create checks.
    program = build_filter(model, tmp_path, f"--target {ARM} --cpu {cpu}", triple=ARM)
    assert_filter_matches(model, "qemu-aarch64", "-L", f"/usr/{ARM}", "-cpu", "max", program)


def test_one_library_picks_among_its_cpus(model, tmp_path):
    program = build_filter(model, tmp_path, "--cpu nehalem,native,haswell")
    assert_filter_matches(model, program)
    for cpu in ("Nehalem", "Haswell"):
        assert_filter_matches(model, "qemu-x86_64", "-cpu", cpu, program)
    assert "'nehalem'" in run_process("qemu-x86_64", "-cpu", "core2duo", program, expect=5).stderr


def test_the_best_cpu_is_picked(model, tmp_path):
    """Fused multiply-adds round differently, so the bits show which code ran."""
    outputs = {}
    for cpus in ("nehalem", "haswell", "nehalem,haswell"):
        command = ("qemu-x86_64", "-cpu", "Haswell", build_filter(model, tmp_path, f"--cpu {cpus}"))
        x = noise(BATCH, CHANNELS, STEPS).tobytes()
        outputs[cpus] = subprocess.run(command, input=x, capture_output=True, check=True).stdout
    assert outputs["nehalem,haswell"] == outputs["haswell"] != outputs["nehalem"]


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_cpus_share_the_weights(precision, tmp_path):
    (tmp_path / "net.rnn").write_text(
        "axis t: T\ninput x[t]: int\n"
        "param E: [2048, 512], W: [2048, 512], U: [7, 7], V: [7, 2048]\n"
        "h[t] = tanh(V @ relu(W @ lookup(E, x[t])) + U @ h[t-1])\noutput y = h[t]\n"
    )
    one, three = (
        rnnc.compile(tmp_path / "net.rnn", seed=0, threads=1, precision=precision, cpu=cpus)
        for cpus in ("native", ["x86-64-v2", "x86-64-v3", "native"])
    )
    assert three.path.stat().st_size < 1.1 * one.path.stat().st_size
    inputs = {"x": np.arange(12, dtype=np.int32).reshape(4, 3)}
    np.testing.assert_equal(three.run(inputs), one.run(inputs))


def test_weights_that_differ_between_cpus(model, tmp_path):
    """Only the last has a dot product of bf16 pairs, which needs another layout."""
    outputs = []
    for cpus in ("haswell", "haswell,cooperlake"):
        program = build_filter(model, tmp_path, f"--precision bf16 --cpu {cpus}")
        command, x = ("qemu-x86_64", "-cpu", "Haswell", program), noise(BATCH, CHANNELS, STEPS)
        outputs.append(subprocess.run(command, input=x.tobytes(), capture_output=True, check=True))
    assert outputs[0].stdout == outputs[1].stdout

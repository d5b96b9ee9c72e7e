"""Weights that are set after `create`."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import rnnc
from support.cli import ROOT, run_process, run_rnnc
from support.compiling import input_flags
from support.exports import export, noise

AMPLIFIER = ROOT / "examples/amplifier/amplifier.rnn"
# Counts the page faults of calls of every length, the first call among them.
HOST = r"""
#include "amplifier.h"
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static long faults(void) {
  volatile char stack[1 << 16];
  for (int i = 0; i < 1 << 16; i += 512)
    stack[i] = 0;
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

int main(void) {
  static float x[4096], y[4096], w[6400];
  amplifier_weights weights = {{w}, {w}, {w}, {w}, {w}, {w}, {w}, {w}};
  const rnnc_model *model = amplifier_descriptor();
  for (int i = 0; i < model->num_weights; ++i)
    ((amplifier_floats *)&weights)[i].count =
        model->weights[i].shape[0] * (model->weights[i].rank > 1 ? model->weights[i].shape[1] : 1);
  amplifier_context *context;
  amplifier_state state, *states[] = {&state};
  amplifier_start_state(&state);
  if (amplifier_create(&context, 1, 4096, 1) || amplifier_set_weights(context, &weights))
    return 1;
  weights.w_U.count = 7;
  rnnc_status refused = amplifier_set_weights(context, &weights);
  printf("%d %s\n", refused, amplifier_message(context, refused));
  memset(x, 1, sizeof x);
  memset(y, 1, sizeof y);
  faults();
  long before = faults();
  for (int steps = 1; steps <= 4096; steps *= 2)
    if (amplifier_run(context, steps, 1, x, y) ||
        amplifier_run_streams(context, steps, 1, x, y, states))
      return 2;
  printf("%ld faults\n", faults() - before);
}
"""


def weights_of(path, folder, *flags):
    run_rnnc("compile", path, *flags, "--emit", "weights", "-o", folder / "weights.safetensors")
    return load_file(folder / "weights.safetensors")


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=1e-6, err_msg=name)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "libamplifier.so"
    return rnnc.compile(AMPLIFIER, path, stream=True, runtime_weights=True, threads=1).path


@pytest.mark.parametrize(
    ("name", "options"), [("lstm", {"threads": 2}), ("sru", {"gemm": "onednn"}), ("mamba", {})]
)
def test_they_give_what_built_in_ones_give(name, options, tmp_path):
    path = ROOT / f"examples/models/{name}.rnn"
    run_rnnc("compile", path, "--seed", 3, "--emit", "rnn", "-o", tmp_path / "model.mlir")
    width = int((tmp_path / "model.mlir").read_text().split("tensor<?x?x")[1].split("x")[0])
    model = rnnc.compile(path, runtime_weights=True, **options)
    model.set_weights(weights_of(path, tmp_path, "--seed", 3))
    inputs = {"x": noise(11, 9, width)}
    if name == "sru":
        inputs["len"] = np.arange(3, 12, dtype=np.int32)
    assert_same(model.run(inputs), rnnc.compile(path, seed=3, **options).run(inputs))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv1d(3, 20, 3), nn.Linear(66, 4)
        self.lstm = nn.LSTM(20, 33, bidirectional=True, batch_first=True)

    def forward(self, x):
        return self.head(self.lstm(self.conv(x).relu().transpose(1, 2))[0])


def test_an_onnx_model_packs_nothing_in_a_call(tmp_path):
    torch.manual_seed(0)
    inputs = {"x": noise(2, 3, 12)}
    path = export(Tagger(), inputs["x"], tmp_path / "net.onnx", {0: "N", 2: "T"})
    model = rnnc.compile(path, runtime_weights=True)
    model.set_weights(weights_of(path, tmp_path))
    assert_same(model.run(inputs), rnnc.compile(path).run(inputs))
    loops = run_rnnc("compile", path, "--runtime-weights", "--emit", "loops", "-o", "-").stdout
    assert "call @rnnc_pack" not in loops
    assert "@rnnc_packings" in loops


def test_each_context_has_its_own_and_a_stream_goes_on(library, tmp_path):
    first, second = rnnc.load(library), rnnc.load(library)
    x = noise(40, 1, 1)
    for seed, model in enumerate((first, second)):
        model.set_weights(weights_of(AMPLIFIER, tmp_path, "--seed", seed))
    for seed, model in enumerate((first, second)):
        start = model.run({"x": x[:15]})["y"]
        model.set_weights(weights_of(AMPLIFIER, tmp_path, "--seed", seed))
        actual = np.concatenate([start, model.run({"x": x[15:]})["y"]])
        assert_same({"y": actual}, rnnc.compile(AMPLIFIER, seed=seed).run({"x": x}))


def test_a_refusal_leaves_the_old_ones(library, tmp_path):
    model, inputs = rnnc.load(library), {"x": noise(9, 1, 1)}
    with pytest.raises(rnnc.Error, match="call set_weights first"):
        model.run(inputs)
    model.set_weights(weights_of(AMPLIFIER, tmp_path, "--seed", 0))
    expected = model.run(inputs)
    other = weights_of(AMPLIFIER, tmp_path, "--seed", 1)
    assert model.weights == {name: array.shape for name, array in other.items()}
    for weights, message in [
        (other | {"U": other["U"].T}, r"'U': has the shape \[40, 160\], the model expects \[160"),
        (other | {"U": other["U"].astype(int)}, "weight 'U': has type int64"),
        (other | {"b": np.full(160, np.nan)}, "weight 'b': element 0 is NaN"),
        (other | {"V": other["U"]}, "no weight 'V'; it has '"),
        ({name: other[name] for name in other if name != "dry"}, "weight 'dry' is missing"),
    ]:
        with pytest.raises(rnnc.Error, match=message):
            model.set_weights(weights)
        model.reset()
        np.testing.assert_equal(model.run(inputs), expected)
    with pytest.raises(rnnc.Error, match="built in"):
        rnnc.compile(AMPLIFIER, seed=0).set_weights(other)


def test_the_command_line_passes_them(library, tmp_path):
    inputs, model = {"x": noise(9, 1, 1)}, rnnc.load(library)
    model.set_weights(weights_of(AMPLIFIER, tmp_path, "--seed", 0))
    command = ("run", library, *input_flags(inputs, tmp_path), "-o", tmp_path / "out")
    assert "pass --weights" in run_rnnc(*command, expect=1).stderr
    run_rnnc(*command, "--weights", tmp_path / "weights.safetensors")
    np.testing.assert_equal(np.load(tmp_path / "out/y.npy"), model.run(inputs)["y"])
    assert "median" in run_rnnc("bench", library).stdout


@pytest.mark.parametrize("form", ["lib", "obj"])
def test_a_call_from_c_takes_no_page_fault(form, tmp_path):
    product = tmp_path / {"lib": "libamplifier.so", "obj": "amplifier.o"}[form]
    flags = ("--stream", "--runtime-weights", "--threads", 1, "--emit", form)
    run_rnnc("compile", AMPLIFIER, *flags, "-o", product)
    (tmp_path / "host.c").write_text(HOST)
    run_process("clang-22", "host.c", product, "-lm", "-Wl,-rpath,.,-z,now", cwd=tmp_path)
    printed = run_process("./a.out", cwd=tmp_path).stdout
    assert printed == "1 weight 'U': has 7 elements, the model expects 6400\n0 faults\n"

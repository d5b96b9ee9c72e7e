"""With --stream, chunks of any length give the whole sequence's result."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rnnc
from language.harness import EXAMPLES, write_model
from support.cli import run_rnnc
from support.compare import OnnxRuntime, assert_close
from support.exports import export, noise

CUTS = [0, 1, 1, 4, 6, 23, 24, 40]
STEPS, BATCH = CUTS[-1], 3


class Network(nn.Module):
    """Applies `forward(self, x)` to x of [N, 5, T]."""

    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.apply_layers = forward
        self.conv = nn.Conv1d(5, 6, 3, dilation=2)
        self.padded = nn.Conv1d(5, 6, 3, padding=2)
        self.dilated = nn.Conv1d(5, 6, 3, dilation=17)
        self.depthwise = nn.Conv1d(6, 6, 4, groups=6)
        self.strided = nn.Conv1d(5, 6, 2, stride=2)
        self.gru = nn.GRU(6, 7, 2, batch_first=True)
        self.both_ways = nn.GRU(5, 7, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(7)
        self.dense = nn.Linear(7, 2)

    def forward(self, x):
        return self.apply_layers(self, x)

    def causal(self, x):
        return self.conv(functional.pad(x, (4, 0), value=0.5))

    def recur(self, x):
        return self.gru(x.transpose(1, 2))[0]


CAUSAL = {
    "convolution": Network.causal,
    "chomped": lambda m, x: m.padded(x)[:, :, :-2].relu(),
    "depthwise": lambda m, x: m.depthwise(functional.pad(m.causal(x).tanh(), (3, 0))),
    "zeros_in_front": lambda m, x: m.conv(torch.cat([x.new_zeros(x.shape[0], 5, 4), x], 2)),
    "sorted_channels": lambda m, x: m.causal(x.topk(5, 1)[0]),
    "picked_channels": lambda m, x: m.causal(x[:, [3, 0, 0, 4, 1]]),
    "scattered_channels": lambda m, x: m.causal(x.scatter(1, x.argmax(1, True), -x[:, :1])),
    "dilated": lambda m, x: m.dilated(functional.pad(x, (34, 0), value=0.5)),
    "dilated_within": lambda m, x: m.dilated(functional.pad(m.causal(x)[:, :5].tanh(), (34, 0))),
    "delayed": lambda m, x: m.causal(functional.pad(x, (19, 0))[:, :, :-19]),
    "first_rows": lambda m, x: m.causal(x[:100]),
    "everything": lambda m, x: m.dense(m.norm(m.recur(m.causal(x)))).softmax(2).transpose(1, 2),
}
NOT_CAUSAL = {
    "centred": lambda m, x: m.recur(m.padded(x)[:, :, 1:-1]),
    "unpadded": lambda m, x: m.recur(m.conv(x)),
    "strided": lambda m, x: m.recur(m.strided(x)),
    "bidirectional": lambda m, x: m.both_ways(x.transpose(1, 2))[0],
    "mean_over_time": lambda m, x: m.recur(m.causal(x - x.mean(2, keepdim=True))),
    "reversed": lambda m, x: m.recur(m.causal(x.flip(2))),
    "positions": lambda m, x: m.recur(m.causal(x + torch.arange(x.shape[2]))),
    "length": lambda m, x: m.recur(m.causal(x)) / x.shape[2],
    "last_step_everywhere": lambda m, x: m.recur(m.causal(x * x[:, :, -1:])),
    "sorted_steps": lambda m, x: m.causal(x.sort(2)[0]),
    "scattered_steps": lambda m, x: m.causal(x.scatter(2, (x > 0).long(), x)),
    "sliced_before_padding": lambda m, x: m.causal(functional.pad(x[:, :, :-1], (1, 0))),
    "first_step": lambda m, x: m.recur(m.causal(x))[:, 0],
}


def export_network(forward, folder):
    return export(Network(forward), noise(2, 5, 12), folder / "net.onnx", {0: "N", 2: "T"})


@pytest.mark.parametrize("name", CAUSAL)
def test_causal_onnx_model(name, tmp_path):
    path, x = export_network(CAUSAL[name], tmp_path), noise(BATCH, 5, STEPS)
    [(output, whole)] = OnnxRuntime(path).run({"x": x}).items()
    model = rnnc.compile(path, stream=True)
    for _ in range(2):
        chunks = [model.run({"x": x[:, :, a:b]})[output] for a, b in itertools.pairwise(CUTS)]
        assert_close({output: np.concatenate(chunks, 2)}, {output: whole})
        model.reset()


@pytest.mark.parametrize("cuts", [range(0, 121, 3), [0, 20, 20, 75, 76, 120]])
def test_far_taps_come_from_a_ring(cuts, tmp_path):
    path, x = export_network(CAUSAL["dilated_within"], tmp_path), noise(BATCH, 5, 120)
    assert "rnn.in_place" in run_rnnc("compile", path, "--stream", "--emit=rnn", "-o", "-").stdout
    [(output, whole)] = OnnxRuntime(path).run({"x": x}).items()
    model = rnnc.compile(path, stream=True)
    chunks = [model.run({"x": x[:, :, a:b]})[output] for a, b in itertools.pairwise(cuts)]
    assert_close({output: np.concatenate(chunks, 2)}, {output: whole})


LOOKS_UP = """\
axis t: T
input k[t]: int
param E: [9, 4]
h[t] = lookup(E, k[t]) + 0.5 * h[t-6]
output y = h[t]
"""


def test_failed_call_leaves_a_long_history_whole(tmp_path):
    path = write_model(tmp_path, LOOKS_UP)
    k = np.random.default_rng(0).integers(0, 9, (STEPS, BATCH), np.int32)
    model, chunks = rnnc.compile(path, seed=0, stream=True), []
    for a, b in itertools.pairwise(CUTS):
        with pytest.raises(rnnc.Error, match="index"):
            model.run({"k": k[:11] + 1})
        chunks.append(model.run({"k": k[a:b]})["y"])
    assert_close({"y": np.concatenate(chunks)}, rnnc.compile(path, seed=0).run({"k": k}))


def test_last_step_follows_the_stream(tmp_path):
    path = export_network(lambda m, x: m.dense(m.recur(m.causal(x))[:, -1]), tmp_path)
    model, x = rnnc.compile(path, stream=True), noise(BATCH, 5, STEPS)
    for a, b in itertools.pairwise(sorted(set(CUTS))):
        assert_close(model.run({"x": x[:, :, a:b]}), OnnxRuntime(path).run({"x": x[:, :, :b]}))


@pytest.mark.parametrize("name", NOT_CAUSAL)
def test_model_that_is_not_causal_is_refused(name, tmp_path):
    with pytest.raises(rnnc.Error, match=r"node '.*' \(\w+\): output .* cannot be streamed"):
        rnnc.compile(export_network(NOT_CAUSAL[name], tmp_path), stream=True)


def test_fixed_number_of_steps_is_refused(tmp_path):
    path = export_network(CAUSAL["everything"], tmp_path)
    with pytest.raises(rnnc.Error, match="--state"):
        rnnc.compile(path, stream=True, shapes={"x": (1, 5, 8)})


def test_published_decoder(published_model):
    path = published_model("g2p_id/decoder_model.onnx")
    oracle, model = OnnxRuntime(path), rnnc.compile(path, stream=True)
    inputs = oracle.random_inputs((BATCH, STEPS, 32), (BATCH, 256), (BATCH, 256))
    x = inputs["input_2"]
    chunks = [model.run(inputs | {"input_2": x[:, a:b]}) for a, b in itertools.pairwise(CUTS)]
    dense = np.concatenate([chunk["dense"] for chunk in chunks], 1)
    assert_close(chunks[-1] | {"dense": dense}, oracle.run(inputs))


RAGGED = """\
axis t: T
input x[t]: [5]
input start: [7]
lengths len
param W: [7, 5], U: [7, 7]
h[t] = tanh(W @ (x[t] + x[t-2]) + U @ h[t-1] + h[t-5])
init h = start
init x = 0.25
output y = h[t]
output end = last(h)
"""


def test_rows_advance_by_their_own_lengths(tmp_path):
    path = write_model(tmp_path, RAGGED)
    x, start = noise(STEPS, BATCH, 5), noise(BATCH, 7, seed=1)
    whole, model = rnnc.compile(path, seed=1), rnnc.compile(path, seed=1, stream=True)
    done = np.zeros(BATCH, np.int32)
    for lengths in np.array([[0, 3, 1], [2, 0, 1], [7, 7, 0], [0, 0, 0], [1, 6, 7]], np.int32):
        chunk = np.stack([x[first : first + 7, row] for row, first in enumerate(done)], 1)
        got = model.run({"x": chunk, "start": start, "len": lengths})
        expected = whole.run({"x": x, "start": start, "len": done + lengths})
        rows = [expected["y"][first : first + 7, row] for row, first in enumerate(done)]
        assert_close(got, expected | {"y": np.stack(rows, 1)})
        done += lengths


def test_backward_read_is_refused_at_its_line():
    with pytest.raises(rnnc.Error, match=r"bilstm_mean\.rnn:\d+:\d+: error: .* later step"):
        rnnc.compile(EXAMPLES / "bilstm_mean.rnn", seed=1, stream=True)


@pytest.mark.parametrize(
    ("second", "refusal"),
    [
        ("g[u] = h[u] - last(h)", ":5:1: .* needs the end of the sequence"),
        ("g[u] = h[u] + g[u-1]\nstop when g[u] > 1", ":4:6: .* stops within a call"),
    ],
)
def test_later_stage_is_refused_at_its_line(second, refusal, tmp_path):
    first = "axis t: T\ninput x[t]: [1]\nh[t] = h[t-1] + x[t]\naxis u: T\n"
    with pytest.raises(rnnc.Error, match=refusal):
        rnnc.compile(write_model(tmp_path, f"{first}{second}\noutput y = g[u]\n"), stream=True)

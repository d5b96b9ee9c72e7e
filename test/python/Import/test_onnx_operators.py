"""Operators with constant weights, open sizes and views, which ONNX's node tests do not reach."""

import numpy as np
import pytest
import torch
from torch import nn

import rnnc
from support.cli import run_rnnc
from support.compare import OnnxRuntime, assert_close, run_onnxruntime
from support.exports import export, noise, parse
from support.graphs import save


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def assign(x):
    y = x.clone()
    y[:, 1:5:2] = x[:, :2] * 2
    return y


# Each takes [N, 6, T].
LAYERS = {
    "conv": lambda: nn.Conv1d(6, 19, 3, padding=1),
    "conv_strided": lambda: nn.Conv1d(6, 5, 4, stride=3, dilation=2, padding=5),
    "conv_grouped": lambda: nn.Conv1d(6, 9, 3, groups=3, padding=2, padding_mode="reflect"),
    "conv_depthwise": lambda: nn.Conv1d(6, 12, 5, groups=6, padding="same"),
    "conv_2d": lambda: nn.Sequential(
        nn.Unflatten(1, (2, 3)), nn.Conv2d(2, 7, (2, 3), (1, 2), 1), nn.BatchNorm2d(7), nn.PReLU(7)
    ),
    "transposed": lambda: nn.ConvTranspose1d(6, 4, 5, 2, 3, 1, groups=2),
    "transposed_2d": lambda: nn.Sequential(
        nn.Unflatten(1, (3, 2)), nn.ConvTranspose2d(3, 3, 3, (1, 2), 1, dilation=2, groups=3)
    ),
    "pools": lambda: nn.Sequential(nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(2, 1, 1)),
    "instance_norm": lambda: nn.Sequential(nn.Conv1d(6, 4, 1), nn.InstanceNorm1d(4, affine=True)),
    "shuffle": lambda: Lambda(lambda x: x.unflatten(1, (2, 3)).transpose(1, 2).flatten(1, 2).exp()),
    "flatten_open_axes": lambda: Lambda(lambda x: x.transpose(0, 2).reshape(-1, 3).tanh()),
    "attention": lambda: Lambda(lambda x: (x.transpose(1, 2) @ x).softmax(2) @ x.transpose(1, 2)),
    "einsum": lambda: Lambda(lambda x: torch.einsum("bct,bdt->bcd", x, x.flip(2))),
    "einsum_diagonal": lambda: Lambda(lambda x: torch.einsum("...ii->...i", x[:, :, :6])),
    "slices": lambda: Lambda(lambda x: torch.cat([x[:, :, 1::2], x[:, :, -3:], x[:, :, :-1]], 2)),
    "repeat": lambda: Lambda(lambda x: x.repeat(2, 1, 3)),
    "assign": lambda: Lambda(assign),
    "sort": lambda: Lambda(lambda x: x.gather(2, x.topk(3, 2)[1]) + x.argmax(2, keepdim=True)),
    "mask": lambda: Lambda(lambda x: x.masked_fill(torch.arange(x.shape[2]) % 3 == 1, -1)),
}


@pytest.mark.parametrize("is_open", [True, False], ids=["open", "fixed"])
@pytest.mark.parametrize("name", LAYERS)
def test_pytorch_layer(name, is_open, tmp_path):
    torch.manual_seed(0)
    open_axes = {0: "N", 2: "T"} if is_open else None
    path = export(LAYERS[name](), noise(2, 6, 11), tmp_path / "net.onnx", open_axes)
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for batch, steps in [(2, 11), (1, 8), (5, 37)] if is_open else [(2, 11)]:
        inputs = {"x": noise(batch, 6, steps)}
        assert_close(model.run(inputs), oracle.run(inputs))


@pytest.mark.parametrize("name", ["transposed", "assign", "sort", "pools"])
def test_interpreter_agrees(name, tmp_path):
    path = export(LAYERS[name](), noise(2, 6, 11), tmp_path / "net.onnx", {0: "N", 2: "T"})
    assert "ok" in run_rnnc("check", path).stdout


def test_outputs_that_start_from_one_tensor_stay_apart(build):
    model = parse("""(float[4, 3] x, float[1, 3] u) => (float[4, 3] a, float[4, 3] b, float[4, 3] e)
        <int64[1, 1] first = {0}, int64[1, 1] last = {3}> {
        e = Exp(x)
        a = ScatterND(e, first, u)
        b = ScatterND(e, last, u)
    }""")
    inputs = {"x": noise(4, 3), "u": noise(1, 3, seed=1)}
    assert_close(build(model).run(inputs), run_onnxruntime(model, inputs))
    model.graph.output.pop()
    assert_close(build(model).run(inputs), run_onnxruntime(model, inputs))


def test_casts(build):
    model = parse("""(float[N] x, int8[1] like) => (int8[N] a, bool[N] b, float[N] c, uint32[N] d) {
        a = CastLike(x, like)
        b = Cast<to = 9>(x)
        c = Cast<to = 1>(a)
        d = Cast<to = 12>(b)
    }""")
    inputs = {"x": np.array([-7.9, -0.5, 0, 0.5, 100], np.float32), "like": np.zeros(1, np.int8)}
    got, expected = build(model).run(inputs), run_onnxruntime(model, inputs)
    for name, array in expected.items():
        np.testing.assert_array_equal(got[name], array, strict=True)


@pytest.mark.parametrize("index", [4, -5, 2**40, -(2**63)])
def test_index_out_of_range_fails_the_call(index, build):
    graph = '(int64[N] i) => (float[N, 3] y) { ["look"] y = Gather(table, i) }'
    model = parse(graph, table=(4, 3))
    compiled = build(model)
    with pytest.raises(rnnc.Error, match=r"look.*outside"):
        compiled.run({"i": np.array([0, index])})
    inputs = {"i": np.array([3, -4])}
    assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))


def test_integer_division_by_zero_fails_the_call(build):
    model = build(parse("(int32[2] a, int32[2] b) => (int32[2] y) { y = Div(a, b) }"))
    lowest = np.array([-(2**31), 7], np.int32)
    assert model.run({"a": lowest, "b": np.array([-1, -2], np.int32)})["y"][1] == -3
    with pytest.raises(rnnc.Error, match="divided by zero"):
        model.run({"a": lowest, "b": np.array([1, 0], np.int32)})


def test_call_too_short_for_a_window_is_refused(tmp_path):
    path = export(nn.Conv1d(6, 2, 5), noise(1, 6, 9), tmp_path / "net.onnx", {2: "T"})
    with pytest.raises(rnnc.Error, match=r"Conv.*at least 4"):
        rnnc.compile(path).run({"x": noise(1, 6, 2)})


@pytest.mark.parametrize(
    ("graph", "advice"),
    [
        ("(float[6] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }", "--const s=VALUE"),
        ("(float[T, 1] x) => (float[?] y) { y = Squeeze(x) }", "--shape x=?x1"),
    ],
)
def test_size_that_depends_on_an_input_names_the_flag(graph, advice, tmp_path):
    path = save(parse(graph), tmp_path / "net.onnx")
    assert advice in run_rnnc("compile", path, "-o", tmp_path / "libnet.so", expect=1).stderr

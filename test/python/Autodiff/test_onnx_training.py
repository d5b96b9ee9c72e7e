"""ONNX models train, with their initializers as the parameters."""

import warnings

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch import nn

import rnnc
import rnnc.torch
from support.cli import run_rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse
from support.graphs import save


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(11, 6), nn.Linear(14, 5)
        self.lstm = nn.LSTM(6, 7, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.head(self.lstm(self.table(x))[0]).log_softmax(-1)


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(4, 8, 3, padding=1),
            nn.BatchNorm1d(8),
            nn.ELU(),
            nn.Conv1d(8, 8, 3, padding=1, groups=8),
            nn.MaxPool1d(2),
        )
        self.gru, self.norm, self.head = nn.GRU(8, 9), nn.LayerNorm(9), nn.Linear(18, 1)

    def forward(self, x):
        y, h = self.gru(self.front(x).permute(2, 0, 1))
        attended = ((y * h).sum(-1, keepdim=True).softmax(0) * y).sum(0)
        return self.head(torch.cat([self.norm(y[-1]), attended], -1)).sigmoid()


def tokens(*shape):
    return torch.randint(11, shape)


@pytest.mark.parametrize(
    ("kind", "draw", "axes"),
    [
        (Tagger, lambda: tokens(3, 9), {0: "N", 1: "T"}),
        (Listener, lambda: torch.randn(2, 4, 12), {0: "N", 2: "T"}),
        (Listener, lambda: torch.randn(2, 4, 12), {}),
    ],
)
def test_an_export_trains_as_its_module_does(kind, draw, axes, tmp_path):
    """PyTorch reorders an LSTM's weights on export, so the two are compared after a step."""
    torch.manual_seed(0)
    module, x, path = kind().eval(), draw(), tmp_path / "net.onnx"
    # The exporter would make one initializer of two equal tensors.
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (x,),
            path,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": axes},
            dynamo=False,
            do_constant_folding=kind is Tagger,
        )
    imported = rnnc.torch.from_source(path)
    before, weights = module(x).detach(), torch.randn_like(module(x))
    for model, call in ((module, lambda: module(x)), (imported, lambda: imported(x=x)["y"])):
        (call() * weights).sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    after = module(x).detach()
    assert (after - before).abs().max() > 0.005
    with torch.no_grad():
        torch.testing.assert_close(imported(x=x)["y"], after, rtol=1e-4, atol=1e-5)

    trained = tmp_path / "trained.safetensors"
    save_file({name: value.numpy() for name, value in imported.state_dict().items()}, trained)
    assert_close(rnnc.compile(path, weights=trained).run({"x": x.numpy()}), {"y": after.numpy()})


GRAPHS = {
    "views": """(float[T, 6] x) => (y, z) <float[3] w = {1, -2, 3}, int64[1] a = {-1},
        int64[1] b = {-99}, int64[1] first = {0}, int64[2] s = {-1, 3}, int64[4] p = {1, 0, 0, 2}> {
        back = Slice(x, a, b, first, a)  rows = Reshape(back, s)  scaled = Mul(rows, w)
        padded = Pad(scaled, p)  y = Concat<axis = 0>(padded, padded)  z = Transpose(scaled) }""",
    "ties and powers": """(float[T, 4] x) => (y, z) <float[1] w = {0.5}, float two = {2}> {
        twice = Concat<axis = 1>(x, x)  most = ReduceMax(twice)  y = Mul(most, w)
        square = Pow(x, two)  shifted = Add(square, w)  z = Pow(shifted, x) }""",
    "a scan": """(float[T, N, 2] x, float[N, 2] start) => (h, y)
        <float[2, 2] U = {0.5, -0.2, 1, 0}> {
        h, y = Scan<num_scan_inputs = 1,
                    body = step (float[N, 2] before, float[N, 2] now) => (after, out) {
            mixed = MatMul(before, U)  both = Add(mixed, now)
            after = Tanh(both)  out = Identity(after)
        }>(start, x) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_gradients_are_the_slopes(name, tmp_path):
    report = run_rnnc("check", save(parse(GRAPHS[name]), tmp_path / "net.onnx"), "--train").stdout
    assert report.count("grad/") >= 2


SCALED = """(float[N, 2] x) => (y) <float[2] w = {2, 3}, float[2] scales = {1, 2}, float c = {4}> {
    a = Mul(x, w)  b = Add(a, c)  y = Resize(b, , scales) }"""


def test_settings_and_scalars_are_no_parameters(tmp_path):
    path, weights = save(parse(SCALED), tmp_path / "net.onnx"), tmp_path / "w.safetensors"
    run_rnnc("compile", path, "--emit=weights", "-o", weights)
    assert {name: list(value) for name, value in load_file(weights).items()} == {"w": [2, 3]}
    inputs = {"x": noise(3, 2)}
    assert_close(
        rnnc.compile(path, weights=weights).run(inputs), run_onnxruntime(parse(SCALED), inputs)
    )


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"v": np.ones(2, np.float32)}, "has no tensor 'w'"),
        ({"w": np.ones(3, np.float32)}, "the model expects float32"),
        ({"w": np.ones(2, np.float32), "c": np.ones(1, np.float32)}, "'c', which is no parameter"),
    ],
)
def test_other_weights_are_refused(weights, cause, tmp_path):
    save_file(weights, tmp_path / "w.safetensors")
    with pytest.raises(rnnc.Error, match=cause):
        rnnc.compile(save(parse(SCALED), tmp_path / "net.onnx"), weights=tmp_path / "w.safetensors")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = CumSum(x, axis)", r"CumSum.*has no derivative"),
        ("y = ReduceProd(x)", r"ReduceProd.*has no derivative"),
        ("y = Sinh(x)", r"Sinh.*has no derivative"),
        ("y = NonZero(x)", "sizes that depend on data"),
    ],
)
def test_what_has_no_derivative_is_named(body, cause, tmp_path):
    graph = parse(f"(float[T, 2] x) => (y) <int64 axis = {{0}}> {{ {body} }}")
    with pytest.raises(rnnc.Error, match=cause):
        rnnc.compile(save(graph, tmp_path / "net.onnx"), train=True)


def test_a_weight_that_is_also_a_statistic_is_refused(tmp_path):
    graph = parse(
        """(float[N, 2] x) => (y) <float[2] ones = {1, 1}, float[2] b = {0, 1}, float[2] m = {1, 0}>
        { variance = Identity(ones)  y = BatchNormalization(x, ones, b, m, variance) }"""
    )
    with pytest.raises(rnnc.Error, match="'ones' is both a weight and a statistic"):
        rnnc.compile(save(graph, tmp_path / "net.onnx"), train=True)

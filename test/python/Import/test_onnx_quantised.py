"""Files as ONNX Runtime's quantiser writes them."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from torch import nn

import rnnc
from support.cli import run_rnnc
from support.compare import OnnxRuntime
from support.exports import export, noise, parse
from support.graphs import save
from support.quantised import assert_as_close_as_onnxruntime


class Tagger(nn.Module):
    def __init__(self, is_recurrent):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(3, 24, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(24, 24, 3, groups=24),
            nn.Conv1d(24, 33, 3, padding=1),
        )
        self.lstm = nn.LSTM(33, 19, bidirectional=True) if is_recurrent else None
        self.head = nn.Sequential(nn.Linear(38 if is_recurrent else 33, 21), nn.Linear(21, 2))

    def forward(self, x):
        y = self.front(x).permute(2, 0, 1)
        return self.head(self.lstm(y)[0] if self.lstm else y)


def export_tagger(folder, is_recurrent):
    torch.manual_seed(0)
    return export(Tagger(is_recurrent), noise(1, 3, 9), folder / "f32.onnx", {0: "N", 2: "T"})


def runs_in_integers(path):
    return "ui8" in run_rnnc("compile", path, "--emit", "kernels", "-o", "-").stdout


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QUInt8, QuantType.QInt8])
def test_dynamic(weight_type, per_channel, tmp_path):
    path = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(
        export_tagger(tmp_path, True), path, per_channel=per_channel, weight_type=weight_type
    )
    inputs = {"x": noise(3, 3, 200)}
    assert_as_close_as_onnxruntime(rnnc.compile(path).run(inputs), onnx.load(path), inputs)
    assert runs_in_integers(path)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": noise(4, 3, 50, seed=1)}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "kind"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_static(form, kind, per_channel, tmp_path):
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(
        export_tagger(tmp_path, False),
        path,
        Calibration(),
        quant_format=form,
        per_channel=per_channel,
        activation_type=kind,
        weight_type=kind,
        op_types_to_quantize=["Conv", "MatMul"],
        reduce_range=True,  # Or else ONNX Runtime's sums saturate on a CPU without VNNI.
    )
    inputs = {"x": noise(3, 3, 200)}
    (ours,), (theirs,) = (e.run(inputs).values() for e in (rnnc.compile(path), OnnxRuntime(path)))
    # Only a value beside a tie may get the neighbouring code.
    assert np.mean(np.abs(ours - theirs) > 1e-5) < 0.01
    assert np.abs(ours - theirs).max() < 2.5 * np.ptp(theirs) / 127
    assert runs_in_integers(path)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.dense = nn.Conv1d(3, 16, 3), nn.Conv1d(3, 16, 3), nn.Linear(32, 5)

    def forward(self, x):
        a, b = self.a(x), self.b(x)
        mixed = torch.cat([nn.functional.leaky_relu(a + b, 0.2), a * b.sigmoid()], 1)
        pooled = nn.functional.adaptive_avg_pool1d(nn.functional.avg_pool1d(mixed, 2), 1)
        return self.dense(pooled.flatten(1)).softmax(1)


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_quantisers_own_operators(per_channel, tmp_path):
    torch.manual_seed(0)
    source = export(Gated(), noise(1, 3, 9), tmp_path / "f32.onnx", {0: "N", 2: "T"})
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(
        source,
        path,
        Calibration(),
        quant_format=QuantFormat.QOperator,
        per_channel=per_channel,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QUInt8,
        reduce_range=True,
    )
    model = onnx.load(path)
    own = [node for node in model.graph.node if node.domain == "com.microsoft"]
    assert len({node.op_type for node in own}) == 9
    for node in own:
        model.graph.output.append(helper.make_empty_tensor_value_info(node.output[0]))
    inputs = {"x": noise(30, 3, 20)}
    ours = rnnc.compile(save(model, path)).run(inputs)
    for name, theirs in OnnxRuntime(path).run(inputs).items():
        step = 1 if theirs.dtype == np.uint8 else 1 / 255
        assert np.abs(ours[name].astype(np.float64) - theirs).max() <= step, name


def test_a_quantised_choice(build):
    model = parse("""(bool[2] c, uint8[2] a, uint8[2] b) => (uint8[2] y)
        <float half = {0.5}, float two = {2}, uint8 one = {1}> {
        y = com.microsoft.QLinearWhere(c, a, half, one, b, two, one, half, one) }""")
    inputs = {"c": [True, False], "a": np.uint8([7, 7]), "b": np.uint8([4, 4])}
    assert build(model).run(inputs)["y"].tolist() == [7, 13]


@pytest.mark.parametrize("depth", [1, 16, 37, 3000])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_integer_products_are_exact(kind, depth, tmp_path):
    model = parse(
        f"""(uint8[N, {depth}] x, uint8 zero) => (int32[N, 21] y, float[N, 21] real) {{
            y = MatMulInteger(x, w, zero, w_zero)
            real = Cast<to = 1>(y)
        }}"""
    )
    rng, limits = np.random.default_rng(depth), np.iinfo(kind)
    weights = rng.integers(limits.min, limits.max, (depth, 21), kind, endpoint=True)
    zeros = rng.integers(limits.min, limits.max, 21, kind, endpoint=True)
    weights[:, 0], zeros[0] = limits.max, limits.min
    for name, array in (("w", weights), ("w_zero", zeros)):
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    x = rng.integers(0, 256, (9, depth), np.uint8)
    x[0], x[1] = 255, 0
    compiled = rnnc.compile(save(model, tmp_path / "m.onnx"))
    for zero in (0, 77, 255):
        outputs = compiled.run({"x": x, "zero": np.array(zero, np.uint8)})
        exact = (x.astype(int) - zero) @ (weights.astype(int) - zeros)
        np.testing.assert_array_equal(outputs["y"], exact)
        np.testing.assert_array_equal(outputs["real"], exact.astype(np.float32))

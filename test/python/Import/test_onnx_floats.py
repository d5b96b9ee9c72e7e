"""Models in float16, bfloat16 and float64 compute in float32."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import rnnc
from support.cli import run_rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse
from support.graphs import save


def layer(name, stored, weights):
    graph = parse(
        f"""({name}[T, N, 3] x) => ({name}[T, 1, N, 5] y) {{
            states = LSTM<hidden_size = 5>(x, w, r)
            y = Softmax(states)
        }}"""
    )
    for key, array in weights.items():
        graph.graph.initializer.append(numpy_helper.from_array(array.astype(stored), key))
    return graph


@pytest.mark.filterwarnings("ignore:.*float64 is computed as float32")
@pytest.mark.parametrize(
    ("name", "stored", "passed"),
    [
        ("float16", np.float16, np.float16),
        ("bfloat16", ml_dtypes.bfloat16, np.float32),
        ("double", np.float64, np.float64),
    ],
)
def test_a_layer(name, stored, passed, tmp_path):
    weights = {"w": noise(1, 20, 3).astype(stored), "r": noise(1, 20, 5).astype(stored)}
    path, x = save(layer(name, stored, weights), tmp_path / "m.onnx"), noise(9, 2, 3).astype(passed)
    y = rnnc.compile(path).run({"x": x})["y"]
    exact = run_onnxruntime(layer("float", np.float32, weights), {"x": x.astype(np.float32)})["y"]
    assert y.dtype == passed
    np.testing.assert_allclose(
        y, exact, max(1e-4, float(ml_dtypes.finfo(stored).eps) / 2 + 1e-5), 1e-6
    )
    assert "ok" in run_rnnc("check", path).stdout


def test_float64_gets_a_warning(build):
    with pytest.warns(UserWarning, match=r"'y' \(Neg\): float64 is computed as float32"):
        build(parse("(double[2] x) => (double[2] y) { y = Neg(x) }"))


def test_casts_round(build):
    graph = parse(
        """(float[N] x, int64[N] n) => (float[N] half, float[N] brain, int64[N] same) {
            a = Cast<to = 10>(x)  half = Cast<to = 1>(a)
            b = Cast<to = 16>(x)  brain = Cast<to = 1>(b)
            c = Cast<to = 11>(n)  same = Cast<to = 7>(c)
        }"""
    )
    x, n = noise(37) * 100, 2**50 + np.arange(37)
    outputs = build(graph).run({"x": x, "n": n})
    np.testing.assert_array_equal(outputs["half"], x.astype(np.float16))
    np.testing.assert_array_equal(outputs["brain"], x.astype(ml_dtypes.bfloat16).astype(np.float32))
    np.testing.assert_array_equal(outputs["same"], n)


def test_only_float16_weights_suit_a_cpu_that_cannot_convert_them(build):
    # The text form gives a float16 as its bits; these are 1 and 2.
    graph = parse("""(float[2] x) => (float[2] y) <float16[2] w = {15360, 16384}> {
        v = Cast<to = 1>(w)  y = Mul(x, v) }""")
    outputs = build(graph, cpu="x86-64-v2").run({"x": np.ones(2, np.float32)})
    assert_close(outputs, {"y": np.array([1.0, 2.0])})
    with pytest.raises(rnnc.Error, match="float16 inputs, outputs and casts need x86-64-v3"):
        build(parse("(float16[2] x) => (float16[2] y) { y = Neg(x) }"), cpu="x86-64-v2")


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE])
def test_weights_may_be_a_list_of_numbers(kind, build):
    graph = parse("(float[3] x) => (float[3] y) { v = Cast<to = 1>(w)  y = Mul(x, v) }")
    graph.graph.initializer.append(helper.make_tensor("w", kind, [3], [1.5, -2.0, 0.0]))
    assert build(graph).run({"x": np.ones(3, np.float32)})["y"].tolist() == [1.5, -2.0, 0.0]


def test_a_bfloat16_output_is_rounded(build):
    model = build(parse("(bfloat16[1] x) => (bfloat16[1] y) { y = Sigmoid(x) }"))
    assert model.run({"x": np.ones(1, np.float32)})["y"].tolist() == [0.73046875]

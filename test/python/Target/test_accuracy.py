"""Functions are as accurate as the manual says, also in their tails."""

import math
import re

import numpy as np
import pytest

import rnnc
from language.harness import write_model
from support.cli import ROOT
from support.exports import parse

EXACT = {
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "erf": np.vectorize(math.erf),
    **{name: getattr(np, name) for name in ("tanh", "exp", "expm1", "log", "log1p", "sin", "cos")},
}
SMALLEST, LARGEST = np.finfo(np.float32).smallest_normal, np.finfo(np.float32).max


def stated_errors():
    page = (ROOT / "docs/language.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*`) \| (\de-\d) \|$", page, re.M)
    return {name: float(error) for names, error in rows for name in re.findall(r"\w+", names)}


def compile_outputs(folder, width, outputs, **options):
    lines = [f"output {name} = {value}" for name, value in outputs.items()]
    source = "\n".join(["axis t: T", f"input x[t]: [{width}]", *lines])
    return rnnc.compile(write_model(folder, source), threads=1, **options)


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """Arguments of every magnitude, and each function of them."""
    outputs = {f"y_{name}": f"{name}(x[t])" for name in EXACT}
    model = compile_outputs(tmp_path_factory.mktemp("functions"), 20, outputs)
    sizes = [
        *np.geomspace(1e-36, 1e38, 20000),
        *np.linspace(0, 2, 20000),
        *np.linspace(2, 120, 60000),
    ]
    x = np.array([*sizes, *np.negative(sizes)], np.float32).reshape(-1, 1, 20)
    return x.astype(np.float64), model.run({"x": x})


@pytest.mark.parametrize("name", EXACT)
def test_relative_error_is_as_stated(name, values):
    x, outputs = values
    with np.errstate(all="ignore"):
        exact = EXACT[name](x)
    actual, size = outputs[f"y_{name}"], np.abs(exact)
    normal = (size >= 4 * SMALLEST) & (size <= LARGEST / 4)
    np.testing.assert_allclose(actual[normal], exact[normal], rtol=stated_errors()[name])
    assert (np.abs(actual[size < 4 * SMALLEST]) <= 8 * SMALLEST).all()
    assert (np.abs(actual[size > LARGEST / 4]) >= LARGEST / 8).all()
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(exact))


@pytest.mark.parametrize(
    ("operator", "exact"), [("Asin", np.arcsin), ("Acos", np.arccos), ("Atan", np.arctan)]
)
def test_inverse_angles_are_as_accurate_as_stated(operator, exact, build):
    model = build(parse(f"(float[N] x) => (float[N] y) {{ y = {operator}(x) }}"))
    sizes = [*np.geomspace(1e-36, 1e38, 20000), *np.linspace(0, 2, 20001), np.inf, np.nan]
    x = np.array([*sizes, *np.negative(sizes)], np.float32)
    with np.errstate(invalid="ignore"):
        expected = exact(x.astype(np.float64))
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=4e-7)


def test_powers_are_rounded_to_the_nearest_or_its_neighbour(build):
    model = build(parse("(float[N] x, float[N] e) => (float[N] y) { y = Pow(x, e) }"))
    odd = [0, -0.0, 1, -1, -2.5, 2, 3, -3, 0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
    bases = [*np.geomspace(1e-37, 1e38, 1500), *np.linspace(0.5, 2, 1500), *odd]
    exponents = [*np.linspace(-4, 4, 40), *np.linspace(-130, 130, 40), 1e5, 1e-20, *odd]
    x, e = (part.ravel().astype(np.float32) for part in np.meshgrid(bases, exponents))
    with np.errstate(all="ignore"):
        exact = x.astype(np.float64) ** e.astype(np.float64)
    exact = np.where(np.abs(exact) > LARGEST, np.copysign(np.inf, exact), exact)
    np.testing.assert_allclose(model.run({"x": x, "e": e})["y"], exact, rtol=7e-8, atol=SMALLEST)


def test_whole_powers_are_exact(build):
    model = build(parse("(float[N] x, float[N] e) => (float[N] y) { y = Pow(x, e) }"))
    x, e = (part.ravel() for part in np.meshgrid(np.arange(1.0, 28), np.arange(6.0)))
    y = model.run({"x": x.astype(np.float32), "e": e.astype(np.float32)})["y"]
    np.testing.assert_array_equal(y, x**e)


def test_softmax_ignores_an_offset(tmp_path):
    outputs = {"p": "softmax(x[t])", "q": "log_softmax(x[t])", "loss": "cross_entropy(x[t], 0)"}
    offsets = np.array([0, 1e4, -1e9, 3e38, -3e38], np.float32)
    x = np.broadcast_to(offsets[:, None, None], (5, 1, 4))
    results = compile_outputs(tmp_path, 4, outputs).run({"x": x})
    for name, expected in {"p": 0.25, "q": -np.log(4), "loss": np.log(4)}.items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-6)


def test_softmax_gives_masked_channels_nothing(tmp_path):
    model = compile_outputs(tmp_path, 4, {"p": "softmax(where(x[t] > 0, x[t], -inf))"})
    p = model.run({"x": np.array([[[2, -1, 2, 0]]], np.float32)})["p"]
    np.testing.assert_allclose(p, [[[0.5, 0, 0.5, 0]]], rtol=1e-6)


def test_integers_keep_their_digits(build):
    model = parse("""(int64[2] x, float[2] e, int32[2] v, float[3] f)
        => (int64[2] power, int32 norm, int32[3] cast) {
        power = Pow(x, e) norm = ReduceL2<keepdims = 0>(v) cast = Cast<to = 6>(f) }""")
    inputs = {"x": [7, 3], "e": [10.0, 30.0], "v": [30000, 40000], "f": [3e9, -3e9, np.nan]}
    outputs = build(model).run(inputs)
    assert outputs["power"].tolist() == [7**10, 3**30]
    assert outputs["norm"] == 50000
    assert outputs["cast"].tolist() == [2**31 - 1, -(2**31), 0]

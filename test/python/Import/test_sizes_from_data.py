"""Sizes that a model computes: NonZero's count, and integers that become extents."""

import ctypes

import numpy as np
import pytest
import torch

import rnnc
from support.c_api import Status
from support.cli import run_rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import export, noise, parse
from support.graphs import save

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 back = {-1}, int64[1] first = {0},
    int64[1] second = {1}, float half = {0.5}>"""
# Each token is repeated for its duration, and a recurrence runs over the frames.
EXPANSION = f"""(float[T, 24] x, int64[T] durations) => (float[M, 1, 1, 40] y) {CONSTANTS} {{
    ends = CumSum(durations, zero)
    total = Gather(ends, back)
    frames = Range(zero, total, one)
    column = Unsqueeze(frames, second)
    starts = Sub(ends, durations)
    begun = GreaterOrEqual(column, starts)
    going = Less(column, ends)
    chosen = And(begun, going)
    alignment = Cast<to = 1>(chosen)
    repeated = MatMul(alignment, x)
    steps = Unsqueeze(repeated, second)
    y = GRU<hidden_size = 40>(steps, w, r)
}}"""


def expansion():
    return parse(EXPANSION, w=(1, 120, 24), r=(1, 120, 40))


def on_positives(rest, outputs="float[M] y", **weights):
    """`kept` has the elements of x above a half, and `count` their number."""
    return parse(
        f"""(float[T] x) => ({outputs}) {CONSTANTS} {{
            mask = Greater(x, half)
            places = NonZero(mask)
            row = Squeeze(places, first)
            kept = Gather(x, row)
            count = Shape(row)
            {rest}
        }}""",
        **weights,
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_durations_set_the_length(build, threads):
    graph = expansion()
    model = build(graph, threads=threads)
    for durations in ([2, 0, 3], [1], [40] * 30, [1, 1], [1, 1], [7, 9]):
        inputs = {"x": noise(len(durations), 24), "durations": np.array(durations)}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 3, 50), (0, 3)])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_non_zero(build, shape, share):
    axes = ", ".join("ABC"[: len(shape)])
    model = build(parse(f"(float[{axes}] x) => (int64[R, M] y) {{ y = NonZero(x) }}"))
    x = np.where(np.random.default_rng(0).random(shape) < share, np.nan, -0.0).astype(np.float32)
    np.testing.assert_array_equal(model.run({"x": x})["y"], np.array(np.nonzero(x)), strict=True)


@pytest.mark.parametrize(
    "rest",
    [
        "y = Identity(kept)",
        # It grows as the size shrinks.
        "all = Shape(x) y = Slice(x, count, all)",
        # A second size follows from the first.
        "low = Floor(kept) again = NonZero(low) at = Squeeze(again, first) y = Gather(kept, at)",
        "at = Transpose(places) negated = Neg(kept) y = ScatterND(x, at, negated)",
        "at = ArgMax(x) y = Slice(x, first, at)",
    ],
)
def test_later_work_takes_the_size(build, rest):
    graph = on_positives(rest)
    model = build(graph)
    for seed, length in enumerate([40, 3, 500, 1, 40]):
        inputs = {"x": noise(length, seed=seed)}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


def test_a_size_that_the_model_cannot_take_fails_only_that_call(build):
    model = build(on_positives("y = Add(kept, w)", w=(3,)))
    for x in ([1, 1, 0, 0], [1, 1, 1, 1], [0, 0]):
        with pytest.raises(rnnc.Error, match=f"data makes the size 'places' {sum(x)}: node 'y'"):
            model.run({"x": np.array(x, np.float32)})
        assert model.run({"x": np.array([1, 0, 1, 1], np.float32)})["y"].shape == (3,)


@pytest.mark.parametrize(("duration", "cause"), [(-4, "negative"), (2**40, "above the limit")])
def test_a_size_out_of_range_is_refused(build, duration, cause):
    with pytest.raises(rnnc.Error, match=f"the size 'total' {duration}: .*{cause}"):
        build(expansion()).run({"x": noise(1, 24), "durations": np.array([duration])})


def test_c_takes_a_bound_and_gives_the_size(tmp_path):
    path = tmp_path / "libkept.so"
    rnnc.compile(save(on_positives("y = Identity(kept)"), tmp_path / "kept.onnx"), path)
    assert "const int64_t *kept_sizes(" in path.with_name("kept.h").read_text()
    library, context = ctypes.CDLL(str(path)), ctypes.c_void_p()
    library.kept_sizes.restype = ctypes.POINTER(ctypes.c_int64)
    x = np.array([1, 0, 2, 3, 0], np.float32)
    assert library.kept_create(ctypes.byref(context), 0, *map(ctypes.c_int64, (5, 5))) == Status.OK
    for bound in range(6):
        y = np.full(6, 9, np.float32)
        sizes = map(ctypes.c_int64, (5, bound))
        status = library.kept_run(context, *sizes, x.ctypes, y.ctypes)
        assert library.kept_sizes(context)[:2] == [5, 3]
        assert status == (Status.OK if bound >= 3 else Status.TOO_LARGE)
        assert y.tolist() == ([1, 2, 3, 9, 9, 9] if bound >= 3 else [9] * 6)
    library.kept_destroy(context)


def test_the_commands_give_the_true_shape(tmp_path):
    path = save(on_positives("y = Identity(kept)"), tmp_path / "kept.onnx")
    np.save(tmp_path / "x.npy", np.array([1, 0, 2], np.float32))
    assert "places = 2" in run_rnnc("check", path, "--input", "x=x.npy", cwd=tmp_path).stdout
    run_rnnc("compile", path, "-o", "libkept.so", cwd=tmp_path)
    run_rnnc("run", "libkept.so", "--input", "x=x.npy", "-o", "out", cwd=tmp_path)
    assert np.load(tmp_path / "out" / "y.npy").tolist() == [1, 2]


def test_the_last_calls_size_cannot_make_a_call_fail(build):
    model = build(parse("(bool[T] x) => (int64[1, M] y) { y = NonZero(x) }"))
    assert model.run({"x": np.ones(200_000, bool)})["y"].shape == (1, 200_000)
    assert model.run({"x": np.arange(1_000_000) < 3})["y"].tolist() == [[0, 1, 2]]


def test_a_range_of_floats_may_end_where_the_data_says(build):
    model = build(
        parse("""(float[T] x) => (float[M] y) <float zero = {0}, float half = {0.5}> {
        end = ReduceSum<keepdims = 0>(x)  y = Range(zero, end, half) }""")
    )
    for x, expected in (([1, 0.25], [0, 0.5, 1]), ([-1], []), ([0.5], [0])):
        assert model.run({"x": np.float32(x)})["y"].tolist() == expected


def test_padding_by_an_amount_that_was_a_float(tmp_path):
    class ToMultiple(torch.nn.Module):
        def forward(self, x):
            length = x.shape[1]
            return torch.nn.functional.pad(x, (0, torch.ceil(length / 4).long() * 4 - length))

    model = rnnc.compile(export(ToMultiple(), noise(1, 9), tmp_path / "m.onnx", {1: "T"}))
    for length, padding in ((5, 3), (8, 0)):
        x = noise(1, length)
        (y,) = model.run({"x": x}).values()
        np.testing.assert_array_equal(y, np.pad(x, ((0, 0), (0, padding))))


def test_axes_named_minus_one_are_not_one_size(build):
    graph = parse("(float[A, B] x) => (y) { y = Neg(x) }")
    for axis in graph.graph.input[0].type.tensor_type.shape.dim:
        axis.dim_param = "-1"
    assert build(graph).run({"x": noise(2, 3)})["y"].shape == (2, 3)

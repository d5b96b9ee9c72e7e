"""What the importer concludes about open sizes holds for every size."""

import re

import numpy as np
import pytest

import rnnc
from support.cli import run_rnnc
from support.compare import assert_close, run_onnxruntime
from support.compiling import refusal
from support.exports import noise, parse
from support.graphs import save

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 four = {4}, int64 six = {6},
    bool yes = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2},
    int64[1] back = {-3}, int64[1] five = {5}, int64[1] far = {2000000000}, int64[1] down = {-1}>"""


def of_length(outputs, body, **weights):
    """A model of x, which knows its length as T."""
    start = "shape = Shape(x) T = Gather(shape, zero)"
    return parse(f"(float[T, 4] x) => ({outputs}) {NUMBERS} {{ {start} {body} }}", **weights)


def loop(count, starts, step):
    return f"""h0 = ReduceSum<keepdims = 0>(x, first) y = Loop({count}, {starts}, h0)
        <body = b (int64 i, bool on, float[4] h) => (bool more, float[4] h2) {{ {step} }}>"""


def branches(condition, then, otherwise, result="float[4]"):
    return f"""{condition} y = If(c) <then_branch = a () => ({result} p) {{ {then} }},
        else_branch = b () => ({result} q) {{ {otherwise} }}>"""


MASKED = "more = Identity(on) up = Add(h, h0) h2 = Where(c, up, h)"
AT_ANY_LENGTH = {
    "remainders": of_length(
        "int64 a, int64 b, int64 c, int64 d",
        """n = Neg(T) a = Mod(n, four) b = Mod<fmod = 1>(n, four)
        less = Sub(T, six) c = Div(less, four) d = Max(less, a)""",
    ),
    "divisor_of_either_sign": of_length(
        "int64 a, int64 b, int64 c, int64[?] d",
        """twice = Add(T, T) odd = Add(twice, one) k = Sub(odd, six) n = Sub(T, four)
        a = Div(n, k) b = Mod(n, k) c = Mod<fmod = 1>(n, k) d = Range(zero, b, one)""",
    ),
    "function_of_the_step_in_every_row": of_length(
        "float[T, 4] y",
        """y = Loop(T, yes, x) <body = b (int64 i, bool on, float[T, 4] h)
        => (bool more, float[T, 4] h2) {
        more = Identity(on) f = Cast<to = 1>(i) s = Sin(f) h2 = Add(h, s) }>""",
    ),
    "clamped_slices": of_length(
        "float[?, 4] a, float[?, 4] b, float[?, 4] c, float[?, 4] d",
        """a = Slice(x, second, five) b = Slice(x, back, far) c = Slice(x, third, back)
        d = Slice(x, five, back, first, down)""",
    ),
    "bounds_just_past_any_size": of_length(
        "float[?, 4] a, float[?, 4] b",
        """end = Constant<value = int64[1] {1500000000}>() start = Neg(end)
        a = Slice(x, second, end) b = Slice(x, start, end)""",
    ),
    "every_other_step": of_length(
        "float[4] y", loop("T", "yes", f"r = Mod(i, two) c = Less(r, one) {MASKED}")
    ),
    "all_steps_but_one": of_length(
        "float[4] y", loop("T", "yes", f"a = Sub(i, two) q = Mul(a, a) c = Less(zero, q) {MASKED}")
    ),
    "condition_that_comes_back": of_length(
        "float[4] y", loop("T", "yes", "r = Mod(i, four) more = Less(r, two) h2 = Add(h, h0)")
    ),
    "first_step_runs_regardless": of_length(
        "float[4] y",
        "go = Less(zero, T) n = Sub(T, two)"
        + loop('""', "go", "j = Add(i, one) more = Less(j, n) h2 = Add(h, h)"),
    ),
    "count_and_condition": of_length(
        "float[4] y", loop("four", "yes", "j = Add(i, one) more = Less(j, T) h2 = Add(h, h)")
    ),
    "index_that_wraps_in_a_loop": of_length(
        "float[4] y",
        loop("T", "yes", "more = Identity(on) j = Sub(i, one) e = Gather(x, j) h2 = Sub(e, h)"),
    ),
    "product_in_the_other_branch": of_length(
        "float[4] y",
        branches("c = Equal(T, six)", "p = MatMul(W, x)", "q = ReduceMax<keepdims = 0>(x, first)"),
        W=(6,),
    ),
    "weights_in_the_other_branch": of_length(
        "float[4, ?] y",
        "rows = Transpose(x)"
        + branches("c = Equal(T, six)", "p = MatMul(rows, W)", "q = Neg(rows)", "float[4, ?]"),
        W=(6, 3),
    ),
    "index_in_the_other_branch": of_length(
        "float[4] y", branches("c = Less(two, T)", "p = Gather(x, two)", "q = Gather(x, zero)")
    ),
    "squeeze_if_one": of_length(
        "float[4] y",
        branches(
            "c = Equal(T, one)", "p = Squeeze(x, first)", "q = ReduceMax<keepdims = 0>(x, first)"
        ),
    ),
    "branches_of_two_lengths": of_length(
        "float[?, 4] y",
        branches("c = Less(T, four)", "p = Concat<axis = 0>(x, x)", "q = Neg(x)", "float[?, 4]"),
    ),
}


@pytest.mark.parametrize("name", AT_ANY_LENGTH)
def test_right_at_every_length(name, build):
    model = AT_ANY_LENGTH[name]
    compiled = build(model)
    for length in range(1, 10):
        inputs = {"x": noise(length, 4)}
        assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_of_one_index_given_at_run_time(axis, build):
    body = f"y = Gather<axis = {axis}>(x, k)"
    model = parse(f"(float[T, N] x, int64 k) => (float[?] y) {{ {body} }}")
    compiled = build(model)
    for index in (0, 2, -3):
        inputs = {"x": noise(3, 5), "k": np.array(index)}
        assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))


def test_slice_that_meets_weights_needs_its_whole_length(build):
    body = "head = Slice(x, first, five) rows = Transpose(head) y = MatMul(rows, W)"
    model = of_length("float[4, 3] y", body, W=(5, 3))
    compiled, inputs = build(model), {"x": noise(7, 4)}
    assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))
    with pytest.raises(rnnc.Error, match="must be"):
        compiled.run({"x": noise(4, 4)})


def test_only_the_branch_taken_restricts_a_call(build):
    model = parse(
        f"""(float[T, 4] x, bool c) => (float[4] y) {NUMBERS}
        {{ {branches("", "p = Gather(x, six)", "q = Gather(x, zero)")} }}"""
    )
    compiled, x = build(model), noise(2, 4)
    assert_close(compiled.run({"x": x, "c": np.array(False)}), {"y": x[0]})
    with pytest.raises(rnnc.Error, match="Gather"):
        compiled.run({"x": x, "c": np.array(True)})


def test_size_that_branches_of_two_ranks_fix_is_reported(build):
    body = branches("c = Equal(T, one)", "p = Squeeze(x, first)", "q = Identity(x)", "float[]")
    with pytest.warns(UserWarning, match=r"\(If\).* only the 'T'"):
        compiled = build(of_length("float[] y", body))
    x = noise(1, 4)
    assert_close(compiled.run({"x": x}), {"y": x[0]})


def test_failed_recurrence_leaves_the_batch_open(build):
    model = parse(
        f"""(float[N, 4] x, float[3, 4] h0) => (float[3, 4] y) {NUMBERS} {{
        y = Loop(two, yes, h0) <body = b (int64 i, bool on, float[3, 4] h)
            => (bool more, float[3, 4] h2) {{
            more = Identity(on) scaled = Gather(h, zero) all = Mul(x, scaled)
            total = ReduceSum(all, first) h2 = Add(h, total) }}> }}"""
    )
    compiled = build(model)
    for batch in (1, 3, 5):
        inputs = {"x": noise(batch, 4), "h0": noise(3, 4)}
        assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))


SPLITS = """(float[batch, T] x) => (float[batch, ?] y) <int64[1] first = {0}, int64[1] second = {1},
    int64[1] far = {99}> { n = Shape<start = 1>(x) y = Slice(x, first, far, second, n) }"""


def test_advice_works_and_leaves_the_other_axes_open(tmp_path):
    model, path = parse(SPLITS), tmp_path / "net.onnx"
    save(model, path)
    (advised,) = re.findall(r"pass --shape (\S+)", refusal(path.name, tmp_path))
    library = tmp_path / "libnet.so"
    run_rnnc("compile", path, "--shape", advised.replace("?", "6"), "-o", library)
    for batch in (1, 4):
        inputs = {"x": noise(batch, 6)}
        assert_close(rnnc.load(library).run(inputs), run_onnxruntime(model, inputs))


def test_an_open_number_of_sizes_is_named_as_the_cause(tmp_path):
    model = parse("""(float[T, 8] x) => (float[?, 8] y) {
        n = Shape<end = 1>(x) ones = ConstantOfShape<value = int64[1] {1}>(n)
        rows = SplitToSequence(x, ones) y = ConcatFromSequence<axis = 0>(rows) }""")
    save(model, tmp_path / "net.onnx")
    message = refusal("net.onnx", tmp_path)
    assert "the number of sizes in 'ones'" in message and "pass --shape x=?x8" in message


@pytest.mark.parametrize("open_axis", [None, "N", "max_rows"])
def test_shape_may_leave_an_axis_open(open_axis, build):
    compiled = build(parse(SPLITS), shapes={"x": (open_axis, 6)})
    for batch in (1, 4):
        x = noise(batch, 6)
        assert_close(compiled.run({"x": x}), {"y": x[:, :1]})
    with pytest.raises(rnnc.Error, match="'x'"):
        compiled.run({"x": noise(2, 7)})


TWO_OPEN_SIZES = {
    "one_channel": ("float[N, 1, T] x", "y = Conv<pads = [1, 1]>(x, W)", {"W": (4, 1, 3)}),
    "shortcut": (
        "float[N, 4, T] x",
        'a = Conv<auto_pad = "SAME_UPPER">(x, A) b = Conv(x, B) y = Add(a, b)',
        {"A": (4, 4, 2), "B": (4, 4, 1)},
    ),
    "narrow_part": (
        "float[N, 1, T] x",
        "wide = Concat<axis = 1>(x, x) r = Relu(wide) y = Concat<axis = 1>(r, x)",
        {},
    ),
}


@pytest.mark.parametrize("name", TWO_OPEN_SIZES)
def test_layouts_with_two_open_sizes(name, build):
    declared, body, weights = TWO_OPEN_SIZES[name]
    model = parse(f"({declared}) => (float[N, ?, T] y) {{ {body} }}", **weights)
    compiled, channels = build(model), int(declared.split(",")[1])
    for batch, steps in [(1, 1), (3, 1), (2, 8)]:
        inputs = {"x": noise(batch, channels, steps)}
        assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))

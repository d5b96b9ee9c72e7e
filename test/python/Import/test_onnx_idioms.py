"""What exporters write around a recurrence: loops that carry weights, lists and functions."""

import numpy as np
import onnx
import pytest

import rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse


def test_keras_loop(build):
    graph = parse(
        """(float[T, N, 6] x, float[N, 6] first) => (float[N, 6] last, float[T, N, 6] all)
        <int32 zero = {0}, int32 one = {1}, float start = {0}> {
            sizes = Shape(x)
            steps = Gather(sizes, zero)
            end = Cast<to = 1>(steps)
            starts = Less(start, end)
            count, last, same, all = Loop<body = step (
                int64 t, bool go, int32 i, float[N, 6] h, float[6, 6] u
            ) => (bool on, int32 j, float[N, 6] next, float[6, 6] kept, float[N, 6] out) {
                row = Gather(x, i)
                product = MatMul(h, u)
                sum = Add(product, row)
                next = Tanh(sum)
                out = Identity(next)
                kept = Identity(u)
                j = Add(i, one)
                real = Cast<to = 1>(j)
                on = Less(real, end)
            }>("", starts, zero, first, w)
        }""",
        w=(6, 6),
    )
    model = build(graph)
    for steps, rows in [(1, 1), (2000, 3)]:  # Too long to have been unrolled.
        inputs = {"x": noise(steps, rows, 6), "first": noise(rows, 6)}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


@pytest.mark.parametrize(
    ("start", "row", "stacks"),
    [
        ("SequenceEmpty()", "Gather(x, t)", 1),
        ("SequenceEmpty()", "Gather(x, t)", 0),
        ("SequenceConstruct(first)", "SequenceAt(rows, t)", 1),
    ],
)
def test_scripted_loop_that_appends(start, row, stacks, build):
    graph = parse(
        f"""(float[T, N, 5] x) => (y) <int64 zero = {{0}}, bool always = {{1}}> {{
            rows = SplitToSequence<keepdims = 0>(x)
            first = SequenceAt(rows, zero)
            count = SequenceLength(rows)
            none = {start}
            last, all = Loop<body = step (int64 t, bool go, h, list) => (on, next, longer) {{
                row = {row}
                product = MatMul(h, w)
                sum = Add(product, row)
                next = Tanh(sum)
                longer = SequenceInsert(list, next)
                on = Identity(go)
            }}>(count, always, first, none)
            y = ConcatFromSequence<axis = {stacks}, new_axis = {stacks}>(all)
        }}""",
        w=(5, 5),
    )
    model = build(graph)
    for shape in [(1, 1, 5), (1500, 3, 5)]:
        inputs = {"x": noise(*shape)}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


def test_lists(build):
    graph = parse(
        """(float[N, 7] x) => (float[N, A] joined, float[N, B] part, int64 count)
        <int64 three = {3}, int64 one = {1}, int64 back = {-2}> {
            parts = SplitToSequence<axis = 1>(x, three)
            longer = SequenceInsert(parts, x, one)
            shorter = SequenceErase(longer, back)
            joined = ConcatFromSequence<axis = 1>(shorter)
            pair = SequenceConstruct(x, joined)
            one_left = SequenceErase(pair)
            part = SequenceAt(longer, three)
            count = SequenceLength(one_left)
        }"""
    )
    inputs = {"x": noise(3, 7)}
    assert_close(build(graph).run(inputs), run_onnxruntime(graph, inputs))


def test_reverse_sequence_around_a_layer(build):
    graph = parse(
        """(float[T, N, 3] x, int64[N] lengths) => (float[T, N, 5] y) <int64[1] one = {1}> {
            backwards = ReverseSequence(x, lengths)
            states = GRU<hidden_size = 5>(backwards, w, r)
            flat = Squeeze(states, one)
            y = ReverseSequence(flat, lengths)
        }""",
        w=(1, 15, 3),
        r=(1, 15, 5),
    )
    model, inputs = build(graph), {"x": noise(6, 3, 3), "lengths": np.array([6, 1, 4])}
    assert_close(model.run(inputs), run_onnxruntime(graph, inputs))
    with pytest.raises(rnnc.Error, match="a length is outside its axis"):
        model.run(inputs | {"lengths": np.array([6, 7, 4])})


def with_functions(body, functions):
    imports = 'opset_import: ["": 18, "own": 1]'
    definitions = [f'<domain: "own", {imports}> {function}' for function in functions]
    head = f"<ir_version: 10, {imports}> g (float[N, 4] x) => (float[N, 4] y)"
    return onnx.parser.parse_model("\n".join([f"{head} {{ {body} }}", *definitions]))


def test_local_functions(build):
    graph = with_functions(
        "a = own.Twice<slope = 0.3>(x)  b = own.Leak(a)  y = own.Leak<slope = 2.0>(b, x)",
        [
            "Twice <slope> (x) => (y) { a = own.Leak<slope: float = @slope>(x)  y = Add(a, a) }",
            """Leak <slope: float = 0.5> (x, unused) => (y) {
                y = LeakyRelu<alpha: float = @slope>(x)
            }""",
        ],
    )
    x = noise(3, 4)
    assert_close(build(graph).run({"x": x}), {"y": np.where(x < 0, 0.6 * x, 2 * x)})


def test_a_function_that_calls_itself_is_refused(build):
    with pytest.raises(rnnc.Error, match="nested deeper than the limit"):
        build(with_functions("y = own.F(x)", ["F (x) => (y) { y = own.F(x) }"]))


def test_all_unsupported_operators_are_listed_before_other_faults(build):
    graph = with_functions(
        "a = Reshape(x, x)  b = Det(a)  c = own.F(b)  y = own.Unknown(c)",
        ["F (x) => (y) { y = Bernoulli(x) }"],
    )
    with pytest.raises(rnnc.Error, match=r"'b' \(Det\): .* model: Bernoulli, own.Unknown"):
        build(graph)

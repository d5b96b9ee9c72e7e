"""A Loop that stops on data pads its outputs to the trip count, and says how far it came."""

import numpy as np
import pytest

import rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse

WEIGHTS = {"table": (11, 8), "R": (8, 8), "V": (8, 11)}
# Whether any row is waiting. PyTorch exports `any` as a sum of integers.
BY_MAXIMUM = """flags = Cast<to = 1>(waiting)
    any = ReduceMax<keepdims = 0>(flags) more = Cast<to = 9>(any)"""
BY_COUNT = """flags = Cast<to = 7>(waiting)
    left = ReduceSum<keepdims = 0>(flags) more = Greater(left, zero)"""


def decoder(batch, after="tokens = Transpose(words)", count="most", extra="", any_row=BY_MAXIMUM):
    """Greedy: it feeds its best word back, until every row has said `end`."""
    graph = f"""(float[{batch}, 8] h0, int64[{batch}] start, int64 end, int64 most, bool go)
    => (int64[?, ?] tokens, float[?, {batch}, 11] scores, float[{batch}, 8] hn, int64 said {extra})
    <int64 zero = {{0}}, int64 one = {{1}}, float gain = {{3}}> {{
        none = Equal(start, end)
        hn, word, ended, said, words, scores = Loop({count}, go, h0, start, none, zero) <body = step
        (int64 i, bool on, float[{batch}, 8] h, int64[{batch}] w, bool[{batch}] done, int64 n)
        => (bool more, float[{batch}, 8] h2, int64[{batch}] w2, bool[{batch}] done2, int64 n2,
            int64[{batch}] out, float[{batch}, 11] logits) {{
            e = Gather(table, w)
            product = MatMul(h, R)
            sum = Add(product, e)
            sharp = Mul(sum, gain)
            h2 = Sin(sharp)
            logits = MatMul(h2, V)
            best = ArgMax<axis = 1, keepdims = 0>(logits)
            w2 = Where(done, end, best)
            done2 = Equal(w2, end)
            waiting = Not(done2)
            {any_row}
            n2 = Add(n, one)
            out = Identity(w2)
        }}>
        {after}
    }}"""
    return parse(graph, **WEIGHTS)


def call(batch, end, most, go=True):
    scalars = {"end": end, "most": most, "go": go}
    given = {"h0": noise(batch, 8, seed=end), "start": np.arange(batch) - 2}
    return given | {name: np.array(value) for name, value in scalars.items()}


def padded(array, axis, length):
    pads = [(0, 0)] * array.ndim
    pads[axis] = (0, length - array.shape[axis])
    return np.pad(array, pads)


@pytest.mark.parametrize(
    ("batch", "any_row"),
    [(1, BY_MAXIMUM), (3, BY_MAXIMUM), (3, BY_COUNT)],
    ids=["one_row", "three_rows", "rows_counted"],
)
def test_greedy_decoder(batch, any_row, build):
    model, most = decoder(batch, any_row=any_row), 8
    compiled = build(model, constants={"most": most, "go": True})
    lengths = set()
    for end in range(12):
        inputs = call(batch, end, most)
        expected = run_onnxruntime(model, inputs)
        steps = expected["said"]
        lengths.add(int(steps))
        expected |= {
            "tokens": padded(expected["tokens"], 1, most),
            "scores": padded(expected["scores"], 0, most),
            "tokens_steps": steps,
            "scores_steps": steps,
        }
        del inputs["most"], inputs["go"]
        actual = compiled.run(inputs)
        assert_close(actual, expected)
        assert actual["tokens"].dtype == actual["tokens_steps"].dtype == np.int64
    assert most in lengths and len(lengths) > 2


def test_bound_may_be_an_open_size(build):
    graph = """(float[T, 2, 3] x, float[2, 3] s0, float top)
    => (float[2, 3] sn, float[?, 2, 3] y) <bool yes = {1}> {
        length = Shape<end = 1>(x)
        count = Squeeze(length)
        sn, y = Loop(count, yes, s0) <body = step (int64 i, bool on, float[2, 3] s)
        => (bool more, float[2, 3] s2, float[2, 3] out) {
            xt = Gather(x, i)
            s2 = Add(s, xt)
            most = ReduceMax<keepdims = 0>(s2)
            more = Less(most, top)
            out = Neg(s2)
        }>
    }"""
    compiled = build(parse(graph))
    s0 = np.zeros((2, 3), np.float32)
    for length, top, steps in [
        (300, 200, 200),
        (9, 4, 4),
        (9, 0, 1),
        (9, 9, 9),
        (1, 5, 1),
        (0, 5, 0),
    ]:
        x = np.ones((length, 2, 3), np.float32)
        expected = {
            "sn": s0 + steps,
            "y": padded(-x[:steps].cumsum(0), 0, length),
            "y_steps": np.array(steps),
        }
        assert_close(compiled.run({"x": x, "s0": s0, "top": np.array(top, np.float32)}), expected)


@pytest.mark.parametrize("is_constant", [True, False], ids=["constant", "input"])
def test_first_condition(is_constant, build):
    model = decoder(1)
    for go in (False, True):
        inputs = call(1, 5, 4, go)
        expected = run_onnxruntime(model, inputs)
        constants = {name: inputs.pop(name) for name in ("most", "go")[: 1 + is_constant]}
        results = build(model, constants=constants).run(inputs)
        assert results["said"] == results["tokens_steps"] == expected["said"]
        assert not results["tokens"][:, expected["said"] :].any()
        assert_close({"hn": results["hn"]}, {"hn": expected["hn"]})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (decoder(1, count='""'), r"\(Loop\).*needs a trip count"),
        (decoder("N"), r"\(Loop\).*depends on data"),
        (decoder(1, "tokens = ReduceMin(words)"), r"'tokens' \(ReduceMin\).*stops on data"),
        (
            decoder(1, "tokens = Identity(words) tokens_steps = Neg(said)", extra=", tokens_steps"),
            "need the name 'tokens_steps'",
        ),
    ],
    ids=["no_bound", "open_batch", "padding_would_be_read", "name_taken"],
)
def test_refusals(model, message, build):
    with pytest.raises(rnnc.Error, match=message):
        build(model, constants={"most": 4, "go": True})

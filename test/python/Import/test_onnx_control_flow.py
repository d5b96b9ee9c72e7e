"""Scan and counted Loop become recurrences; If is decided when compiling if it can be."""

import numpy as np
import pytest

import rnnc
from support.cli import run_rnnc
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse
from support.graphs import save

LSTM_STEP = """
    both = Concat<axis = 1>(xt, h)
    product = MatMul(both, W)
    sums = Add(product, b)
    i, f, g, o = Split<axis = 1, num_outputs = 4>(sums)
    si = Sigmoid(i)
    sf = HardSigmoid(f)
    tg = Tanh(g)
    kept = Mul(sf, c)
    added = Mul(si, tg)
    c2 = Add(kept, added)
    normal = LayerNormalization(c2, gain)
    h2 = Mul(o, normal)
    out = Softmax(h2)
"""
WEIGHTS = {"W": (12, 28), "b": (28,), "gain": (7,)}

# As Keras's loops are exported: a second counter, a condition on it, and a mask.
KERAS_LOOP = f"""(float[T, N, 5] x, float[N, 7] h0, bool[T, N, 1] mask)
=> (float[T, N, 7] y, float[N, 7] hn)
<int64 most = {{{2**63 - 1}}}, int32 zero = {{0}}, int32 one = {{1}}, int64 first = {{0}}> {{
    shape = Shape(x)
    wide = Gather(shape, first)
    steps = Cast<to = 6>(wide)
    starts = Less(zero, steps)
    end, hn, cn, y = Loop(most, starts, zero, h0, h0) <body = step
        (int64 n, bool on, int32 time, float[N, 7] h, float[N, 7] c)
        => (bool more, int32 later, float[N, 7] h3, float[N, 7] c2, float[N, 7] out) {{
        xt = Gather(x, time)
        {LSTM_STEP}
        valid = Gather(mask, time)
        h3 = Where(valid, h2, h)
        later = Add(time, one)
        more = Less(later, steps)
    }}>
}}"""


def assert_matches(model, compiled, inputs):
    assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))


def schedule_of(model, folder):
    path = save(model, folder / "net.onnx")
    return run_rnnc("compile", path, "--emit", "sched", "-o", "-").stdout


@pytest.mark.parametrize(
    ("axis", "backward", "out_axis", "out_backward"), [(0, 0, 0, 0), (1, 1, 2, 1), (-1, 1, -2, 0)]
)
def test_scan(axis, backward, out_axis, out_backward, build, tmp_path):
    declared = np.insert(np.array(["N", "5"]), axis % 3, "T")
    graph = f"""(float[{", ".join(declared)}] x, float[N, 7] h0)
    => (float[?, ?, ?] y, float[N, 7] hn) {{
        hn, cn, y = Scan(h0, h0, x) <num_scan_inputs = 1,
            scan_input_axes = [{axis}], scan_input_directions = [{backward}],
            scan_output_axes = [{out_axis}], scan_output_directions = [{out_backward}],
            body = step (float[N, 7] h, float[N, 7] c, float[N, 5] xt)
                => (float[N, 7] h2, float[N, 7] c2, float[N, 7] out) {{ {LSTM_STEP} }}>
    }}"""
    model = parse(graph, **WEIGHTS)
    compiled = build(model)
    for steps, batch in [(9, 3), (1, 1)]:
        x = np.moveaxis(noise(steps, batch, 5), 0, axis)
        assert_matches(model, compiled, {"x": x, "h0": noise(batch, 7)})
    assert "t - 1" in schedule_of(model, tmp_path)


def test_keras_loop(build, tmp_path):
    model = parse(KERAS_LOOP, **WEIGHTS)
    compiled = build(model)
    for steps, batch in [(11, 3), (1, 2)]:
        mask = noise(steps, batch, 1) > -0.5
        assert_matches(
            model, compiled, {"x": noise(steps, batch, 5), "h0": noise(batch, 7), "mask": mask}
        )
    assert "t - 1" in schedule_of(model, tmp_path)


SCAN_ACROSS_ROWS = """(float[T, N, 3] x, float[N, 3] s0) => (float[N, 3] s) {
    s = Scan(s0, x) <num_scan_inputs = 1,
        body = step (float[N, 3] old, float[N, 3] xt) => (float[N, 3] new) {
            shares = Softmax<axis = 0>(old)
            new = Add(shares, xt)
        }>
}"""


def test_body_that_is_no_cell_is_unrolled_once_its_length_is_fixed(build):
    model = parse(SCAN_ACROSS_ROWS)
    with pytest.raises(rnnc.Error, match=r"Scan.*across its rows.*--shape x=\?xNx3"):
        build(model)
    compiled = build(model, shapes={"x": (4, "N", 3)})
    assert_matches(model, compiled, {"x": noise(4, 2, 3), "s0": noise(2, 3)})


def test_branch_not_taken_cannot_fail_the_call(build):
    graph = """(bool use, int64[1] i) => (float[1, 3] y) {
        y = If(use) <then_branch = a () => (float[1, 3] row) { row = Gather(table, i) },
                     else_branch = b () => (float[1, 3] same) { same = Identity(other) }>
    }"""
    model = parse(graph, table=(4, 3), other=(1, 3))
    compiled = build(model)
    assert_matches(model, compiled, {"use": np.array(False), "i": np.array([9])})
    assert_matches(model, compiled, {"use": np.array(True), "i": np.array([2])})
    with pytest.raises(rnnc.Error, match="outside"):
        compiled.run({"use": np.array(True), "i": np.array([9])})

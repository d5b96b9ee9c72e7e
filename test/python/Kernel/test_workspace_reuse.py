"""Nothing stale or overwritten is read from the workspace."""

import numpy as np
import onnx
import pytest

import rnnc
from support.c_api import Context
from support.compare import assert_close, assert_computes
from support.compiling import compile_library
from support.networks import GATES, Layer, Network, stateful
from support.reference import evaluate


@pytest.mark.parametrize("lengths", [False, True], ids=["whole", "ragged"])
@pytest.mark.parametrize("op", GATES)
def test_a_call_sees_nothing_of_the_one_before(op, lengths, tmp_path):
    layers = [Layer(op, 13, "bidirectional", bias=False), Layer(op, 9, bias=False)]
    network = Network(layers, lengths=lengths)
    poison = network.inputs(40, 9, [40] * 9)
    poison["x"][:] = np.nan
    with Context(compile_library(network, tmp_path), network, 40, 9) as context:
        for steps, batch in [(40, 9), (39, 8), (3, 2), (1, 1)]:
            assert np.isnan(context.run(poison)["y"]).all()
            assert_computes(context, network, network.inputs(steps, batch))


@pytest.mark.parametrize(
    ("schedule", "threads"), [("sequential", 1), ("hidden", 2), ("hidden", 3), ("wavefront", 3)]
)
@pytest.mark.parametrize("outputs", [None, ("hn_2",)], ids=["everything", "last_state"])
def test_a_state_outlives_its_readers(schedule, threads, outputs, build):
    # Wide enough for several tiles. This GRU reads the whole of h twice in a step.
    layers = [stateful("LSTM", 131), stateful("GRU", 150), stateful("RNN", 97)]
    network = Network(layers, outputs=outputs)
    model = build(network, schedule=schedule, threads=threads)
    inputs = network.inputs(150, 2)
    expected = evaluate(network, inputs)
    for _ in range(10):
        assert_close(model.run(inputs), expected)


def test_workspace_too_large_to_count_is_refused(build):
    text = """<ir_version: 8, opset_import: ["": 14]> g (float[T] x) => (float[1, 1, 1] y) {
        s = Shape(x)  t = Concat<axis = 0>(s, s, s)  e = Expand(x, t)  r = Softmax(e)
        y = ReduceSum(r) }"""
    with pytest.raises(rnnc.Error, match="out of memory"):
        build(onnx.parser.parse_model(text), threads=1).run({"x": np.zeros(2**22, np.float32)})

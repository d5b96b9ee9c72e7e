"""Seeded random ONNX graphs match ONNX Runtime, whole and streamed.

RNNC_RANDOM_GRAPHS sets how many, and RNNC_RANDOM_SEED the first seed.
"""

import os

import onnx
import pytest

from generators.graphs import blame, models, reports
from generators.graphs.plans import OPSETS, batches, plan_for
from generators.graphs.sampling import random_graph

QUICK_COUNT = 100
BATCHES = batches(
    int(os.environ.get("RNNC_RANDOM_SEED", 0)),
    int(os.environ.get("RNNC_RANDOM_GRAPHS", QUICK_COUNT)),
)
ESSENTIAL_OPERATORS = """
    Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Expand Tile Pad
    Conv ConvTranspose MaxPool AveragePool Gather GatherElements ScatterElements ScatterND TopK
    MatMul Gemm Softmax LayerNormalization Shape Div Mod Where Cast Range ConstantOfShape
    If Loop Scan RNN GRU LSTM LinearAttention CausalConvWithState
"""


@pytest.mark.parametrize("seeds", BATCHES, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_graphs_match_onnx_runtime(seeds):
    if failure := next(blame.failures([random_graph(seed) for seed in seeds]), None):
        pytest.fail(reports.in_full(failure), pytrace=False)


def test_the_quick_seeds_are_valid_and_varied():
    operators = set()
    for seed in range(QUICK_COUNT):
        model = random_graph(seed).model
        onnx.checker.check_model(model, full_check=True)
        operators |= {node.op_type for node in models.all_nodes(model.graph)}
    assert set(ESSENTIAL_OPERATORS.split()) <= operators
    plans = [plan_for(seeds[0]) for seeds in batches(0, QUICK_COUNT)]
    assert {plan.opset for plan in plans} == set(OPSETS)
    assert len({(plan.stream, plan.threads) for plan in plans}) == 4
    assert {(0, 0, 0), (1, 1, 1)} <= {call for plan in plans for call in plan.calls}

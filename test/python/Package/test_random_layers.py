"""Random stock layers give PyTorch's outputs and gradients once they are converted.

RNNC_RANDOM_LAYERS sets how many there are, and RNNC_RANDOM_SEED the first one's seed.
"""

import copy
import os
import random

import pytest
import torch

import rnnc
from generators.layers import Call, random_case
from support.training import assert_all_close

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(nothing to exploit|not supported with oneDNN)", "error:.*has no effect"
)

FIRST_SEED = int(os.environ.get("RNNC_RANDOM_SEED", 1))
COUNT = int(os.environ.get("RNNC_RANDOM_LAYERS", 8))
CALLS_OF_A_LAYER = 5


def outputs_and_gradients(layer, call):
    # The seed decides the dropout masks, and then the loss's weights.
    torch.manual_seed(0)
    outputs = call.outputs(layer)
    loss = sum((outputs[used] * torch.randn(outputs[used].shape)).sum() for used in call.used)
    wanted = [tensor for tensor in (*call.tensors, *layer.parameters()) if tensor.requires_grad]
    if not loss.requires_grad:
        return [*outputs, *map(torch.zeros_like, wanted)]
    if call.has_penalty:
        slopes = torch.autograd.grad(loss, wanted, create_graph=True, materialize_grads=True)
        loss = loss + sum(slope.square().mean() for slope in slopes)
    return [*outputs, *torch.autograd.grad(loss, wanted, materialize_grads=True)]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + COUNT))
def test_random_layer(seed, monkeypatch):
    case, rng = random_case(seed), random.Random(seed)
    print(case)
    stock = case.stock_layer()
    calls = [Call(case, stock, rng, has_penalty=index == 0) for index in range(CALLS_OF_A_LAYER)]
    expected = [outputs_and_gradients(stock, call) for call in calls]

    ours = rnnc.torch.convert(copy.deepcopy(stock))
    ours.schedule = case.schedule
    monkeypatch.setattr(type(stock), "forward", lambda *_: pytest.fail("it ran the stock code"))
    for call, wanted in zip(calls, expected, strict=True):
        assert_all_close(outputs_and_gradients(ours, call), wanted)

"""Random traced cells give the outputs and gradients of a Python loop.

RNNC_RANDOM_CELLS=COUNT runs that many of each kind, and RNNC_RANDOM_SEED=N draws other ones.
"""

import os

import pytest
import torch

import rnnc.torch
from generators.cells import (
    Bundle,
    RandomCell,
    RandomShapedCell,
    dealt_names,
    draw_cases,
    gradients,
)
from support.training import assert_all_close

COUNT = int(os.environ.get("RNNC_RANDOM_CELLS", "0"))
SEED = int(os.environ.get("RNNC_RANDOM_SEED", "0"))
CELLS_IN_A_COMPILE = 4
# By default, there are enough shaped cells for each of their operations.
COUNTS = {RandomCell: COUNT or 16, RandomShapedCell: COUNT or len(RandomShapedCell.NAMES) // 2 + 1}
FIRSTS = [(kind, i) for kind, count in COUNTS.items() for i in range(0, count, CELLS_IN_A_COMPILE)]


@pytest.mark.parametrize(("kind", "first"), FIRSTS)
def test_random_cells(kind, first):
    hands = dealt_names(SEED, kind, COUNTS[kind])[first : first + CELLS_IN_A_COMPILE]
    cases, lengths = draw_cases(f"{SEED}/{first}", kind, hands)
    module = rnnc.torch.Recurrent(Bundle(case.cell for case in cases))
    module.schedule = "sequential"
    xs = torch.cat([case.xs for case in cases], 2)
    ys, ends = module(xs, [case.starts for case in cases], lengths)

    ys = ys.split([case.weights[0].shape[2] for case in cases], 2)
    results = [[y, *end] for y, end in zip(ys, ends, strict=True)]
    loss = sum(case.loss(own) for case, own in zip(cases, results, strict=True))
    found = iter(gradients(loss, [tensor for case in cases for tensor in case.trained()]))
    for case, own in zip(cases, results, strict=True):
        try:
            assert_all_close([*own, *(next(found) for _ in case.trained())], case.expected(lengths))
        except AssertionError as error:
            error.add_note(f"The cell's steps: {case.cell.steps}")
            raise

"""Rows of any length, empty calls, and lengths that are out of range."""

from itertools import combinations, product

import numpy as np
import pytest

import rnnc
from support.c_api import CallFailed, Context, Status
from support.compare import assert_computes
from support.compiling import compile_library
from support.networks import DIRECTIONS, GATES, Network, stateful
from support.sampling import rotating_options

STEPS = 6


def output_subsets(op):
    names = ("y", "hn", "cn") if op == "LSTM" else ("y", "hn")
    return [subset for count in (1, 2, 3) for subset in combinations(names, count)]


CASES = [(op, *rest) for op in GATES for rest in product(DIRECTIONS, output_subsets(op))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join([*case[:2], *case[2]]))
def test_neither_padding_nor_old_output_leaks(case, tmp_path):
    op, direction, outputs = case
    network = Network([stateful(op, direction=direction)], lengths=True, outputs=outputs)
    library = compile_library(network, tmp_path, **rotating_options(CASES.index(case)))
    with Context(library, network, STEPS, 5) as context:
        for lengths in ([1, STEPS, 0, STEPS - 1, 1], [0, 0], [1], [STEPS] * 3):
            inputs = network.inputs(STEPS, len(lengths), lengths)
            inputs["x"][np.arange(STEPS)[:, None] >= inputs["lengths"]] = np.nan
            assert_computes(context, network, inputs)


@pytest.mark.parametrize("lengths", [False, True], ids=["whole", "ragged"])
@pytest.mark.parametrize("op", GATES)
def test_no_steps_or_no_rows(op, lengths, tmp_path):
    network = Network([stateful(op, direction="bidirectional"), stateful(op)], lengths=lengths)
    library = compile_library(network, tmp_path, threads=2, schedule="wavefront")
    with Context(library, network, 4, 3) as context:
        for model in (context, rnnc.load(library)):
            for steps, batch in [(0, 3), (4, 0), (0, 0), (4, 3), (0, 3)]:
                assert_computes(model, network, network.inputs(steps, batch))


def test_length_out_of_range_is_an_error(tmp_path):
    network = Network([stateful()], lengths=True)
    library = compile_library(network, tmp_path)
    with Context(library, network, 2 * STEPS, 2) as context:
        for length in (-1, STEPS + 1, 2**31 - 1):
            inputs = network.inputs(STEPS, 2, [1, length])
            with pytest.raises(CallFailed, match="length") as failure:
                context.run(inputs)
            assert failure.value.status == Status.INVALID_DATA
            with pytest.raises(rnnc.Error, match="length"):
                rnnc.load(library).run(inputs)
        assert_computes(context, network, network.inputs(STEPS, 2))

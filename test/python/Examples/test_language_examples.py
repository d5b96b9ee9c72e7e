"""Every example model computes what its NumPy reference does."""

import functools

import numpy as np
import pytest

import language.shaped_references  # noqa: F401 (It adds to REFERENCES.)
from language.cells import Weights
from language.harness import (
    EXAMPLES,
    FORCED_SCHEDULES,
    QUICK_EXAMPLES,
    assert_computes,
    compile_model,
)
from language.references import REFERENCES

# Each row's extent along each axis, by the number of lengths that the model takes.
EXTENTS = {
    0: [(150,)] * 3,
    1: [(149,), (0,), (150,), (1,), (67,)],
    2: [(21, 5), (0, 38), (22, 38), (1, 1), (9, 0), (4, 37)],
}


@functools.cache
def reference_run(name):
    """Returns the weights, the inputs and the expected outputs of one batch."""
    reference, weights, random = REFERENCES[name], Weights(), np.random.default_rng(1)
    extents = np.array(EXTENTS[len(reference.lengths)], np.int32)
    shape = (*extents.max(axis=0), len(extents))

    # Padding is NaN, so that it shows if it leaks.
    x = np.full((*shape, *reference.shape), np.nan, np.float32)
    inputs = {reference.source: x}
    for axis, lengths in enumerate(reference.lengths):
        inputs[lengths] = extents[:, axis].copy()
    for state, state_shape in reference.states.items():
        inputs[state] = random.uniform(-1, 1, (len(extents), *state_shape)).astype(np.float32)

    expected = {}
    for row, extent in enumerate(extents):
        valid = (*map(slice, extent), row)
        x[valid] = random.standard_normal((*extent, *reference.shape))
        states = {state: inputs[state][row].astype(np.float64) for state in reference.states}
        outputs = reference.row(weights, x[valid].astype(np.float64), **states)
        for output, value in outputs.items():
            outer, index = (shape, valid) if output == reference.sequence else (shape[-1:], row)
            inner = value.shape[len(outer) - 1 :]
            expected.setdefault(output, np.zeros((*outer, *inner)))[index] = value
    return weights.tensors, inputs, expected


def test_every_example_has_a_reference():
    assert set(QUICK_EXAMPLES) == REFERENCES.keys()


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        (name, schedule)
        for index, name in enumerate(REFERENCES)
        for schedule in ("auto", FORCED_SCHEDULES[index % len(FORCED_SCHEDULES)])
    ],
)
def test_example_matches_numpy(name, schedule, tmp_path):
    tensors, inputs, expected = reference_run(name)
    library = compile_model(EXAMPLES / f"{name}.rnn", tensors, tmp_path, schedule)
    assert_computes(library, inputs, expected)

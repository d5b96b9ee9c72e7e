"""Random recurrences with shaped states match NumPy, and their gradients match PyTorch's.

RNNC_TEST_SHAPE_SEEDS=100:400 runs those seeds in place of the usual few.
"""

import os
import platform

import numpy as np
import pytest
import torch

import rnnc
from language.batches import poison_padding, run_backward, run_in_chunks
from language.harness import FORCED_SCHEDULES, write_model, write_weights
from language.random_shapes import FUNCTIONS, RandomShapes

USUAL_SEEDS = range(8)
CHOSEN_SEEDS = os.environ.get("RNNC_TEST_SHAPE_SEEDS")
SEEDS = range(*map(int, CHOSEN_SEEDS.split(":"))) if CHOSEN_SEEDS else USUAL_SEEDS
SCHEDULES = ("auto", "scan", *FORCED_SCHEDULES)
MODES = ("whole", "train", "stream")
# Each call's lengths. Training saves a state once in 16 steps.
CALLS = ((35, 0, 16, 1, 17), (2,), (19, 18))


def mode_of(seed):
    return MODES[seed % len(MODES)]


def draw_system(seed):
    mode = mode_of(seed)
    return RandomShapes(seed, count=2 if mode == "train" else 4, stream=mode == "stream")


def draw_options(seed):
    """The periods are coprime with the modes', so 840 seeds give every combination."""
    narrow = seed % 5 in (1, 2) and platform.machine() == "x86_64"
    return {
        "schedule": SCHEDULES[seed % len(SCHEDULES)],
        "threads": 1 if seed % 7 in (0, 5) else 2,
        "cpu": "x86-64-v3" if narrow else None,
    }


def noise(random, shapes, *leading):
    return {
        name: random.uniform(-1, 1, (*leading, *shape)).astype(np.float32)
        for name, shape in shapes.items()
    }


def expected_outputs(system, arrays, lengths):
    exact = {name: array.astype(np.float64) for name, array in arrays.items()}
    shapes = {name: (max(lengths), len(lengths), *y.shape) for name, y in system.outputs.items()}
    for name, (state, _) in system.ends.items():
        shapes[name] = (len(lengths), *system.inits[state].shape)
    outputs = {name: np.zeros(shape) for name, shape in shapes.items()}
    for row, length in enumerate(lengths):
        for name, index, value in system.evaluate_row(np, exact, row, length):
            outputs[name][index] = value
    return outputs


def expected_gradients(system, arrays, lengths, cotangents):
    leaves = {name: torch.tensor(x, dtype=float, requires_grad=True) for name, x in arrays.items()}
    sum(
        (value * torch.tensor(cotangents[name][index])).sum()
        for row, length in enumerate(lengths)
        for name, index, value in system.evaluate_row(torch, leaves, row, length)
    ).backward()
    return {
        name: np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.numpy()
        for name, leaf in leaves.items()
    }


def assert_near(actual, expected):
    """Within 1e-4 of each array's largest value, or of 1."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert actual[name].shape == wanted.shape, name
        bound = 1e-4 * np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(actual[name], wanted, 0, bound, equal_nan=False, err_msg=name)


@pytest.mark.filterwarnings("ignore:.*schedule")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_shapes_match_numpy(seed, tmp_path):
    system, mode, options = draw_system(seed), mode_of(seed), draw_options(seed)
    print(system.source, mode, options)  # Shown when the test fails.
    random = np.random.default_rng(seed)
    parameters = noise(random, system.parameters)
    if mode != "train":
        options["weights"] = write_weights(tmp_path, parameters)
    path = write_model(tmp_path, system.source)
    model = rnnc.compile(path, train=mode == "train", stream=mode == "stream", **options)

    for lengths in CALLS:
        steps, batch = max(lengths), len(lengths)
        if not system.ragged:
            lengths = (steps,) * batch
        sequences = noise(random, system.sequences, steps, batch)
        inputs = {name: poison_padding(x, lengths) for name, x in sequences.items()}
        inputs |= noise(random, system.per_row, batch)
        arrays = inputs | parameters
        expected = expected_outputs(system, arrays, lengths)
        given = {"len": np.array(lengths, np.int32)} if system.ragged else {}

        if mode == "whole":
            outputs = model.run(inputs | given)
        elif mode == "stream":
            with_steps = {*system.sequences, *system.outputs}
            outputs = run_in_chunks(model, inputs | given, with_steps, (1, 0, 1, 17))
        else:
            cotangents = noise(random, {name: y.shape for name, y in expected.items()})
            outputs, gradients = run_backward(model, arrays | given, cotangents)
            assert_near(gradients, expected_gradients(system, arrays, lengths, cotangents))
        assert_near(outputs, expected)


def test_usual_seeds_use_every_function():
    assert set().union(*(draw_system(seed).used for seed in USUAL_SEEDS)) == set(FUNCTIONS)

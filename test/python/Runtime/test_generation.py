"""Greedy and beam search give the hypotheses and scores of a plain NumPy version."""

import numpy as np
import pytest

import rnnc
from language.decoders import beam_search, resized, translator_weights
from language.harness import write_model
from support.cli import run_rnnc

WORDS, HIDDEN, LIMIT = 83, 20, 14
LENGTHS = np.array([5, 0, 9, 1, 7, 9, 3] * 9, np.int32)
SOURCE = np.random.default_rng(0).integers(0, WORDS, (9, len(LENGTHS)), np.int32)
SOURCE[np.arange(9)[:, None] >= LENGTHS] = -7
INPUTS = {"source": SOURCE, "len": LENGTHS}

pytestmark = pytest.mark.filterwarnings("ignore:.*finds nothing to exploit")


def expected_hypotheses(weights, beams):
    found = [beam_search(weights, SOURCE[:n, row], beams, LIMIT) for row, n in enumerate(LENGTHS)]
    steps = [len(hypotheses[0][1]) for hypotheses in found]
    assert len(set(steps)) > 2, "rows should stop at different steps"
    words = np.zeros((LIMIT, len(LENGTHS), beams), np.int32)
    for row, hypotheses in enumerate(found):
        words[: steps[row], row] = np.transpose([sentence for _, sentence in hypotheses])
    return words, np.array([[score for score, _ in row] for row in found]), steps


@pytest.mark.parametrize(
    ("beams", "schedule"), [(4, "auto"), (3, "hidden"), (9, "slices"), (2, "tasks")]
)
def test_beam_search(beams, schedule, tmp_path):
    weights, file = translator_weights(tmp_path, WORDS, HIDDEN)
    source = resized("beam_search", tmp_path, V=WORDS, H=HIDDEN, B=beams)
    model = rnnc.compile(source, weights=file, schedule=schedule, threads=2)
    words, scores, _ = expected_hypotheses(weights, beams)
    outputs = model.run(INPUTS, sizes={"T": LIMIT})
    np.testing.assert_array_equal(outputs["words"], words)
    np.testing.assert_allclose(outputs["scores"], scores, 1e-4, 1e-4)
    alone = model.run({"source": SOURCE[:, :1], "len": LENGTHS[:1]}, sizes={"T": LIMIT})
    np.testing.assert_array_equal(alone["words"], words[:, :1])
    assert model.run(INPUTS, sizes={"T": 0})["words"].shape == (0, len(LENGTHS), beams)


def test_greedy_search(tmp_path):
    weights, file = translator_weights(tmp_path, WORDS, HIDDEN)
    model = rnnc.compile(resized("greedy", tmp_path, V=WORDS, H=HIDDEN), weights=file)
    words, _, steps = expected_hypotheses(weights, 1)
    outputs = model.run(INPUTS, sizes={"T": LIMIT})
    np.testing.assert_array_equal(outputs["words"], words[..., 0])
    np.testing.assert_array_equal(outputs["length"], steps)

    with pytest.raises(rnnc.Error, match="no input shows the size 'T'"):
        model.run(INPUTS)
    for word in (-1, WORDS, 2**31 - 1):
        with pytest.raises(rnnc.Error, match=f"line 16: an index .* 0 to {WORDS - 1}"):
            model.run(INPUTS | {"source": np.full_like(SOURCE, word)}, sizes={"T": LIMIT})


def test_interpreter_searches_alike(tmp_path):
    _, file = translator_weights(tmp_path, WORDS, HIDDEN)
    source = resized("beam_search", tmp_path, V=WORDS, H=HIDDEN)
    assert "words: " in run_rnnc("check", source, "--weights", file, "--threads=1").stdout
    assert "no gradients" in run_rnnc("check", source, "--train", expect=1).stderr


@pytest.mark.parametrize("schedule", ["sequential", "wavefront", "slices"])
def test_stop_ends_every_variable_within_the_given_length(schedule, tmp_path):
    source = """axis t: T
        input x[t]: [1]
        lengths len
        total[t] = total[t-1] + x[t]
        double[t] = 2 * x[t]
        stop when total[t] > 30
        output y = double[t]
        output end = last(double)"""
    model = rnnc.compile(write_model(tmp_path, source), schedule=schedule, threads=2)
    x = np.random.default_rng(0).random((200, 4, 1), np.float32)
    lengths = np.array([200, 9, 0, 150], np.int32)
    steps = np.minimum(lengths, (x[..., 0].cumsum(0) > 30).argmax(0) + 1)
    outputs = model.run({"x": x, "len": lengths})
    expected = 2 * x * (np.arange(200)[:, None] < steps)[..., None]
    np.testing.assert_array_equal(outputs["y"], expected)
    np.testing.assert_array_equal(outputs["end"], expected[steps - 1, range(4)])

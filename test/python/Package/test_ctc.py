"""rnnc.torch.ctc_loss beside PyTorch's, and the examples that decode and align."""

import numpy as np
import pytest
import torch

import rnnc
import rnnc.torch
from language.decoders import DECODING
from rnnc.torch import _ctc

STEPS, CLASSES = 21, 6
# Repeats; no labels; more than fit; repeats that just fit, and just do not; no steps.
TARGETS = [[1, 1, 2, 2, 2, 3], [], [1, 2, 3, 4], [4, 4], [4, 4], [], [2], [1, 2] * 7]
LENGTHS = [21, 9, 3, 3, 2, 0, 0, 20]


def both(*arguments, **options):
    results = []
    for function in (rnnc.torch.ctc_loss, torch.nn.functional.ctc_loss):
        x = arguments[0].clone().requires_grad_()
        loss = function(x, *arguments[1:], **options)
        weights = 1 + torch.arange(loss.numel()).view(loss.shape)
        results.append((loss, *torch.autograd.grad(loss, x, weights.to(loss.dtype))))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.fixture
def scores(monkeypatch):
    """The test fails unless compiled code runs."""
    runs, run = [], _ctc.run
    monkeypatch.setattr(_ctc, "run", lambda *arguments: runs.append(1) or run(*arguments))
    torch.manual_seed(0)
    yield (3 * torch.randn(STEPS, len(TARGETS), CLASSES)).log_softmax(2)
    assert runs


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_values_and_gradients(reduction, zero_infinity, scores):
    rows, counts = [torch.tensor(row).long() for row in TARGETS], [len(row) for row in TARGETS]
    padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    options = {"reduction": reduction, "zero_infinity": zero_infinity}
    both(scores, padded, torch.tensor(LENGTHS), torch.tensor(counts), **options)
    both(scores, torch.cat(rows).int(), LENGTHS, counts, **options)


def test_another_blank_one_row_and_long_targets(scores):
    both(scores[:, 0], torch.tensor([0, 0, 4]), torch.tensor(20), torch.tensor(3), blank=5)
    long = scores.repeat(4, 1, 1)
    both(long, torch.randint(1, CLASSES, (8, 16)), [84] * 8, [16, 15, 1, 0] * 2)


def test_other_calls_are_pytorchs():
    x = torch.randn(5, 2, 4).log_softmax(2)
    both(x.double(), torch.tensor([[1], [2]]), [5, 5], [1, 1])
    with pytest.raises(RuntimeError, match="input_lengths"):
        rnnc.torch.ctc_loss(x, torch.tensor([[1], [2]]), [5, 6], [1, 1])


def test_greedy_decoding_and_forced_alignment():
    spoken = [0, 3, 3, 0, 3, 5, 5, 0]
    x = np.log(0.01 + 0.7 * np.eye(29, dtype=np.float32)[spoken, None])
    greedy = rnnc.compile(DECODING / "ctc_greedy.rnn").run({"x": x, "len": [8]})
    assert list(greedy["labels"][:, 0]) == [0, 3, 0, 0, 3, 5, 0, 0]
    labels = np.zeros((2, 32), np.float32)
    labels[:, :3] = 3, 3, 5
    inputs = {"x": x.repeat(2, 1), "labels": labels, "count": [3, 3], "len": [8, 4]}
    aligned = rnnc.compile(DECODING / "ctc_alignment.rnn").run(inputs)
    assert list(aligned["places"][:, 0]) == [-1, 0, 0, -1, 1, 2, 2, -1]
    assert list(aligned["places"][:4, 1]) == [0, -1, 1, 2]
    assert aligned["score"][0, 0] == pytest.approx(8 * np.log(0.71), abs=1e-4)

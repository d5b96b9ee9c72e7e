"""RWKV-7 with published weights gives the published logits, and generates text from C.

The model takes long to compile, so each of its two libraries has a single test.
"""

import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

import rnnc
from language.batches import run_in_chunks
from language.harness import EXAMPLES
from language.shaped_references import rwkv7
from support.cli import TIMEOUT_SECONDS, run_process
from support.manual import blocks, run_shell

PUBLISHED_PROMPT = b'"in'
PROMPT = "Thé "


@pytest.fixture
def folder(published_model):
    return published_model("tiny_rwkv7")


def tokens(text):
    return {"token": np.frombuffer(text, np.uint8).astype(np.int32)[:, None]}


def numpy_logits(folder, text):
    tensors = load_file(folder / "weights.safetensors")
    return rwkv7(lambda name, *_: tensors[name].astype(float), list(text))["logits"]


def assert_published(outputs, folder):
    published = np.load(folder / "logits.npy").ravel()
    np.testing.assert_allclose(outputs["logits"][-1, 0], published, rtol=0, atol=1e-4)


def test_whole_text_gives_the_published_logits(folder):
    model = rnnc.compile(EXAMPLES / "rwkv7.rnn", weights=folder / "weights.safetensors", threads=1)
    assert_published(model.run(tokens(PUBLISHED_PROMPT)), folder)
    text = b"A longer text shows what three bytes cannot: that the state lasts."
    logits = model.run(tokens(text))["logits"][:, 0]
    np.testing.assert_allclose(logits, numpy_logits(folder, text), rtol=1e-4, atol=1e-4)


def generate(program, count, *seed):
    """The bytes that follow the prompt."""
    command = [program, PROMPT, *map(str, (count, *seed))]
    printed = subprocess.check_output(command, cwd=program.parent, timeout=TIMEOUT_SECONDS)
    assert printed.startswith(PROMPT.encode())
    text = printed[len(PROMPT.encode()) : -1]
    assert len(text) == count
    return text


def log_probabilities(folder, text):
    """Of every byte, at each place of a text that follows the prompt."""
    logits = numpy_logits(folder, PROMPT.encode() + text)[-len(text) - 1 : -1]
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def assert_sampled(text, log_p):
    """Its log-likelihood is within four standard deviations of a true sample's."""
    mean, square = (np.sum(np.exp(log_p) * log_p**power, axis=1) for power in (1, 2))
    surprise = np.sum(log_p[np.arange(len(text)), list(text)] - mean)
    assert abs(surprise) < 4 * np.sqrt(np.sum(square - mean**2))


def test_stream_gives_the_published_logits_and_generates_text(folder, tmp_path):
    (tmp_path / "weights.safetensors").symlink_to(folder / "weights.safetensors")
    run_shell("".join(blocks("docs/language.md", "sh")), tmp_path)
    model = rnnc.load(tmp_path / "librwkv7.so")
    outputs = run_in_chunks(model, tokens(PUBLISHED_PROMPT), {"token", "logits"}, (1, 1))
    assert_published(outputs, folder)

    program = tmp_path / "generate"
    greedy, sampled = generate(program, 40), generate(program, 300, 7)
    assert list(greedy) == log_probabilities(folder, greedy).argmax(axis=1).tolist()
    assert_sampled(sampled, log_probabilities(folder, sampled))
    assert generate(program, 40, 7) == sampled[:40] != generate(program, 40, 8)
    for arguments in (["a"], ["", 5], ["a", -1], ["a", "5x"], ["a", 5, 2**64]):
        assert "usage" in run_process(program, *arguments, expect=2, cwd=tmp_path).stderr

"""Inputs that do not fit the model are refused by name, in Python and on the command line."""

import re

import numpy as np
import pytest

import rnnc
from support.cli import run_rnnc
from support.compare import assert_computes
from support.compiling import compile_library, input_flags
from support.networks import Network, stateful

NETWORK = Network([stateful("GRU", 11)], input_size=28, lengths=True)
GOOD = NETWORK.inputs(steps=5, batch=3)
# The inputs, and the words that the message must have.
MISTAKES = {
    "width": (GOOD | {"x": np.zeros((5, 3, 40), np.float32)}, ["x", "40", "28"]),
    "rank": (GOOD | {"x": np.zeros((5, 28), np.float32)}, ["x"]),
    "inconsistent_batch": (GOOD | {"h0": np.zeros((1, 17, 11), np.float32)}, ["h0", "17", "3"]),
    "complex_values": (GOOD | {"x": GOOD["x"].astype(np.complex64)}, ["x", "float32"]),
    "fractional_lengths": (GOOD | {"lengths": np.full(3, 1.5, np.float32)}, ["lengths", "int32"]),
    "unknown_name": (GOOD | {"extra": GOOD["x"]}, ["extra"]),
    "missing": ({"x": GOOD["x"], "lengths": GOOD["lengths"]}, ["h0"]),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(NETWORK, tmp_path_factory.mktemp("library"))


def words_of(message):
    return set(re.findall(r"\w+", message))


@pytest.mark.parametrize("mistake", MISTAKES)
def test_python_raises_and_recovers(mistake, library):
    inputs, words = MISTAKES[mistake]
    model = rnnc.load(library)
    with pytest.raises(rnnc.Error) as error:
        model.run(inputs)
    assert words_of(str(error.value)) >= set(words)
    assert_computes(model, NETWORK, GOOD)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_command_fails_and_writes_nothing(mistake, library, tmp_path):
    inputs, words = MISTAKES[mistake]
    arguments = input_flags(inputs, tmp_path)
    result = run_rnnc("run", library, *arguments, "-o", tmp_path / "out", expect=1)
    assert words_of(result.stderr) >= {"error", *words}
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("kept_bytes", [0, 20, -4])
def test_truncated_array_file(kept_bytes, library, tmp_path):
    arguments = input_flags(GOOD, tmp_path)
    path = tmp_path / "x.npy"
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert "x.npy" in run_rnnc("run", library, *arguments, "-o", tmp_path / "out", expect=1).stderr

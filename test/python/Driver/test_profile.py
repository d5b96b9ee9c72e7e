"""A profile names the statements that ran, and accounts for all samples."""

import re

import pytest

from language.harness import EXAMPLES
from support.cli import run_rnnc
from support.compiling import compile_library
from support.networks import Layer, Network


def shares(text):
    return [float(share) for share in re.findall(r"([\d.]+)%", text)]


def test_onnx_nodes_are_the_sources(tmp_path):
    library = compile_library(Network([Layer("LSTM", 64), Layer("GRU", 64)]), tmp_path, threads=2)
    report = run_rnnc("bench", library, "--profile").stdout
    totals, statements, sources = re.split("by statement:|by source:", report)
    assert "waiting: " in totals
    for part in (statements, sources):
        assert "layer0" in part
        assert "layer1" in part
        assert sum(shares(totals + part)) == pytest.approx(100, abs=1)


def test_gradients_are_profiled_too(tmp_path):
    run_rnnc("compile", EXAMPLES / "gru.rnn", "--train", "-o", tmp_path / "libnet.so")
    forward, backward = run_rnnc("bench", tmp_path / "libnet.so", "--profile").stdout.split(
        "backward:"
    )
    assert "outer_sum (line " in backward
    assert "outer_sum" not in forward

"""A refusal for missing flags ends with a command that works."""

import shlex

import pytest

from support.cli import ROOT, run_rnnc
from support.exports import parse
from support.graphs import save


def follow_advice(folder, *arguments):
    message = run_rnnc("compile", *arguments, "-o", "lib it's.so", expect=1, cwd=folder).stderr
    assert message.count("rnnc compile") == 1
    command = shlex.split(message.splitlines()[-1])
    run_rnnc(*command[1:], cwd=folder)
    assert (folder / "lib it's.so").exists()
    return command


def test_silero(published_model, tmp_path):
    command = follow_advice(tmp_path, published_model("silero_vad/silero_vad.onnx"), "--threads=1")
    assert {"sr=16000", "--threads=1"} <= set(command)


@pytest.mark.parametrize("given", [(), ("--shape", "x=Tx?x?"), ("--shape=x=5x?x?",)])
def test_several_needs_at_once(given, tmp_path):
    graph = """(float[T, N, I] x, float[1, 4, J] W, int64[1] axes, float[] z) => (float[] y) {
        h = RNN<hidden_size = 4>(x, W, R) s = ReduceSum(h, axes) y = Add(s, z) }"""
    save(parse(graph, R=(1, 4, 4)), tmp_path / "my model.onnx")
    command = follow_advice(tmp_path, "my model.onnx", *given)
    assert "axes=1" in command


def test_weights(tmp_path):
    assert "--seed" in follow_advice(tmp_path, ROOT / "examples/models/elman.rnn")


def test_no_command_is_given_that_would_fail(tmp_path):
    graph = "(float[3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }"
    save(
        parse(graph.replace("ReduceSum(x, axes)", "ReduceSum<bad = 1>(x, axes)")),
        tmp_path / "a.onnx",
    )
    message = run_rnnc("compile", "a.onnx", "-o", "liba.so", expect=1, cwd=tmp_path).stderr
    assert "rnnc compile" not in message


def test_the_other_flags_must_work_too(published_model, tmp_path):
    command = ("compile", published_model("silero_vad/silero_vad.onnx"), "--stream")
    assert "rnnc compile" not in run_rnnc(*command, "-o", tmp_path / "a.so", expect=1).stderr

"""rnnc's commands, as a user types them."""

import re

import numpy as np
import pytest

import rnnc
from support.cli import RNNC, run_process, run_rnnc
from support.compare import assert_close, assert_computes
from support.compiling import compile_library, input_flags, load_arrays, refusal
from support.exports import parse
from support.graphs import save
from support.networks import Layer, Network, stateful
from support.reference import evaluate

NETWORK = Network([stateful("LSTM", 19), stateful("GRU", 9)], lengths=True)
INPUTS = NETWORK.inputs(steps=9, batch=4)
EXPECTED = evaluate(NETWORK, INPUTS)
WAVEFRONT = ("--threads", 2, "--schedule", "wavefront")


@pytest.fixture
def model(tmp_path):
    return save(NETWORK, tmp_path / "net.onnx")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(NETWORK, tmp_path_factory.mktemp("library"), threads=2)


def test_compile_and_run_with_spaces_and_accents_in_paths(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    model = save(NETWORK, folder / "réseau 1.onnx")
    run_rnnc("compile", model, "-o", folder / "libnet.so")
    assert {path.name for path in folder.iterdir()} == {model.name, "libnet.so", "net.h"}
    run_rnnc("run", folder / "libnet.so", *input_flags(INPUTS, folder), "-o", folder / "été 2")
    assert_close(load_arrays(folder / "été 2"), EXPECTED)


@pytest.mark.parametrize("threads", [1, 2])
def test_run_finds_a_library_in_the_working_directory(threads, library, tmp_path):
    arguments = [*input_flags(INPUTS, tmp_path), "--threads", threads, "-o", tmp_path / "out"]
    run_rnnc("run", library.name, *arguments, cwd=library.parent)
    assert_close(load_arrays(tmp_path / "out"), EXPECTED)


def test_run_reads_arrays_saved_in_fortran_order(library, tmp_path):
    inputs = {name: np.asfortranarray(array) for name, array in INPUTS.items()}
    run_rnnc("run", library, *input_flags(inputs, tmp_path), "-o", tmp_path / "out")
    assert_close(load_arrays(tmp_path / "out"), EXPECTED)


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize("name", ["libabsent.so", "net.onnx"])
def test_what_is_no_library_is_refused(command, name, model):
    output = ["-o", "out"] if command == "run" else []
    assert name in run_rnnc(command, name, *output, expect=1, cwd=model.parent).stderr


def test_check_reports_each_output_and_saves_float64(model, tmp_path):
    result = run_rnnc("check", model, *input_flags(INPUTS, tmp_path), "-o", tmp_path / "out")
    assert set(re.findall(r"\w+", result.stdout)) >= set(EXPECTED)
    saved = load_arrays(tmp_path / "out")
    assert saved.keys() == EXPECTED.keys()
    for name, expected in EXPECTED.items():
        assert saved[name].dtype == np.float64
        np.testing.assert_allclose(saved[name], expected, rtol=0, atol=1e-12)


def test_check_fails_when_float32_is_not_enough(tmp_path):
    # A running sum, in which float32 loses the 1.
    one = np.ones((1, 1, 1), np.float32)
    layer = Layer("RNN", 1, activations=("Relu",), bias=False)
    network = Network([layer], input_size=1, fixed_weights={"W": one, "R": one})
    x = np.array([1e8, 1, -1e8], np.float32).reshape(3, 1, 1)
    path = save(network, tmp_path / "net.onnx")
    result = run_rnnc("check", path, *input_flags({"x": x}, tmp_path), expect=1)
    assert "hn" in result.stdout


def test_bench_reports_time_and_workspace(library):
    report = run_rnnc("bench", library, "--size", "T=4", "--size", "N=2", "--threads", 1).stdout
    assert re.search(r"\d ?[mµun]?s\b", report)
    assert "workspace" in report


@pytest.mark.skipif("sanitized" in str(RNNC), reason="ASan needs all of the address space")
def test_out_of_memory_is_an_error(library):
    sizes = ("--size", "T=1000000", "--size", "N=250")
    result = run_process("prlimit", f"--as={4 << 30}", RNNC, "bench", library, *sizes, expect=1)
    assert "memory" in result.stderr


@pytest.mark.parametrize(("opset", "warns"), [(8, True), (9, False), (29, False), (30, True)])
def test_opset_outside_the_range_gets_a_warning(opset, warns, tmp_path):
    model = save(parse("(float[2] x) => (float[2] y) { y = Relu(x) }", opset), tmp_path / "m.onnx")
    stderr = run_rnnc("compile", model, "--emit", "rnn", "-o", "-").stderr
    assert (f"warning: the model has opset {opset}" in stderr) == warns


def test_unknown_size_is_refused(library):
    assert "Depth" in run_rnnc("bench", library, "--size", "Depth=4", expect=1).stderr


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("rnn", "rnn."),
        ("sched", "sched."),
        ("loops", "scf."),
        ("llvm", "define "),
        ("asm", "_run:"),
    ],
)
def test_emit_prints_text_forms(form, mark, model):
    result = run_rnnc("compile", model, "--emit", form, "-o", "-", cwd=model.parent)
    assert mark in result.stdout
    assert list(model.parent.iterdir()) == [model]


@pytest.mark.parametrize(
    ("form", "name", "elf_type"), [("obj", "net.o", 1), ("lib", "libnet.so", 3)]
)
def test_emit_writes_binary_forms(form, name, elf_type, model, tmp_path):
    run_rnnc("compile", model, "--emit", form, "-o", tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert (data[:4], data[16]) == (b"\x7fELF", elf_type)


@pytest.mark.parametrize("form", ["rnn", "sched"])
def test_emitted_mlir_compiles_alone(form, model, tmp_path):
    run_rnnc("compile", model, *WAVEFRONT, "--emit", form, "-o", tmp_path / "net.mlir")
    model.unlink()
    run_rnnc("compile", tmp_path / "net.mlir", *WAVEFRONT, "-o", tmp_path / "libnet.so")
    assert_computes(rnnc.load(tmp_path / "libnet.so"), NETWORK, INPUTS)


def test_unwritable_output_is_an_error(model):
    result = run_rnnc("compile", model, "-o", "net.onnx/libnet.so", expect=1, cwd=model.parent)
    assert "net.onnx/" in result.stderr


@pytest.mark.parametrize(
    ("flag", "value", "named"),
    [
        ("--shape", "absent=5x3x7", "absent"),
        ("--shape", "x=5x3x40", "40"),
        ("--const", "absent=1", "absent"),
        ("--state", "h0=absent", "absent"),
        ("--state", "h0=hn_1", "hn_1"),
    ],
)
def test_flag_that_does_not_fit_the_model(flag, value, named, model):
    assert named in refusal(model.name, model.parent, flag, value)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "translate net.onnx",
        "compile",
        "run",
        "compile net.onnx -o libnet.so --fast",
        "compile net.onnx -o libnet.so --schedule diagonal",
        "compile net.onnx -o libnet.so --gemm blas",
        "compile net.onnx -o libnet.so --emit pdf",
        "compile net.onnx -o libnet.so --threads many",
        "compile net.onnx -o libnet.so --threads -1",
        "compile net.onnx -o libnet.so --shape x",
        "check net.onnx --size T=long",
    ],
)
def test_bad_usage_exits_with_2(line, model):
    assert run_rnnc(*line.split(), expect=2, cwd=model.parent).stderr
    assert list(model.parent.iterdir()) == [model]


def test_help_names_the_commands():
    words = set(run_rnnc("--help").stdout.split())
    assert words >= {"compile", "run", "check", "bench", "explain"}

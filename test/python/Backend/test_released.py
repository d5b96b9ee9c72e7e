"""Files and programs that were made with the first release still work. See test/released."""

import os
import platform
import runpy
import sys

import numpy as np
import pytest
import torch

import rnnc
from support.cli import BUILD, RNNC, ROOT, run_process, run_rnnc
from support.compare import assert_close

RELEASED = ROOT / "test" / "released"
CALLERS, EXPECTED = RELEASED / "callers", RELEASED / "expected"
INPUTS = {"crnn": ["audio"], "tagger": ["x", "h0", "len"]}

needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the released libraries are x86-64 binaries"
)


def arrays_in(folder):
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def assert_prints(printed, expected_file):
    """Each line is a name, and then numbers."""

    def parse(text):
        lines = enumerate(line.split() for line in text.splitlines())
        return {f"{index}: {name}": np.array(numbers, float) for index, (name, *numbers) in lines}

    assert_close(parse(printed), parse((EXPECTED / expected_file).read_text()))


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """A folder in which the released commands have run with the present compiler."""
    folder = tmp_path_factory.mktemp("rebuilt")
    for name in ("sources", "inputs"):
        (folder / name).symlink_to(RELEASED / name)
    env = os.environ | {"PATH": f"{RNNC.parent}{os.pathsep}{os.environ['PATH']}"}
    run_process("bash", CALLERS / "commands.sh", cwd=folder, env=env)
    return folder


@pytest.fixture(params=[pytest.param("released", marks=needs_x86), "rebuilt"])
def libraries(request):
    is_released = request.param == "released"
    return (RELEASED if is_released else request.getfixturevalue("rebuilt")) / "libraries"


def test_commands_give_the_same_outputs_and_seeded_weights(rebuilt):
    for model in INPUTS:
        assert_close(arrays_in(rebuilt / "outputs" / model), arrays_in(EXPECTED / model))
    weights = (RELEASED / "sources/tagger.safetensors").read_bytes()
    assert (rebuilt / "outputs/tagger.safetensors").read_bytes() == weights


@pytest.mark.parametrize("form", ["rnn", "sched"])
@pytest.mark.parametrize("model", INPUTS)
def test_saved_forms_compile(model, form):
    compiled = rnnc.compile(RELEASED / "ir" / f"{model}.{form}.mlir", threads=2)
    inputs = arrays_in(RELEASED / "inputs")
    outputs = compiled.run({name: inputs[name] for name in INPUTS[model]})
    assert_close(outputs, arrays_in(EXPECTED / model))


@needs_x86
@pytest.mark.parametrize(("model", "library"), [("crnn", "crnn"), ("tagger", "stream")])
def test_released_libraries_run_from_the_command_line(model, library, tmp_path):
    flags = [f"--input={name}={RELEASED}/inputs/{name}.npy" for name in INPUTS[model]]
    run_rnnc("run", RELEASED / "libraries" / f"lib{library}.so", *flags, "-o", tmp_path)
    assert_close(arrays_in(tmp_path), arrays_in(EXPECTED / model))


@needs_x86
def test_a_released_library_can_be_profiled():
    report = run_rnnc("bench", RELEASED / "libraries/libstream.so", "--profile").stdout
    assert "line 16" in report  # The recurrence.


def test_python_caller(libraries):
    printed = run_process(sys.executable, CALLERS / "caller.py", libraries).stdout
    assert_prints(printed, "python.txt")


def test_c_caller_with_the_released_headers(libraries, tmp_path):
    compiling = ["-std=c99", "-Wall", "-Werror", f"-I{RELEASED / 'libraries'}"]
    linking = [f"-L{libraries}", "-lcrnn", "-lstream", f"-Wl,-rpath,{libraries}"]
    run_process("clang-22", *compiling, CALLERS / "caller.c", *linking, "-o", tmp_path / "caller")
    assert_prints(run_process(tmp_path / "caller").stdout, "c.txt")


def test_cmake_caller(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run_process("cmake", "--install", BUILD, "--prefix", prefix)
    options = ("-GNinja", "-DCMAKE_C_COMPILER=clang-22", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_process("cmake", "-S", CALLERS, "-B", build, *options)
    run_process("cmake", "--build", build)
    assert_prints(run_process(build / "caller").stdout, "c.txt")


def test_torch_caller(capsys):
    # In this process, which has PyTorch loaded already.
    threads = torch.get_num_threads()
    try:
        runpy.run_path(str(CALLERS / "torch_caller.py"))
    finally:
        torch.set_num_threads(threads)
    assert_prints(capsys.readouterr().out, "torch.txt")

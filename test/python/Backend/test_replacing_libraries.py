"""A library is replaced whole or not at all, and its users do not notice."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rnnc
from support.cli import RNNC, run_process, run_rnnc
from support.compare import assert_close, assert_computes
from support.compiling import compile_library
from support.graphs import save
from support.networks import Layer, Network
from support.reference import evaluate

KILLER = Path(__file__).parents[1] / "hosts" / "kill_in_write.c"
OLD = Network([Layer("LSTM", 40)], outputs=("y",))
NEW = Network([Layer("GRU", 200)])  # about 500 kB
SMALL_FILES = ("prlimit", "--fsize=100000", "--core=0")
OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")
# Runs a command with the folder $1 on a disk of 256 kB, and copies what is left of it to $2.
ON_SMALL_DISK = """
folder=$1 after=$2; shift 2; cd "$folder"
mount -t tmpfs -o size=256k tmpfs "$folder" && cp ./* "$folder" || exit 99
"$@"; status=$?
cp -r "$folder" "$after"; exit $status
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return compile_library(OLD, tmp_path_factory.mktemp("original"), threads=1).parent


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "output")


@pytest.fixture
def recompile(folder, tmp_path, monkeypatch):
    """The command that replaces the library in `folder`."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for what a killed compiler leaves
    model = save(NEW, tmp_path / "new.onnx")
    return (RNNC, "compile", model, "-o", folder / "libnet.so", "--threads", 1)


@pytest.mark.parametrize("fatal_write", ["1", "2"])
def test_compile_killed_while_writing(fatal_write, folder, original, recompile, tmp_path):
    killer = tmp_path / "killer.so"
    run_process("clang-22", "-shared", "-fPIC", f'-DFOLDER="{folder}/"', KILLER, "-o", killer)
    environment = os.environ | {"LD_PRELOAD": str(killer), "FATAL_WRITE": fatal_write}
    run_process(*recompile, expect=-signal.SIGKILL, env=environment)
    assert contents(folder).items() >= contents(original).items()
    run_process(*recompile)
    assert_computes(rnnc.load(folder / "libnet.so"), NEW, NEW.inputs())


def test_file_size_limit_leaves_the_library_whole(folder, original, recompile):
    command = map(str, (*SMALL_FILES, *recompile))
    assert subprocess.run(list(command), capture_output=True, check=False).returncode != 0
    assert contents(folder) == contents(original)


def test_file_size_limit_gives_a_message(recompile):
    assert "File too large" in run_process(*SMALL_FILES, *recompile, expect=1).stderr


def test_full_disk(folder, original, recompile, tmp_path):
    probe = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", folder]
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not mount a tmpfs")
    after = tmp_path / "after"
    script = ("sh", "-c", ON_SMALL_DISK, "sh", folder, after)
    result = run_process(*OWN_MOUNTS, *script, *recompile, expect=1)
    assert "No space left" in result.stderr
    assert contents(after) == contents(original)


def test_stream_carries_on_while_its_library_is_recompiled(tmp_path):
    library, x = tmp_path / "libnet.so", OLD.inputs(20, 2)["x"]
    model = rnnc.compile(save(OLD, tmp_path / "old.onnx"), library, stream=True, threads=2)
    before = model.run({"x": x[:3]})["y"]
    run_rnnc("compile", save(NEW, tmp_path / "new.onnx"), "-o", library)
    after = model.run({"x": x[3:]})["y"]
    assert_close({"y": np.concatenate([before, after])}, evaluate(OLD, {"x": x}))
    assert_computes(rnnc.load(library), NEW, NEW.inputs())

"""With --cpu and --threads given, a library's bytes depend only on the model and the flags."""

import hashlib
import os
import platform
import shutil
from pathlib import Path

import pytest

from language.harness import EXAMPLES
from support.cli import COMPILER, run_process
from support.graphs import save
from support.networks import Layer, Network

FLAGS = ("--target", "x86_64-linux-gnu", "--cpu", "x86-64-v3", "--threads", 2)


def compile_to_digests(model, output, cwd, launcher=()):
    (cwd / output).mkdir(parents=True, exist_ok=True)
    seed = ("--seed", 0) if model.suffix == ".rnn" else ()
    library = output / "libnet.so"
    run_process(*launcher, COMPILER, "compile", model, *seed, *FLAGS, "-o", library, cwd=cwd)
    return {
        name: hashlib.sha256((cwd / output / name).read_bytes()).hexdigest()
        for name in ("libnet.so", "net.h")
    }


@pytest.fixture(scope="module", params=["net.rnn", "net.onnx"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / request.param
    if path.suffix == ".rnn":
        shutil.copy(EXAMPLES / "elman.rnn", path)
    else:
        save(Network([Layer("GRU", 64), Layer("RNN", 64)]), path)
    return path


@pytest.fixture(scope="module")
def expected(model):
    return compile_to_digests(Path(model.name), Path(), model.parent)


def test_folders_do_not_matter(model, expected, tmp_path):
    for name in ("another folder", "working"):
        (tmp_path / name).mkdir()
    moved = Path(shutil.copy(model, tmp_path / "another folder"))
    assert compile_to_digests(moved, tmp_path / "deep/output", tmp_path / "working") == expected


def test_the_compilers_cores_do_not_matter(model, expected, tmp_path):
    cores = os.sched_getaffinity(0)
    if len(cores) == 1:
        pytest.skip("there is only one core")
    launcher = ("taskset", "--cpu-list", min(cores))
    assert compile_to_digests(model, Path(), tmp_path, launcher) == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an older x86-64 CPU")
@pytest.mark.parametrize("model", ["net.rnn"], indirect=True)
def test_the_compilers_cpu_does_not_matter(model, expected, tmp_path):
    if b"__asan_init" in COMPILER.read_bytes():
        pytest.skip("qemu cannot map AddressSanitizer's shadow memory")
    launcher = ("qemu-x86_64", "-cpu", "Nehalem")
    assert compile_to_digests(model, Path(), tmp_path, launcher) == expected

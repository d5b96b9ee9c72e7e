"""Fixtures shared by the Python tests."""

import os
from pathlib import Path

import pytest

import rnnc
from support.audio import read_wav
from support.cli import ROOT, run_process
from support.graphs import save

# Teams then have all the threads that a test asks for, however few the cores.
os.environ["OMP_DYNAMIC"] = "false"
# Idle threads would spin on the cores that other tests need.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(scope="session", autouse=True)
def own_library_cache(tmp_path_factory):
    os.environ["RNNC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def find_shared(name):
    """Others' models and data live outside the project."""
    path = Path(os.environ.get("RNNC_TEST_DATA", ROOT.parent / "shared")) / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{path} is missing: set RNNC_TEST_DATA to a folder that holds {name}")
    return path


@pytest.fixture(scope="session")
def published_model():
    """Finds a published model by its path under models/."""
    return lambda name: find_shared(f"models/{name}")


@pytest.fixture(scope="session")
def recording():
    """Ten seconds of speech in noise, at 16 kHz."""
    return read_wav(find_shared("models/gtcrn/mix.wav"))


@pytest.fixture
def build(tmp_path):
    """Compiles a Network or an ONNX model with rnnc.compile's keywords."""

    def compile_model(model, **options):
        return rnnc.compile(save(model, tmp_path / "net.onnx"), **options)

    return compile_model


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("prefix")
    run_process("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")

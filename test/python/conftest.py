"""Fixtures shared by the Python tests."""

import os
from pathlib import Path

import pytest

import rnnc
from support.cli import ROOT
from support.graphs import save


@pytest.fixture(scope="session")
def published_model():
    """Finds a published model, which lives outside the project, by its path under models/."""
    folder = Path(os.environ.get("RNNC_TEST_DATA", ROOT.parent / "shared"))

    def find(name):
        path = folder / "models" / name
        if not path.is_file():
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{path} is missing: set RNNC_TEST_DATA to a folder that holds models/{name}")
        return path

    return find


@pytest.fixture
def build(tmp_path):
    """Compiles a Network or an ONNX model with rnnc.compile's keywords."""

    def compile_model(model, **options):
        return rnnc.compile(save(model, tmp_path / "net.onnx"), **options)

    return compile_model

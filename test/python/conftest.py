"""Fixtures shared by the Python tests."""

import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

ROOT = Path(__file__).resolve().parents[2]
# The tests check the very networks that the benchmarks time.
sys.path.insert(0, str(ROOT))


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

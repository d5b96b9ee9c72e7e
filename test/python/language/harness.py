"""Compiles and runs .rnn models through the command line."""

import numpy as np
from safetensors.numpy import save_file

from support.cli import ROOT, run_rnnc

EXAMPLES = ROOT / "examples" / "models"
# RWKV-7 takes long to compile, and has tests of its own.
QUICK_EXAMPLES = sorted({path.stem for path in EXAMPLES.glob("*.rnn")} - {"rwkv7"})
FORCED_SCHEDULES = ("sequential", "hidden", "slices", "wavefront", "bidirectional", "tasks")


def write_model(directory, source):
    """Saves the source byte for byte, with no translation of line ends."""
    path = directory / "model.rnn"
    path.write_bytes(source.encode())
    return path


def write_weights(directory, tensors):
    path = directory / "weights.safetensors"
    save_file(tensors, path)
    return path


def compile_model(model, tensors, directory, schedule="auto"):
    """Returns the path of a library named `model`, for two threads."""
    library = directory / "libmodel.so"
    weights = write_weights(directory, tensors)
    flags = ["--weights", weights, "--schedule", schedule, "--threads", "2"]
    run_rnnc("compile", model, "-o", library, *flags)
    return library


def assert_computes(library, inputs, expected):
    """The library gives exactly the expected outputs, each within 1e-4."""
    flags = []
    for name, value in inputs.items():
        path = library.parent / f"{name}.npy"
        np.save(path, value)
        flags += ["--input", f"{name}={path}"]
    results = library.parent / "results"
    run_rnnc("run", library, "-o", results, *flags)

    outputs = {path.stem: np.load(path) for path in results.glob("*.npy")}
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        assert outputs[name].shape == value.shape, name
        np.testing.assert_allclose(
            outputs[name], value, rtol=0, atol=1e-4, equal_nan=False, err_msg=name
        )

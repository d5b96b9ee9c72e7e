"""Compiles test models, and inspects the libraries that result."""

import re

import numpy as np

from support.cli import run_process, run_rnnc
from support.graphs import save


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def compile_library(model, folder, name="net", **options):
    """Compiles a Network or an ONNX model to folder/libNAME.so."""
    library = folder / f"lib{name}.so"
    run_rnnc("compile", save(model, folder / f"{name}.onnx"), "-o", library, *flags(options))
    return library


def refusal(model_name, folder, *arguments):
    """The message with which rnnc refuses a model, having left nothing behind.

    Paths are relative, since pytest's folder names would put the test's words in the message.
    """
    before = set(folder.iterdir())
    result = run_rnnc("compile", model_name, "-o", "libnet.so", *arguments, expect=1, cwd=folder)
    assert "error:" in result.stderr
    assert set(folder.iterdir()) == before
    return result.stderr


def input_flags(inputs, folder):
    """Saves the arrays, and returns the flags that pass them."""
    words = []
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        words += ["--input", f"{name}={folder / name}.npy"]
    return words


def load_arrays(folder):
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def needed_libraries(library):
    """The stems of the DT_NEEDED entries, such as libc."""
    listing = run_process("readelf", "--dynamic", library).stdout
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", listing))

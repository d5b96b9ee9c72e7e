"""Runs the compiler in a child process, so that no LLVM is loaded beside PyTorch's."""

import os
import re
import shutil
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ._model import Model
from ._native import Error

COMPILER = Path(__file__).parent / "bin" / "rnnc-compiler"


def compile(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    threads: int | None = None,
    schedule: str = "auto",
    gemm: str = "auto",
    precision: str = "f32",
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    state: Mapping[str, str] | None = None,
    stream: bool = False,
    train: bool = False,
    freeze: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    cpu: str | Sequence[str] | None = None,
    runtime_weights: bool = False,
    tune: bool = False,
    sizes: Mapping[str, int] | None = None,
) -> Model:
    """Compile a .onnx, .rnn or .mlir file and load the result. Keywords mirror the flags.

    Without `output`, the library lives in a temporary folder for as long as the model does.
    """
    options = {
        "threads": threads,
        "schedule": schedule,
        "gemm": gemm,
        "precision": precision,
        "weights": weights,
        "seed": seed,
        "cpu": cpu if cpu is None or isinstance(cpu, str) else ",".join(cpu),
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    flags += [f"--shape={name}={_axes(shape)}" for name, shape in (shapes or {}).items()]
    flags += [f"--const={name}={_numbers(value)}" for name, value in (constants or {}).items()]
    flags += [f"--state={name}={result}" for name, result in (state or {}).items()]
    flags += ["--stream"] if stream else []
    flags += ["--train"] if train else []
    flags += ["--runtime-weights"] if runtime_weights else []
    flags += ["--tune"] if tune else []
    flags += [f"--size={name}={size}" for name, size in (sizes or {}).items()]
    flags += [f"--freeze={name}" for name in freeze]
    if output is not None:
        return _compile_to(Path(output), model, flags)

    folder = tempfile.mkdtemp(prefix="rnnc-")
    try:
        compiled = _compile_to(Path(folder, "libmodel.so"), model, flags)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(compiled, shutil.rmtree, folder, ignore_errors=True)
    return compiled


def _axes(shape: Sequence[int | str | None]) -> str:
    # With commas, a name may have an x in it.
    axes = np.ravel(np.array(shape, object)).tolist()
    return "".join(f"{'?' if axis is None else axis}," for axis in axes)


def _numbers(values: ArrayLike) -> str:
    return ",".join(str(value) for value in np.ravel(values).tolist())


def run_compiler(
    model: str | os.PathLike[str], output: Path, flags: Sequence[str], users_flags: bool = True
) -> None:
    """Without `users_flags`, a flag that has no effect is not worth a warning."""
    command = [str(COMPILER), "compile", *flags, "-o", str(output.absolute()), "--", str(model)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    message = done.stderr.strip()
    if done.returncode != 0:
        raise Error(message or f"the compiler ended with status {done.returncode}")
    message = re.sub(r"(?m)^rnnc: tuning: .*\n?", "", message).strip()
    if not users_flags:
        message = re.sub(r"(?m)^rnnc: warning: --\S+ has no effect.*\n?", "", message).strip()
    if message:
        warnings.warn(message, stacklevel=4)


def _compile_to(output: Path, model: str | os.PathLike[str], flags: list[str]) -> Model:
    run_compiler(model, output, flags)
    return Model(output)

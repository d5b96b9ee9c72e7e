"""Compiles one model, makes a plan's calls, and compares the results with the oracle's."""

import io
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from support.cli import RNNC, TIMEOUT_SECONDS
from support.compare import assert_close

from . import feeds
from .oracle import expected_results
from .plans import SIZE_NAMES

RUNNER = Path(__file__).with_name("runner.py")


@dataclass(frozen=True)
class Fault:
    kind: str  # crash, hang, refused, refused call or mismatch; invalid if the generator erred
    message: str


def compiler_flags(plan):
    return [f"--threads={plan.threads}"] + ["--stream"] * plan.stream


def find_fault(model, plan):
    """The first fault, or None."""
    calls = [feeds.inputs_at(model, point) for point in plan.calls]
    try:
        expected = expected_results(model, calls)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        return Fault("invalid", str(error))
    streams = [[inputs] for inputs in calls]
    if plan.stream:
        streams = [feeds.in_chunks(model, *pair) for pair in zip(calls, plan.chunks, strict=True)]

    with tempfile.TemporaryDirectory(prefix="rnnc-graphs-") as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        try:
            command = [RNNC, "compile", "model.onnx", "-o", "libmodel.so", *compiler_flags(plan)]
            compiled = _run(command, cwd=folder)
            if compiled.returncode == 1:
                return Fault("refused", compiled.stderr.decode(errors="replace").strip())
            if compiled.returncode:
                return Fault("crash", f"the compiler {_ending(compiled)}")
            command = [sys.executable, "-P", RUNNER, Path(folder, "libmodel.so")]
            called = _run(command, input=pickle.dumps(streams))
        except subprocess.TimeoutExpired as error:
            return Fault("hang", str(error))
    return _judge(model, plan, called, expected)


def _run(command, **options):
    return subprocess.run(
        command, capture_output=True, timeout=TIMEOUT_SECONDS, check=False, **options
    )


def _ending(process):
    return f"ended with {process.returncode}: {process.stderr.decode(errors='replace').strip()}"


def _judge(model, plan, called, expected):
    answers = io.BytesIO(called.stdout)
    for number, wanted in enumerate(expected):
        place = " ".join(map("{}={}".format, SIZE_NAMES, plan.calls[number]))
        if plan.stream:
            place += f" in chunks {plan.chunks[number]}"
        if answers.tell() == len(called.stdout):
            return Fault("crash", f"at {place}: the library {_ending(called)}")
        answer = pickle.load(answers)
        if isinstance(answer, str):
            return Fault("refused call", f"at {place}: {answer}")
        time_axes = feeds.time_axes(model.graph.output) if plan.stream else {}
        for name, right in wanted.items():
            parts = [outputs[name] for outputs in answer]
            got = np.concatenate(parts, time_axes[name]) if name in time_axes else parts[-1]
            if difference := _difference(got, right):
                return Fault("mismatch", f"at {place}: {name} {difference}")
    return Fault("crash", f"at exit: the library {_ending(called)}") if called.returncode else None


def _difference(got, right):
    if (got.dtype, got.shape) != (right.dtype, right.shape):
        return f"is {got.dtype}{list(got.shape)}, not {right.dtype}{list(right.shape)}"
    if np.array_equal(got, right):
        return None
    errors = got != right
    if right.dtype.kind == "f":
        try:
            return assert_close({"": got}, {"": right})
        except AssertionError:
            errors = np.abs(got - right)
    worst = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
    return f"of {list(got.shape)} has {got[worst]!s} at {list(worst)}, not {right[worst]!s}"

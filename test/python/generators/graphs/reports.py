"""Describes failures, and saves and loads their models."""

import re

import onnx
import onnx.parser
import onnx.printer

from .plans import plan_for
from .trial import compiler_flags

COMMAND = "PYTHONPATH=test/python python -m generators.graphs"


def label(failure):
    return "+".join(map(str, failure.seeds))


def one_line(failure):
    message = failure.fault.message
    # Of a stack trace, the innermost named frames below those of the signal's handler.
    frames = re.findall(r"#\d+ 0x\w+ (?!llvm::sys::)([^(\n]+)\(", message)
    message = f"in {' < '.join(frames[:5])}" if frames else " ".join(message.split())
    return f"seed {label(failure)}: {failure.fault.kind}: {message[:300]}"


def in_full(failure):
    first, last = failure.seeds[0], failure.seeds[-1]
    return (
        f"seed {label(failure)}: {failure.fault.kind}: {failure.fault.message}\n"
        f"compiled with: {' '.join(compiler_flags(plan_for(first)))}\n"
        f"to reproduce: {COMMAND} {first} {last - first + 1} --verbose\n"
        f"{onnx.printer.to_text(failure.model)}"
    )


def save(failure, folder):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(failure.model, folder / f"{label(failure)}.onnx")
    (folder / f"{label(failure)}.onnxtxt").write_text(onnx.printer.to_text(failure.model))


def load(path):
    """A saved model, in either form, and the plan of the seed in its graph's name."""
    model = (
        onnx.parser.parse_model(path.read_text()) if path.suffix == ".onnxtxt" else onnx.load(path)
    )
    return model, plan_for(int(re.fullmatch(r"seed_(\d+)", model.graph.name)[1]))

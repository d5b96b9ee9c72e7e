"""Stacks of LSTM and GRU layers, as PyTorch exports them, against the peers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks import CACHE, ceilings
from benchmarks.engines import (
    Arrays,
    Runner,
    load_onnxruntime,
    load_openvino,
    load_rnnc,
    shapes_of,
)
from benchmarks.race import Contender, race
from benchmarks.report import Report, milliseconds, ratio_cell, time_cell

PEERS = ("onnxruntime", "openvino", "pytorch")


@dataclass(frozen=True)
class Stack:
    """The input size equals the hidden size."""

    cell: str
    layers: int
    hidden: int
    batch: int
    steps: int
    directions: int = 1

    def inputs(self) -> Arrays:
        shape = (self.steps, self.batch, self.hidden)
        return {"x": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


CASES = {
    "tiny": Stack("LSTM", layers=2, hidden=32, batch=1, steps=256),
    "small": Stack("LSTM", layers=2, hidden=128, batch=1, steps=100),
    "deep": Stack("LSTM", layers=8, hidden=256, batch=1, steps=100),
    "wide": Stack("LSTM", layers=2, hidden=1024, batch=1, steps=50),
    "batch4": Stack("LSTM", layers=4, hidden=256, batch=4, steps=100),
    "batch32": Stack("LSTM", layers=4, hidden=256, batch=32, steps=50),
    "gru": Stack("GRU", layers=4, hidden=256, batch=1, steps=100),
    "bilstm": Stack("LSTM", layers=6, hidden=256, batch=1, steps=100, directions=2),
    "bigru8": Stack("GRU", layers=3, hidden=256, batch=8, steps=100, directions=2),
    "step": Stack("LSTM", layers=2, hidden=128, batch=1, steps=1),
}


def export(case: str | Stack, path: str | Path) -> None:
    """Writes PyTorch's export: input x [T, N, hidden]; outputs y, hn and, for an LSTM, cn."""
    from benchmarks import torch_models

    torch_models.export_stack(CASES[case] if isinstance(case, str) else case, Path(path))


def cached_export(stack: Stack) -> Path:
    name = f"{stack.cell}_{stack.layers}x{stack.directions}x{stack.hidden}.onnx"
    path = CACHE / f"torch-{version('torch')}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        export(stack, unfinished)
        unfinished.replace(path)
    return path


def load_pytorch(stack: Stack, threads: int) -> Runner:
    from benchmarks import torch_models

    return torch_models.load_stack(stack, threads)


def limit(stack: Stack) -> tuple[float, str]:
    """The seconds that the matrix products need at the machine's ceilings, and those ceilings."""
    gates = {"LSTM": 4, "GRU": 3}[stack.cell]
    matrix = gates * stack.hidden**2
    matrix_bytes, matrix_flops = 4 * matrix, 2 * matrix * stack.batch
    share = matrix_bytes // ceilings.CORES
    peak, bandwidth = ceilings.peak_flops(), ceilings.read_bandwidth(share)

    # Each layer above the first reads all directions of the one below.
    input_products = 1 + (stack.layers - 1) * stack.directions
    step = input_products * matrix_flops / peak
    step += stack.layers * max(matrix_flops / peak, matrix_bytes / bandwidth)
    measured = f"{peak / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s at {share >> 10} KiB a core"
    return step * stack.steps * stack.directions, measured


def run(report: Report, cases: Sequence[str], peers: Sequence[str], rounds: int) -> None:
    names = ["rnnc", *peers]
    report.header(["Case", *names, "Speed-up over the fastest peer", "Limit", "Ceilings"])
    for case in cases:
        stack = CASES[case]
        path, inputs = cached_export(stack), stack.inputs()
        expected = load_onnxruntime(path, 1)(inputs)
        loaders = {
            "rnnc": partial(load_rnnc, path),
            "onnxruntime": partial(load_onnxruntime, path),
            "openvino": partial(load_openvino, path, shapes_of(inputs)),
            "pytorch": partial(load_pytorch, stack),
        }
        results = race([Contender(name, loaders[name], inputs, expected) for name in names], rounds)
        times = [time_cell(results, name) for name in names]
        speed_up = ratio_cell(results, results.fastest(peers), "rnnc")
        seconds, measured = limit(stack)
        report.row([case, *times, speed_up, milliseconds(seconds), measured])
        report.note_failures(case, results)

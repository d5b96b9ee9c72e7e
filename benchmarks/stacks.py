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
from benchmarks.report import ABSENT, Report, milliseconds, ratio_cell, time_cell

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
# Odd sizes, plain RNNs, narrow cells, small batches, and DeepBench's LSTMs.
OTHER_CASES = {
    "lstm-7": Stack("LSTM", layers=1, hidden=7, batch=1, steps=500),
    "lstm-100": Stack("LSTM", layers=3, hidden=100, batch=2, steps=77),
    "gru-333": Stack("GRU", layers=2, hidden=333, batch=5, steps=31),
    "bigru-50": Stack("GRU", layers=2, hidden=50, batch=13, steps=60, directions=2),
    "rnn-200": Stack("RNN", layers=3, hidden=200, batch=1, steps=120),
    "rnn-700": Stack("RNN", layers=1, hidden=700, batch=16, steps=40),
    "deepbench-512-1": Stack("LSTM", layers=1, hidden=512, batch=1, steps=25),
    "deepbench-512-4": Stack("LSTM", layers=1, hidden=512, batch=4, steps=25),
    "deepbench-256-1": Stack("LSTM", layers=1, hidden=256, batch=1, steps=150),
    "deepbench-256-2": Stack("LSTM", layers=1, hidden=256, batch=2, steps=150),
}
ALL_CASES = CASES | OTHER_CASES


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


def limit(stack: Stack) -> tuple[float, float, float]:
    """The seconds that the products need at the machine's ceilings, the same at its peak
    FLOP/s alone, and that peak."""
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[stack.cell]
    matrix = gates * stack.hidden**2
    matrix_bytes, matrix_flops = 4 * matrix, 2 * matrix * stack.batch
    share = max(matrix_bytes // ceilings.CORES // 4096, 1) * 4096
    peak, bandwidth = ceilings.peak_flops(), ceilings.read_bandwidth(share)

    # Each layer above the first reads all directions of the one below.
    input_products = 1 + (stack.layers - 1) * stack.directions
    steps, product = stack.steps * stack.directions, matrix_flops / peak
    step = input_products * product + stack.layers * max(product, matrix_bytes / bandwidth)
    return steps * step, steps * (input_products + stack.layers) * product, peak


def run(report: Report, cases: Sequence[str], peers: Sequence[str], rounds: int) -> None:
    names, speed_ups, peaks = ["rnnc", *peers], [], []
    report.header(["Case", *names, "Speed-up", "Limit", "Share of the limit", "Share of peak"])
    for case in cases:
        stack = ALL_CASES[case]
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
        speed_ups.append(ratio_cell(results, results.fastest(peers), "rnnc"))
        *bounds, peak = limit(stack)
        peaks.append(peak / 1e9)
        own = results.timings.get("rnnc")
        shares = [f"{bound / own.median:.0%}" if own else ABSENT for bound in bounds]
        report.row([case, *times, speed_ups[-1], milliseconds(bounds[0]), *shares])
        report.note_failures(case, results)
    report.note_mean(speed_ups)
    report.note(f"The peak measured {min(peaks):.0f} to {max(peaks):.0f} GFLOP/s.")

"""A batch of unequal lengths against the same batch with every row full."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks import CACHE
from benchmarks.engines import load_onnxruntime, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell
from benchmarks.stacks import Stack, cached_export

STACK = Stack("LSTM", layers=2, hidden=256, batch=32, steps=100)
SEED = 0  # fills 27% of the batch
SEQUENCE_LENS = 4  # the position among an ONNX LSTM's inputs


def ragged_lengths() -> NDArray[np.int32]:
    lengths = np.random.default_rng(SEED).lognormal(3.2, 0.6, STACK.batch)
    lengths[0] = STACK.steps
    return lengths.round().clip(1, STACK.steps).astype(np.int32)


def export_with_lengths() -> Path:
    model = onnx.load(cached_export(STACK))
    lengths = onnx.helper.make_tensor_value_info("lengths", onnx.TensorProto.INT32, ["N"])
    model.graph.input.append(lengths)
    for node in model.graph.node:
        if node.op_type == "LSTM":
            node.input[SEQUENCE_LENS] = lengths.name
    path = CACHE / "ragged.onnx"
    onnx.save(model, path)
    return path


def run(report: Report, rounds: int) -> None:
    path = export_with_lengths()
    reference = load_onnxruntime(path, 1)
    loaders = {"rnnc": partial(load_rnnc, path), "onnxruntime": partial(load_onnxruntime, path)}
    batches = {"ragged": ragged_lengths(), "full": np.full(STACK.batch, STACK.steps, np.int32)}
    contenders = []
    for batch, lengths in batches.items():
        inputs = STACK.inputs() | {"lengths": lengths}
        expected = reference(inputs)
        for engine, load in loaders.items():
            contenders.append(Contender(f"{engine} {batch}", load, inputs, expected))
    results = race(contenders, rounds)

    report.header(["Engine", "Ragged", "Full", "Ragged / full"])
    for engine in loaders:
        ragged, full = f"{engine} ragged", f"{engine} full"
        times = [time_cell(results, ragged), time_cell(results, full)]
        report.row([engine, *times, ratio_cell(results, ragged, full)])
    report.note(f"The ragged batch is {batches['ragged'].mean() / STACK.steps:.0%} full.")
    report.note_failures("ragged", results)

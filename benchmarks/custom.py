"""A cell that no framework has a kernel for: the layer-normalised LSTM, against PyTorch."""

from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmarks import CACHE, ROOT
from benchmarks.engines import Runner, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell
from benchmarks.stacks import Stack

MODEL = ROOT / "examples" / "models" / "layer_norm_lstm.rnn"
STACK = Stack("LSTM", layers=2, hidden=128, batch=1, steps=200)


def write_weights() -> Path:
    random, hidden = np.random.default_rng(1), STACK.hidden
    weights = {}
    for layer in range(1, STACK.layers + 1):
        for matrix in "WU":
            values = random.uniform(-1, 1, (4 * hidden, hidden)) / np.sqrt(hidden)
            weights[f"lstm.{layer}.{matrix}"] = values
        # With gains near 1 the recurrence amplifies float32 rounding past the tolerance.
        for norm, width in enumerate([4 * hidden, 4 * hidden, hidden]):
            weights[f"lstm.{layer}.norm.{norm}.g"] = random.uniform(0.4, 0.6, width)
            weights[f"lstm.{layer}.norm.{norm}.b"] = random.uniform(-0.1, 0.1, width)
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / "layer_norm_lstm.safetensors"
    save_file({name: values.astype(np.float32) for name, values in weights.items()}, path)
    return path


def load_pytorch(weights: Path, scripted: bool, threads: int) -> Runner:
    from benchmarks import torch_models

    return torch_models.load_layer_norm_lstm(weights, STACK.layers, scripted, threads)


def run(report: Report, rounds: int) -> None:
    weights, inputs = write_weights(), STACK.inputs()
    loaders = {
        "rnnc": partial(load_rnnc, MODEL, weights=weights),
        "TorchScript": partial(load_pytorch, weights, True),
        "eager": partial(load_pytorch, weights, False),
    }
    expected = loaders["eager"](1)(inputs)
    contenders = [Contender(name, load, inputs, expected) for name, load in loaders.items()]
    results = race(contenders, rounds)

    report.header(["Case", *loaders, "Speed-up", "Speed-up over eager"])
    times = [time_cell(results, name) for name in loaders]
    speed_ups = [ratio_cell(results, peer, "rnnc") for peer in ("TorchScript", "eager")]
    report.row([MODEL.stem, *times, *speed_ups])
    report.note_failures(MODEL.stem, results)

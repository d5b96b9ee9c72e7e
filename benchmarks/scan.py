"""One narrow linear recurrence over a million steps: `scan` against `sequential`."""

import re
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import CACHE, RNNC
from benchmarks.engines import Arrays, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell

STEPS, CHANNELS = 1_000_000, 16
SIMULATED_STEPS, SIMULATED_CORES = 100_000, 16
MODEL = f"""\
axis t: T
input a[t]: [{CHANNELS}], b[t]: [{CHANNELS}]
h[t] = a[t] * h[t-1] + b[t]
output y = h[t]
"""
RUNS = (("sequential", 1), ("scan", 1), ("scan", 2))


def draw_inputs() -> Arrays:
    """Decays near 1, so that a state lasts for many blocks."""
    random, shape = np.random.default_rng(0), (STEPS, 1, CHANNELS)
    a = 1 - 0.01 * random.random(shape, np.float32)
    return {"a": a, "b": 0.1 * random.standard_normal(shape, np.float32)}


def in_float64(inputs: Arrays) -> Arrays:
    a, y = inputs["a"].astype(np.float64), inputs["b"].astype(np.float64)
    for step in range(1, STEPS):
        y[step] += a[step] * y[step - 1]
    return {"y": y}


def simulated_speed_up(path: Path) -> str:
    options = [f"--threads={SIMULATED_CORES}", "--schedule=scan"]
    sizes = ["--size", f"T={SIMULATED_STEPS}", "--size", "N=1"]
    command = [str(RNNC), "explain", str(path), *options, *sizes]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return str(re.findall(r"predicted speed-up: ([\d.]+)x", text)[0])


def run(report: Report, rounds: int) -> None:
    path = CACHE / "scan.rnn"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(MODEL, encoding="utf-8")
    inputs = draw_inputs()
    expected = in_float64(inputs)
    contenders = [
        Contender(
            f"rnnc {schedule} {threads}",
            partial(load_rnnc, path, schedule=schedule),
            inputs,
            expected,
            (threads,),
        )
        for schedule, threads in RUNS
    ]
    results = race(contenders, rounds)

    names = [contender.name for contender in contenders]
    speed_ups = ["Speed-up over `sequential`", "Over `scan` on one thread"]
    report.header(["Schedule", "Time", *speed_ups, "Largest error"])
    for (schedule, _), name in zip(RUNS, names, strict=True):
        ratios = [ratio_cell(results, baseline, name) for baseline in names[:2]]
        error = f"{results.errors.get(name, np.nan):.1e}"
        report.row([f"`{schedule}`", time_cell(results, name), *ratios, error])
    report.note(
        f"Simulated, not measured: on {SIMULATED_CORES} cores and {SIMULATED_STEPS:,} steps,"
        f" `scan` is {simulated_speed_up(path)} times as fast as on one."
    )
    report.note_failures("scan", results)

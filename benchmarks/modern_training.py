"""Forward and backward of layers with a matrix state: rnnc, an eager loop and a chunked form."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.engines import Arrays, Runner
from benchmarks.memory import in_fresh_process, megabytes
from benchmarks.race import Contender, race
from benchmarks.report import ABSENT, Report, ratio_cell, time_cell

STEPS, BATCH = 512, 8
# The shape of one row's input in a step. Each head of the delta rule has q, k, v and two gates.
CASES = {"train-mamba": (256,), "train-delta": (8, 3 * 64 + 2), "train-mlstm": (256,)}
ENGINES = ("rnnc", "eager", "chunked")


def inputs_of(case: str) -> Arrays:
    shape = (STEPS, BATCH, *CASES[case])
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def load(case: str, engine: str, threads: int) -> Runner:
    from benchmarks import torch_modern_training

    return torch_modern_training.load(case, engine, threads)


def memory_growth(case: str, engine: str) -> float:
    """How far three steps raise a fresh process's resident memory, in MB."""
    step, inputs = load(case, engine, 2), inputs_of(case)
    before = megabytes("VmRSS")
    for _ in range(3):
        step(inputs)
    return megabytes("VmHWM") - before


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    peers = ENGINES[1:]
    speed_ups = [f"Speed-up over {peer}" for peer in peers]
    report.header(["Case", *ENGINES, *speed_ups, f"Peak MB, {' / '.join(ENGINES)}"])
    for case in cases:
        inputs = inputs_of(case)
        expected = load(case, "eager", 2)(inputs)
        contenders = [
            Contender(engine, partial(load, case, engine), inputs, expected) for engine in ENGINES
        ]
        results = race(contenders, rounds)
        memory = [
            f"{in_fresh_process(memory_growth, case, engine):.0f}"
            if engine in results.timings
            else ABSENT
            for engine in ENGINES
        ]
        times = [time_cell(results, engine) for engine in ENGINES]
        ratios = [ratio_cell(results, peer, "rnnc") for peer in peers]
        report.row([case, *times, *ratios, " / ".join(memory)])
        report.note_failures(case, results)

"""Each schedule on two threads against `sequential` on one, and oneDNN against native products."""

import re
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import RNNC
from benchmarks.engines import load_onnxruntime, load_rnnc
from benchmarks.race import Contender, Results, race
from benchmarks.report import ABSENT, Report, quartiles
from benchmarks.stacks import ALL_CASES, Stack, cached_export

FORCED = ("sequential", "hidden", "slices", "wavefront", "bidirectional", "tasks")


def predict(path: Path, stack: Stack, schedule: str) -> str | None:
    """The simulator's speed-up; None if the schedule finds nothing to exploit."""
    sizes = ["--size", f"T={stack.steps}", "--size", f"N={stack.batch}"]
    command = [str(RNNC), "explain", str(path), "--threads=2", f"--schedule={schedule}", *sizes]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if schedule != "auto" and f"schedule: {schedule} " not in text:
        return None
    return str(re.findall(r"predicted speed-up: ([\d.]+)x", text)[0])


def median_cell(results: Results, numerator: str | None, denominator: str) -> str:
    if numerator not in results.timings or denominator not in results.timings:
        return ABSENT
    return f"{quartiles(results, numerator, denominator)[1]:.2f}"


def run(report: Report, cases: Sequence[str], rounds: int, tunes: bool) -> None:
    shown = [*FORCED[1:], "auto"]
    ratios = ["`auto` / best", *(["`--tune` / best"] * tunes), "oneDNN / native"]
    report.header(["Case", *(f"`{name}`" for name in shown), *ratios])
    for case in cases:
        stack = ALL_CASES[case]
        path, inputs = cached_export(stack), stack.inputs()
        expected = load_onnxruntime(path, 1)(inputs)
        predicted = {name: found for name in shown if (found := predict(path, stack, name))}
        variants: dict[str, dict[str, Any]] = {
            name: {"schedule": name} for name in ("sequential", *predicted)
        }
        if tunes:
            variants["tuned"] = {"tune": True, "sizes": {"T": stack.steps, "N": stack.batch}}
        contenders = [
            Contender(
                f"rnnc {name}",
                partial(load_rnnc, path, **options),
                inputs,
                expected,
                (1 if name == "sequential" else 2,),
            )
            for name, options in (variants | {"onednn": {"gemm": "onednn"}}).items()
        ]
        results = race(contenders, rounds)
        cells = [
            f"{median_cell(results, 'rnnc sequential', f'rnnc {name}')} ({predicted[name]})"
            if name in predicted
            else ABSENT
            for name in shown
        ]
        best = results.fastest([f"rnnc {name}" for name in FORCED])
        cells += [
            median_cell(results, best, f"rnnc {n}") for n in ("auto", "tuned") if n in variants
        ]
        report.row([case, *cells, median_cell(results, "rnnc auto", "rnnc onednn")])
        report.note_failures(case, results)

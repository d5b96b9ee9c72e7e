"""Each schedule on two threads against `sequential` on one, and oneDNN against native products."""

import re
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import ROOT
from benchmarks.engines import load_onnxruntime, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import ABSENT, Report, ratio_cell, time_cell
from benchmarks.stacks import CASES, Stack, cached_export

SCHEDULES = ("sequential", "hidden", "slices", "wavefront", "bidirectional", "tasks", "auto")
BASELINE, NATIVE, ONEDNN = "rnnc baseline", "rnnc --gemm native", "rnnc --gemm onednn"


def predicted_speed_up(path: Path, stack: Stack, schedule: str) -> str:
    sizes = ["--size", f"T={stack.steps}", "--size", f"N={stack.batch}"]
    flags = ["--threads", "2", "--schedule", schedule, *sizes]
    command = [str(ROOT / "build/bin/rnnc"), "explain", str(path), *flags]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.search(r"predicted speed-up: ([\d.]+)x", text)
    if not found:
        raise ValueError(f"no prediction in the output of {' '.join(command)}")
    return found[1]


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    forced = {f"rnnc --schedule {schedule}": schedule for schedule in SCHEDULES}
    variants: dict[str, tuple[int, dict[str, Any]]] = {
        BASELINE: (1, {"schedule": "sequential"}),
        **{name: (2, {"schedule": schedule}) for name, schedule in forced.items()},
        NATIVE: (2, {"gemm": "native"}),
        ONEDNN: (2, {"gemm": "onednn"}),
    }
    report.header(["Case", "Variant", "Time", "Speed-up", "Predicted"])
    report.note("The baseline is `--schedule sequential` on one thread.")
    report.note("The speed-up of `--gemm onednn` is over `--gemm native`.")
    for case in cases:
        stack = CASES[case]
        path, inputs = cached_export(stack), stack.inputs()
        expected = load_onnxruntime(path, 1)(inputs)
        contenders = [
            Contender(name, partial(load_rnnc, path, **options), inputs, expected, (threads,))
            for name, (threads, options) in variants.items()
        ]
        results = race(contenders, rounds)
        for name in variants:
            speed_up = ratio_cell(results, NATIVE if name == ONEDNN else BASELINE, name)
            predictable = name in forced and name in results.timings
            predicted = predicted_speed_up(path, stack, forced[name]) if predictable else ABSENT
            label = name.removeprefix("rnnc ")
            report.row([case, label, time_cell(results, name), speed_up, predicted])
        report.note_failures(case, results)

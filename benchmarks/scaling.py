"""Compile time and memory of each stack, and how they and its time grow at ten times the size."""

import os
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import CACHE, RNNC
from benchmarks.memory import in_fresh_process, megabytes
from benchmarks.report import Report, milliseconds
from benchmarks.stacks import CASES, Stack, cached_export
from benchmarks.worker import time_calls_when_quiet

BASE = CASES["batch4"]
GROWN = {
    f"batch4, {field} x 10": replace(BASE, **{field: 10 * getattr(BASE, field)})
    for field in ("steps", "batch", "layers")
}


def measure(library: Path, other: Path, stack: Stack) -> tuple[float, float]:
    """A call's seconds, and the MB that loading and calling add, apart from the outputs."""
    import rnnc

    rnnc.load(other).run(CASES["tiny"].inputs())  # brings in libomp and its threads
    inputs = stack.inputs()
    before = megabytes("VmRSS")
    model = rnnc.load(library)
    outputs = model.run(inputs)
    resident = megabytes("VmRSS") - before - sum(a.nbytes for a in outputs.values()) / 1e6
    return time_calls_when_quiet(model.run, inputs), resident


def measure_compile(path: Path, library: Path) -> tuple[float, float]:
    """Its seconds, and its peak in MB."""
    start = time.perf_counter()
    with subprocess.Popen([RNNC, "compile", path, "-o", library]) as compiler:
        _, status, usage = os.wait4(compiler.pid, 0)
    if status != 0:
        raise SystemExit(f"error: {path} does not compile")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def run(report: Report) -> None:
    memory = ["Weights, MB", "Workspace, MB", "Resident, MB", "Resident / (weights + workspace)"]
    report.header(["Case", "Compile, s", "Compiler's peak, MB", "Time", *memory])
    library, other = CACHE / "libscaling.so", CACHE / "libother.so"
    subprocess.run([RNNC, "compile", cached_export(CASES["tiny"]), "-o", other], check=True)
    for case, stack in (CASES | GROWN).items():
        path = cached_export(stack)
        # A child's peak starts at its parent's, and this process holds PyTorch.
        compiling, peak = in_fresh_process(measure_compile, path, library)
        sizes = [f"--size=T={stack.steps}", f"--size=N={stack.batch}"]
        text = subprocess.check_output([str(RNNC), "bench", str(library), *sizes], text=True)
        weights = path.stat().st_size / 1e6
        workspace = int(re.findall(r"workspace: (\d+)", text)[0]) / 1e6
        seconds, resident = in_fresh_process(measure, library, other, stack)
        figures = (weights, workspace, resident, resident / (weights + workspace))
        report.row(
            [
                case,
                f"{compiling:.1f}",
                f"{peak:.0f}",
                milliseconds(seconds),
                *map("{:.2f}".format, figures),
            ]
        )

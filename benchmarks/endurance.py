"""Memory over a long life, time with more threads than cores, and CPU use when idle."""

import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import CACHE, RNNC
from benchmarks.memory import in_fresh_process, megabytes
from benchmarks.report import Report, milliseconds
from benchmarks.stacks import CASES, Stack, cached_export
from benchmarks.worker import time_calls_when_quiet

CALLS, CYCLES, WARM_UP = 1_000_000, 1000, 20
STEP = replace(CASES["tiny"], steps=1)
PARALLEL = CASES["batch4"]


def compile_stack(stack: Stack, name: str, *flags: str) -> Path:
    library = CACHE / f"libendurance_{name}.so"
    subprocess.run([RNNC, "compile", cached_export(stack), "-o", library, *flags], check=True)
    return library


def resident_around_calls(library: Path, cycles: int, reload: bool) -> tuple[float, float]:
    """Resident MB before and after. With `reload`, each call loads and unloads the library."""
    import rnnc

    inputs, model = STEP.inputs(), None if reload else rnnc.load(library)

    def resident_after(count: int) -> float:
        for _ in range(count):
            (model or rnnc.load(library)).run(inputs)
        return megabytes("VmRSS")

    figures = resident_after(WARM_UP), resident_after(cycles)
    if reload and library.name in Path("/proc/self/maps").read_text():
        raise RuntimeError(f"{library} was never unloaded")
    return figures


def seconds_on_two_cores(library: Path, capped: bool) -> float:
    import rnnc

    # OpenMP reads both when the library brings it in.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ.pop("OMP_DYNAMIC", None)
    if not capped:
        os.environ["OMP_DYNAMIC"] = "false"
    model, inputs = rnnc.load(library), PARALLEL.inputs()
    model.run(inputs)
    return time_calls_when_quiet(model.run, inputs)


def idle_cpu_seconds(library: Path) -> float:
    """Over one second, from half a second after a call."""
    import rnnc

    model = rnnc.load(library)
    model.run(PARALLEL.inputs())
    time.sleep(0.5)
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def run(report: Report) -> None:
    report.header(["Trial", "Figure", "From"])
    stream = compile_stack(STEP, "stream", "--threads=2", "--stream")
    two = compile_stack(PARALLEL, "two", "--threads=2")
    eight = compile_stack(PARALLEL, "eight", "--threads=8")
    # Forced, so that each cycle uses a team, small as the model is.
    team = compile_stack(STEP, "team", "--threads=2", "--schedule=hidden")

    for trial, library, count, reload in [
        ("streaming calls", stream, CALLS, False),
        ("load-run-unload cycles", team, CYCLES, True),
    ]:
        before, after = in_fresh_process(resident_around_calls, library, count, reload)
        growth, figures = f"{after - before:+.2f} MB", f"{before:.2f} MB, then {after:.2f} MB"
        report.row([f"Resident memory over {count:,} {trial}", growth, figures])

    base = in_fresh_process(seconds_on_two_cores, two, True)
    for setting, capped in [("", True), (", `OMP_DYNAMIC=false`", False)]:
        seconds = in_fresh_process(seconds_on_two_cores, eight, capped)
        trial = f"Time for 8 threads over 2, on two cores{setting}"
        times = f"{milliseconds(seconds)} ms and {milliseconds(base)} ms"
        report.row([trial, f"{seconds / base:.2f}", times])

    idle = f"{in_fresh_process(idle_cpu_seconds, two) * 1e3:.2f} ms"
    report.row(["CPU time of an idle context", idle, "One second, from 0.5 s after a call"])
    report.note("Memory is measured on the stack `tiny`, a step at a time; the rest on `batch4`.")

"""The default team against one thread, beside one busy process on each core."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import CACHE, RNNC
from benchmarks.memory import in_fresh_process
from benchmarks.report import Report, milliseconds
from benchmarks.stacks import ALL_CASES, cached_export

CASES = ("tiny", "small", "deep", "batch4", "bilstm", "deepbench-256-1")
ROUND_SECONDS = 2
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**5))"


@contextmanager
def busy_neighbours() -> Iterator[None]:
    neighbours = []
    try:
        for core in os.sched_getaffinity(0):
            neighbours.append(subprocess.Popen([sys.executable, "-c", SPIN]))
            os.sched_setaffinity(neighbours[-1].pid, [core])
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def time_every_call(library: Path, case: str, threads: int | None) -> list[float]:
    """From the second call on, since the first one allocates the workspace."""
    import rnnc

    model, inputs = rnnc.load(library, threads), ALL_CASES[case].inputs()
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < deadline:
        model.run(inputs)
        times.append(time.perf_counter() - start)
    return times[1:]


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    report.header(["Case", "Median, default", "One thread", "Ratio", "99th", "One thread", "Ratio"])
    for case in cases:
        library = CACHE / f"libneighbours_{case}.so"
        subprocess.run([RNNC, "compile", cached_export(ALL_CASES[case]), "-o", library], check=True)
        times: dict[int | None, list[float]] = {None: [], 1: []}
        with busy_neighbours():
            for _ in range(rounds):
                for threads, calls in times.items():
                    calls += in_fresh_process(time_every_call, library, case, threads)
        cells = [case]
        for share in (50, 99):
            team, alone = (float(np.percentile(calls, share)) for calls in times.values())
            cells += [milliseconds(team), milliseconds(alone), f"{team / alone:.2f}"]
        report.row(cells)
    report.note(f"Each round is {ROUND_SECONDS} s of calls in a new process.")

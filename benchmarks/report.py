"""Prints results as a Markdown table, a row at a time."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.race import Results

ABSENT = "n/a"


def time_cell(results: Results, name: str) -> str:
    """The median time in ms, and the thread count."""
    if name in results.failures:
        return "failed"
    timing = results.timings[name]
    return f"{milliseconds(timing.median)} ({timing.threads})"


def milliseconds(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.3g}'):g}"


def ratio_cell(results: Results, numerator: str | None, denominator: str) -> str:
    """The median of the rounds' ratios of time, and their quartiles."""
    if numerator not in results.timings or denominator not in results.timings:
        return ABSENT
    pairs = zip(results.timings[numerator].rounds, results.timings[denominator].rounds, strict=True)
    low, median, high = statistics.quantiles([a / b for a, b in pairs], method="inclusive")
    return f"{median:.2f} [{low:.2f}, {high:.2f}]"


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    parts = [f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"]
    for package in ("onnxruntime", "openvino", "torch"):
        with suppress(PackageNotFoundError):
            parts.append(f"{package} {version(package)}")
    return "; ".join(parts)


class Report:
    def __init__(self) -> None:
        self.rnnc_failed = False
        self._notes: list[str] = []

    def header(self, columns: Sequence[str]) -> None:
        self.row(columns)
        print("|---" * len(columns) + "|")

    def row(self, cells: Sequence[str]) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def note(self, text: str) -> None:
        self._notes.append(" ".join(text.split()))

    def note_failures(self, case: str, results: Results) -> None:
        for name, reason in results.failures.items():
            self.note(f"{case}, {name} failed: {reason}")
            self.rnnc_failed |= name.startswith("rnnc")

    def finish(self, rounds: int) -> None:
        print(f"\nTimes are ms (threads). Ratios are median [quartiles] of {rounds} paired rounds.")
        print(f"{describe_machine()}.\n")
        for note in self._notes:
            print(f"- {note}")

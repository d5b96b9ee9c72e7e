"""Prints results as a Markdown table, a row at a time."""

import os
import platform
import re
import statistics
import textwrap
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


def quartiles(results: Results, numerator: str, denominator: str) -> list[float]:
    """Of the rounds' ratios of time."""
    pairs = zip(results.timings[numerator].rounds, results.timings[denominator].rounds, strict=True)
    return statistics.quantiles([a / b for a, b in pairs], method="inclusive")


def ratio_cell(results: Results, numerator: str | None, denominator: str) -> str:
    if numerator not in results.timings or denominator not in results.timings:
        return ABSENT
    low, median, high = quartiles(results, numerator, denominator)
    return f"{median:.2f} [{low:.2f}, {high:.2f}]"


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    # A virtual machine may give the same name to several generations.
    model, family = (
        re.search(rf"^{field}\s*: (.*)", info, re.MULTILINE)
        for field in ("model name", "cpu family")
    )
    name = (model[1] if model else platform.machine()) + (
        f" (family {family[1]})" if family else ""
    )
    parts = [f"{name}, {len(os.sched_getaffinity(0))} cores"]
    for package in ("onnxruntime", "openvino", "torch"):
        with suppress(PackageNotFoundError):
            parts.append(f"{package} {version(package)}")
    return "; ".join(parts)


class Report:
    def __init__(self) -> None:
        self.rnnc_failed = False
        self.lines: list[str] = []
        self._notes: list[str] = []

    def _print(self, line: str) -> None:
        self.lines.append(line)
        print(line, flush=True)

    def header(self, columns: Sequence[str]) -> None:
        self.row(columns)
        self._print("|---" * len(columns) + "|")

    def row(self, cells: Sequence[str]) -> None:
        self._print(f"| {' | '.join(cells)} |")

    def note(self, text: str) -> None:
        self._notes.append(" ".join(text.split()))

    def note_failures(self, case: str, results: Results) -> None:
        for name, reason in results.failures.items():
            self.note(f"{case}, {name} failed: {textwrap.shorten(reason, 100)}")
            self.rnnc_failed |= name.startswith("rnnc")

    def note_mean(self, speed_ups: Sequence[str], of: str = "") -> None:
        """Takes cells from `ratio_cell`."""
        if medians := [float(cell.split()[0]) for cell in speed_ups if cell != ABSENT]:
            mean = statistics.geometric_mean(medians)
            self.note(f"Geometric mean{of}: **{mean:.2f}**. Lowest: {min(medians):.2f}.")

    def finish(self, command: str) -> None:
        self._print("")
        for note in [*self._notes, f"`{command}`, on {describe_machine()}."]:
            self._print(f"- {note}")

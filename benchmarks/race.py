"""Checks contenders' results, then times them in alternating rounds."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np

from benchmarks.engines import Arrays, Runner
from benchmarks.worker import ContenderError, Worker

TOLERANCE = 1e-4
TRIAL_ROUNDS = 3


@dataclass(frozen=True)
class Contender:
    name: str
    load: Callable[[int], Runner]  # takes the thread count; must pickle
    inputs: Arrays
    expected: Arrays
    thread_counts: tuple[int, ...] = (1, 2)
    is_exact: bool = True  # or else its error is only recorded


@dataclass(frozen=True)
class Timing:
    threads: int
    rounds: list[float]  # seconds a call

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class Results:
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)

    def fastest(self, names: Sequence[str]) -> str | None:
        timed = [name for name in names if name in self.timings]
        return min(timed, key=lambda name: self.timings[name].median, default=None)


def largest_error(outputs: Arrays, contender: Contender) -> float:
    largest = 0.0
    for name, reference in contender.expected.items():
        if name not in outputs or outputs[name].shape != reference.shape:
            raise ContenderError(f"no output '{name}' of shape {reference.shape}")
        error = float(np.abs(outputs[name] - reference.astype(np.float64)).max())
        if contender.is_exact and not np.allclose(outputs[name], reference, TOLERANCE, TOLERANCE):
            raise ContenderError(f"output '{name}' is wrong by {error:.2g}")
        largest = max(error, largest)
    return largest


def alternate(workers: Sequence[Worker], rounds: int) -> list[Timing]:
    """Gives each worker one turn a round. The order flips, so that drift favours nobody."""
    times: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for index in range(rounds):
        for worker in reversed(workers) if index % 2 else workers:
            times[worker].append(worker.time())
    return [Timing(worker.threads, times[worker]) for worker in workers]


def best_thread_count(workers: Sequence[Worker]) -> Worker:
    if len(workers) == 1:
        return workers[0]
    medians = [timing.median for timing in alternate(workers, TRIAL_ROUNDS)]
    return workers[medians.index(min(medians))]


def race(contenders: Sequence[Contender], rounds: int) -> Results:
    results = Results()
    with ExitStack() as stack:
        teams = {
            contender.name: [
                stack.enter_context(closing(Worker(contender.load, threads)))
                for threads in contender.thread_counts
            ]
            for contender in contenders
        }
        for contender in contenders:
            try:
                for worker in teams[contender.name]:
                    outputs = worker.outputs(contender.inputs)
                    results.errors[contender.name] = largest_error(outputs, contender)
            except ContenderError as error:
                results.failures[contender.name] = str(error)
                for worker in teams.pop(contender.name):
                    worker.close()
        finalists = [best_thread_count(workers) for workers in teams.values()]
        results.timings = dict(zip(teams, alternate(finalists, rounds), strict=True))
    return results

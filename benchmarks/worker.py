"""A contender's process, which is frozen whenever it is not being timed."""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.engines import Arrays, Runner

SETTLING_CALLS = 3  # TorchScript optimises a function after profiling its first calls
WARM_UP_SECONDS = 0.01
TURN_SECONDS = 0.04


class ContenderError(Exception):
    """A contender refused the model, crashed or gave wrong results."""


def time_calls(run: Runner, inputs: Arrays, seconds: float) -> float:
    """The median time of a call, over at least one call and at least `seconds`."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        run(inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_calls_when_quiet(run: Runner, inputs: Arrays) -> float:
    """For a time that has no rival to be paired with: the best of ten medians."""
    return min(time_calls(run, inputs, 0.25) for _ in range(10))


def serve(parent: Connection, load: Callable[[int], Runner], threads: int) -> None:
    """Answers the inputs with the outputs, and each later message with a time."""
    try:
        run = load(threads)
        inputs = parent.recv()
        for _ in range(SETTLING_CALLS):
            outputs = run(inputs)
        parent.send(outputs)
        while parent.recv():
            time_calls(run, inputs, WARM_UP_SECONDS)
            parent.send(time_calls(run, inputs, TURN_SECONDS))
    except Exception as error:
        parent.send(ContenderError(f"{type(error).__name__}: {error}"))
        parent.recv()  # stay until the parent has read the message and ends this process


class Worker:
    def __init__(self, load: Callable[[int], Runner], threads: int) -> None:
        self.threads = threads
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, load, threads), daemon=True)
        self._process.start()
        theirs.close()

    def outputs(self, inputs: Arrays) -> Arrays:
        """Must come first, and only once."""
        outputs: Arrays = self._ask(inputs)
        return outputs

    def time(self) -> float:
        return float(self._ask(True))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _ask(self, message: object) -> Any:
        pid = self._process.pid
        assert pid is not None
        try:
            os.kill(pid, signal.SIGCONT)
            self._connection.send(message)
            answer = self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
            raise ContenderError(f"crashed with exit code {self._process.exitcode}") from None
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if isinstance(answer, ContenderError):
            raise answer
        return answer

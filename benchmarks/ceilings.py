"""The machine's peak arithmetic rate and cache bandwidth, with both cores at work."""

import ctypes
import mmap
import os
import platform
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks import CACHE

CORES = 2
ATTEMPTS = 5
SECONDS = ctypes.c_double(0.02)


def compile_probes(path: Path, *more: str) -> ctypes.CDLL:
    """Builds ceilings.c for this CPU, with `more` sources and flags, and loads it."""
    source = Path(__file__).with_suffix(".c")
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    if platform.machine() == "x86_64":
        # For Intel's CPUs, Clang would otherwise halve each 512-bit vector.
        flags.append("-mprefer-vector-width=512")
    subprocess.run(["clang-22", *flags, source, *more, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.flopsPerSecond.restype = library.bytesPerSecond.restype = ctypes.c_double
    return library


@cache
def _probes() -> ctypes.CDLL:
    CACHE.mkdir(parents=True, exist_ok=True)
    return compile_probes(CACHE / "libceilings.so")


def _best_total(rate_of_core: Callable[[int], float]) -> float:
    allowed = sorted(os.sched_getaffinity(0))

    def pinned(core: int) -> float:
        # The kernel may leave short-lived threads on one core. Neighbouring numbers can be two
        # threads of a core, so pinning is safe only where there is no choice.
        if len(allowed) == CORES:
            os.sched_setaffinity(0, {allowed[core]})
        return rate_of_core(core)

    with ThreadPoolExecutor(CORES) as pool:  # ctypes releases the GIL
        return max(sum(pool.map(pinned, range(CORES))) for _ in range(ATTEMPTS))


def peak_flops() -> float:
    probe = _probes().flopsPerSecond
    return _best_total(lambda _: probe(SECONDS))


def read_bandwidth(size: int) -> float:
    """Bytes a second when each core reads `size` bytes of its own, over and over."""
    probe = _probes().bytesPerSecond
    buffers = [(ctypes.c_char * size).from_buffer(mmap.mmap(-1, size)) for _ in range(CORES)]
    for buffer in buffers:
        ctypes.memset(buffer, 1, size)  # gives each page memory of its own
    return _best_total(lambda core: probe(buffers[core], ctypes.c_size_t(size), SECONDS))

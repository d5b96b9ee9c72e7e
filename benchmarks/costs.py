"""Prints this CPU's entries for lib/Target/Description.cpp. Run it as scripts/measure-cpu."""

import ctypes
import math
import mmap
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.ceilings import ATTEMPTS, SECONDS, compile_probes

KIB, MIB = 1 << 10, 1 << 20
# The first macro that is defined names the unit, as in Processor::description.
UNITS = {"__aarch64__": "Neon", "__AVX512BW__": "Avx512", "__AVX2__": "Avx2", "__AVX__": "Avx"}


def identify() -> tuple[str, str]:
    """LLVM's name for this CPU, and its vector unit."""
    flag = "-mcpu=native" if os.uname().machine == "aarch64" else "-march=native"
    command = ["clang-22", flag, "-v", "-dM", "-E", "-x", "c", os.devnull]
    clang = subprocess.run(command, capture_output=True, text=True, check=True)
    unit = next((UNITS[macro] for macro in UNITS if macro in clang.stdout.split()), "Sse")
    return re.findall(r"-target-cpu (\S+)", clang.stderr)[0], unit


def cache_sizes(core: int) -> tuple[int, int]:
    """The bytes of a core's second level, and of the last level that it reaches."""
    folder = Path(f"/sys/devices/system/cpu/cpu{core}/cache")
    sizes = {
        int(size.with_name("level").read_text()): int(size.read_text().rstrip("K\n")) * KIB
        for size in folder.glob("index*/size")
    }
    if 2 not in sizes:
        sys.exit(f"error: {folder} does not give the size of the second-level cache")
    return sizes[2], sizes[max(sizes)]


def load_probes() -> ctypes.CDLL:
    for name in [name for name in os.environ if name.startswith(("OMP_", "KMP_", "GOMP_"))]:
        del os.environ[name]
    os.environ.update(OMP_PLACES="cores", OMP_PROC_BIND="close")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_suffix(".c")
        return compile_probes(Path(folder) / "libcosts.so", str(source), "-fopenmp")


def attempts(probe: "ctypes._NamedFuncPointer", *arguments: object) -> list[float]:
    probe.restype = ctypes.c_double
    return [probe(*arguments, SECONDS) for _ in range(2 * ATTEMPTS)]


def read_rate(probes: ctypes.CDLL, size: int) -> float:
    """Bytes a second, from huge pages where there are any, as large weights are read."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        memory.madvise(mmap.MADV_HUGEPAGE)
    data = (ctypes.c_char * size).from_buffer(memory)
    ctypes.memset(data, 1, size)
    return max(attempts(probes.bytesPerSecond, data, ctypes.c_size_t(size)))


def measure_costs(probes: ctypes.CDLL, core_cache: int, shared_cache: int) -> dict[str, float]:
    """The fields of target::Costs, in their order. Noise only slows, so the best attempt counts."""
    clock = 1 / min(attempts(probes.cycle))
    costs = {"cyclesPerSecond": clock}
    for field, size in {
        "coreCacheRate": core_cache // 2,
        "sharedCacheRate": min(4 * core_cache, (core_cache + shared_cache) // 2),
        "memoryRate": min(8 * shared_cache, 1024 * MIB),
    }.items():
        costs[field] = read_rate(probes, size) / clock
    for field in ("lineTransfer", "handOff", "forkAndJoin", "task"):
        costs[field] = min(attempts(probes[field])) * clock
    return costs


def spell_bytes(size: int) -> str:
    return f"{size // MIB} * mib" if size % MIB == 0 else f"{size // KIB} * kib"


def main() -> None:
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        sys.exit("error: measuring what threads pay to work together needs two cores")
    name, unit = identify()
    caches = cache_sizes(min(cores))
    probes = load_probes()
    costs = measure_costs(probes, *caches)
    macs = max(attempts(probes.flopsPerSecond)) / 2 / costs["cyclesPerSecond"]

    variable = re.sub(r"-(.)", lambda match: match[1].upper(), name) + "Costs"
    print(f"static constexpr Costs {variable} = {{")
    print(",\n".join(f"    .{field} = {float(f'{x:.3g}'):g}" for field, x in costs.items()) + "};")
    print(f"\n// Measured: {macs:.1f} multiply-adds in a cycle.")
    peak = 2 ** round(math.log2(macs))
    print(f'row("{name}", {unit}, {peak}, {", ".join(map(spell_bytes, caches))}, {variable}),')


if __name__ == "__main__":
    main()

"""A threaded library inside programs that nest, fork, unload and start threads of their own."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

from support.cli import run_process
from support.compare import assert_close
from support.compiling import compile_library, needed_libraries
from support.networks import Layer, Network
from support.reference import evaluate

SOURCE = Path(__file__).parents[1] / "hosts" / "host.c"
STEPS, BATCH = 24, 3
RUNTIMES = {"llvm": "libomp.so.5", "gnu": "libgomp.so.1"}
NETWORK = Network([Layer("LSTM", 50), Layer("GRU", 70), Layer("RNN", 40)], outputs=("y",))
OTHER = Network([Layer("GRU", 33), Layer("LSTM", 20)], outputs=("y",))

each_runtime = pytest.mark.parametrize("openmp", RUNTIMES)
# One waits for neighbours, the other for the whole team.
each_schedule = pytest.mark.parametrize("schedule", ["wavefront", "hidden"])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    @functools.cache
    def compile_once(openmp, schedule, other=False):
        folder = tmp_path_factory.mktemp("library")
        options = {"threads": 3, "openmp": openmp, "schedule": schedule}
        path = compile_library(OTHER if other else NETWORK, folder, **options)
        assert RUNTIMES[openmp].split(".")[0] in needed_libraries(path)
        return path

    return compile_once


@pytest.fixture(scope="module")
def executable(library, tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "host"
    headers = library("llvm", "wavefront").parent
    sizes = (f"-DJOB_STEPS={STEPS}", f"-DJOB_BATCH={BATCH}")
    run_process("clang-22", "-Wall", "-Werror", *sizes, "-I", headers, SOURCE, "-o", path)
    return path


@pytest.fixture
def host(executable, tmp_path):
    """Runs a scenario, and checks every call of each job against that job's network."""

    def run(*arguments, jobs, launcher=(), env=None):
        inputs = [network.inputs(STEPS, BATCH, seed=job) for job, network in enumerate(jobs)]
        for job, arrays in enumerate(inputs):
            arrays["x"].tofile(tmp_path / f"x{job}")
        result = run_process(*launcher, executable, *arguments, cwd=tmp_path, env=env)
        for job, network in enumerate(jobs):
            expected = evaluate(network, inputs[job])
            calls = np.fromfile(tmp_path / f"y{job}", np.float32).reshape(-1, *expected["y"].shape)
            assert len(calls) > 0
            for y in calls:
                assert_close({"y": y}, expected)
        return result.stdout

    return run


@each_runtime
@each_schedule
@pytest.mark.parametrize("hosts_openmp", RUNTIMES)
@pytest.mark.parametrize("levels", ["1", "2"])
def test_call_from_inside_a_parallel_region(openmp, schedule, hosts_openmp, levels, library, host):
    arguments = (library(openmp, schedule), RUNTIMES[hosts_openmp])
    environment = os.environ | {"OMP_MAX_ACTIVE_LEVELS": levels}
    host("region", *arguments, jobs=[NETWORK] * 3, env=environment)


@each_runtime
@each_schedule
@pytest.mark.parametrize("setting", [{}, {"KMP_INIT_AT_FORK": "FALSE"}], ids=["plain", "sklearn"])
def test_parent_and_child_carry_on_after_fork(openmp, schedule, setting, library, host):
    paths = (library(openmp, schedule), library(openmp, "hidden", other=True))
    environment = {k: v for k, v in os.environ.items() if k != "KMP_INIT_AT_FORK"} | setting
    host("fork", *paths, jobs=[NETWORK, NETWORK, OTHER, NETWORK], env=environment)


@each_runtime
@each_schedule
def test_program_carries_on_after_dlclose(openmp, schedule, library, host):
    host("unload", library(openmp, schedule), 3, jobs=[NETWORK] * 3)


@each_runtime
@each_schedule
def test_eight_threads_with_a_context_each(openmp, schedule, library, host):
    host("threads", library(openmp, schedule), 8, jobs=[NETWORK] * 8)


@pytest.mark.parametrize(
    ("openmp", "schedule"), [("llvm", "hidden"), ("llvm", "tasks"), ("gnu", "hidden")]
)
def test_short_lived_threads_keep_their_cores(openmp, schedule, library, host):
    host("short-lived", library(openmp, schedule), 20, jobs=[NETWORK] * 20)


def test_fork_while_another_thread_creates_contexts(library, host):
    host("fork-beside", library("llvm", "hidden"), 12, jobs=[NETWORK] * 12)


@each_runtime
@each_schedule
def test_calls_that_lose_their_cores_are_right(openmp, schedule, library, host):
    # Each new context starts with a whole team, and is likely to abandon a call.
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    host("busy", library(openmp, schedule), 8, jobs=[NETWORK] * 8, env=environment)


@each_runtime
def test_threads_of_a_shared_pool_keep_their_denormals(openmp, library, host):
    host("pool", library(openmp, "hidden"), RUNTIMES[openmp], jobs=[NETWORK])


@each_runtime
@pytest.mark.parametrize(("setting", "team"), [("1", 1), ("2,4", 2), ("8", 3)])
def test_default_team_follows_the_environment(openmp, setting, team, library, host):
    environment = os.environ | {"OMP_NUM_THREADS": setting}
    assert int(host("count", library(openmp, "wavefront"), jobs=[NETWORK], env=environment)) == team


@pytest.mark.parametrize(("first", "second"), [("llvm", "llvm"), ("llvm", "gnu"), ("gnu", "llvm")])
def test_two_models_of_one_name_in_the_global_scope(first, second, library, host):
    paths = (library(first, "hidden"), library(second, "hidden", other=True))
    host("alternate", *paths, jobs=[NETWORK, OTHER] * 2)


@each_runtime
@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("capped", [True, False])
def test_team_is_capped_at_the_cores_unless_told_otherwise(openmp, cores, capped, library, host):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    launcher = ("taskset", "--cpu-list", ",".join(map(str, allowed)))
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    if not capped:
        environment["OMP_DYNAMIC"] = "false"
    path = library(openmp, "wavefront")
    threads = host("count", path, jobs=[NETWORK], launcher=launcher, env=environment)
    assert int(threads) == (len(allowed) if capped else 3)


QUOTAS = {
    "none": ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 2),
    "one_and_a_half_cores": ("0::/a/b", {"a/b/cpu.max": "150000 100000"}, 1),
    "two_cores": ("0::/a/b", {"a/b/cpu.max": "200000 100000"}, 2),
    "on_a_parent": ("0::/a/b", {"a/cpu.max": "50000 100000"}, 1),
    "version_1_in_a_container": (
        "4:cpuset:/x\n3:cpu,cpuacct:/a/b",
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
        1,
    ),
}


@pytest.mark.parametrize("name", QUOTAS)
def test_team_is_capped_at_the_quota(name, library, host, tmp_path):
    groups, settings, team = QUOTAS[name]
    files = {f"sys/fs/cgroup/{path}": text for path, text in settings.items()}
    for path, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    mock = tmp_path / "other_system.so"
    run_process("clang-22", "-shared", "-fPIC", SOURCE.with_name("other_system.c"), "-o", mock)
    allowed = sorted(os.sched_getaffinity(0))[:2]
    launcher = ("taskset", "--cpu-list", ",".join(map(str, allowed)))
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment["LD_PRELOAD"] = str(mock)
    path = library("llvm", "wavefront")
    threads = host("count", path, jobs=[NETWORK], launcher=launcher, env=environment)
    assert int(threads) == min(team, len(allowed))

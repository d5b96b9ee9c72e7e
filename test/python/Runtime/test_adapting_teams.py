"""A team's answer to cores and load that a program makes up, so that nothing is timed."""

import os
from pathlib import Path

import pytest

from support.cli import run_process
from support.compiling import compile_library
from support.networks import Layer, Network

SOURCE = Path(__file__).parents[1] / "hosts" / "scripted_system.c"

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    network = Network([Layer("LSTM", 50), Layer("GRU", 70)], outputs=("y",))
    library = compile_library(network, folder, threads=2, schedule="wavefront")
    flags = ("-Wall", "-Werror", "-DJOB_STEPS=24", "-DJOB_BATCH=3", f"-Wl,-rpath,{folder}")
    run_process("clang-22", *flags, "-I", folder, SOURCE, library, "-o", folder / "host")
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    return lambda *loads: run_process(folder / "host", *loads, env=environment).stdout.splitlines()


def test_a_helper_on_the_callers_core_moves_and_stays_unbound(run):
    assert run() == ["helper leaves", "helper may run anywhere", "team of 2"]


def test_a_team_grows_again_between_turns_of_other_work(run):
    busy, unknown, free = (f"1.00 1.00 1.00 {tasks}/9999 1" for tasks in (9999, 0, 1))
    teams = [line[-1] for line in run(busy, unknown, free) if line.startswith("team")]
    assert teams == ["2", "1", "1", "2"]

"""Random recurrence systems match the interpreter under every schedule and team size."""

import itertools

import pytest

from language.harness import FORCED_SCHEDULES, write_model
from language.random_systems import RandomSystem
from support.cli import run_rnnc

SETTINGS = list(itertools.product(("auto", *FORCED_SCHEDULES), (1, 2, 3, 8)))


@pytest.mark.parametrize(
    ("seed", "schedule", "threads"), [(seed, *pair) for seed, pair in enumerate(SETTINGS * 4)]
)
def test_random_system_matches_the_interpreter(seed, schedule, threads, tmp_path):
    system = RandomSystem(seed)
    print(system.source)  # Shown when the test fails.
    flags = ["--seed", seed, "--schedule", schedule, "--threads", threads]
    for name, value in system.sizes.items():
        flags += ["--size", f"{name}={value}"]
    run_rnnc("check", write_model(tmp_path, system.source), *flags, expect=0)

"""scripts/measure-cpu prints what the table of CPUs needs. Its figures are not judged."""

import os
import re

import pytest

from support.cli import ROOT, run_process

SCRIPT = ROOT / "scripts/measure-cpu"
CORES = os.sched_getaffinity(0)


def fields_of_costs():
    header = (ROOT / "include/rnnc/Target/Description.h").read_text()
    body = re.search(r"struct Costs \{(.*?)\};", header, re.S)[1]
    return re.findall(r"(\w+)[,;]", re.sub(r"//.*", "", body))


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
def test_every_cost_is_measured_and_the_row_uses_them():
    printed = run_process(SCRIPT).stdout
    costs = dict(re.findall(r"\.(\w+) = ([^,}]+)", printed))
    assert list(costs) == fields_of_costs()  # C++ requires this order
    assert all(0 < float(value) < float("inf") for value in costs.values())
    variable = re.search(r"Costs (\w+) =", printed)[1]
    size = r"[1-9]\d* \* [km]ib"
    assert re.search(rf'row\("\S+", \w+, [1-9]\d*, {size}, {size}, {variable}\),', printed)


def test_one_core_is_refused():
    result = run_process("taskset", "--cpu-list", min(CORES), SCRIPT, expect=1)
    assert "needs two cores" in result.stderr

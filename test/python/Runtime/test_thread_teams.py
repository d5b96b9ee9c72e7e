"""A library works with the team that it is granted, and starts no other."""

import os
import sys

import numpy as np
import pytest

from support.cli import run_process, run_rnnc
from support.compare import assert_close
from support.compiling import compile_library, input_flags, load_arrays
from support.networks import Layer, Network
from support.reference import evaluate
from support.sampling import SCHEDULES

# Prints how many threads loading and running start, apart from those that imports start.
COUNT_THREADS = """
import os, sys
import numpy as np

def threads():
    return len(os.listdir("/proc/self/task"))

library, x, y, torch_comes = sys.argv[1:]
if torch_comes == "before":
    import torch
import rnnc
baseline = threads()
model = rnnc.load(library)
if torch_comes == "after":
    baseline -= threads()
    import torch
    baseline += threads()
for _ in range(3):
    outputs = model.run({"x": np.load(x)})
print(threads() - baseline)
np.save(y, outputs["y"])
"""


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_fewer_threads_granted_than_asked(schedule, tmp_path):
    network = Network([Layer("LSTM", 50, "bidirectional"), Layer("GRU", 70), Layer("RNN", 40)])
    library = compile_library(network, tmp_path, threads=3, schedule=schedule)
    inputs = network.inputs(40, 5)
    for limit in ("1", "2"):
        arguments = [*input_flags(inputs, tmp_path), "-o", tmp_path / limit]
        run_rnnc("run", library, *arguments, env=os.environ | {"OMP_THREAD_LIMIT": limit})
        assert_close(load_arrays(tmp_path / limit), evaluate(network, inputs))


@pytest.mark.parametrize("threads", [1, 2])
def test_onednn_starts_no_second_team(threads, tmp_path):
    # Products large enough that oneDNN would share them out.
    network = Network([Layer("LSTM", 256)] * 2, input_size=256, outputs=("y",))
    library = compile_library(network, tmp_path, threads=threads, gemm="onednn", schedule="hidden")
    inputs = network.inputs(6, 32)
    np.save(tmp_path / "x.npy", inputs["x"])
    expected = evaluate(network, inputs)
    # A stray team would have four threads, on any machine.
    environment = os.environ | {"OMP_NUM_THREADS": "4"}
    for torch_comes in ("never", "before", "after"):
        y = tmp_path / f"{torch_comes}.npy"
        arguments = (library, tmp_path / "x.npy", y, torch_comes)
        result = run_process(sys.executable, "-c", COUNT_THREADS, *arguments, env=environment)
        assert int(result.stdout) == threads - 1, f"torch: {torch_comes}"
        assert_close({"y": np.load(y)}, expected)

"""--tune changes only the speed. Which choice wins is not tested."""

import platform

import pytest

import rnnc
from language.harness import write_model
from support.cli import run_rnnc
from support.compare import assert_close
from support.exports import noise

MODEL = """\
axis t: T
input x[t]: [96]
param W: [96, 96], U: [96, 96]
h[t] = tanh(W @ x[t] + U @ h[t-1])
output y = h[t]
"""


def test_a_tuned_library_serves_all_sizes(tmp_path):
    model, library = write_model(tmp_path, MODEL), tmp_path / "libtuned.so"
    flags = (
        "--seed=0",
        "--threads=2",
        "--schedule=wavefront",
        "--tune",
        "--size=T=9",
        "--size=N=8",
    )
    report = run_rnnc("compile", model, *flags, "-o", library).stderr
    assert "T = 9, N = 8" in report
    assert int(report.split("timed ")[1].split()[0]) > 1
    plain = rnnc.compile(model, seed=0)
    for shape in ((9, 8, 96), (50, 1, 96)):
        inputs = {"x": noise(*shape)}
        assert_close(rnnc.load(library).run(inputs), plain.run(inputs))


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--size T=5", 2, "--size gives --tune its sizes"),
        ("--tune --size Q=5", 1, "no size 'Q'"),
        ("--tune --target {other}-linux-gnu", 1, "has to run the model on this machine"),
    ],
)
def test_refusals(flags, status, cause, tmp_path):
    flags = flags.format(other="aarch64" if platform.machine() == "x86_64" else "x86_64").split()
    library = tmp_path / "libnet.so"
    arguments = ("compile", write_model(tmp_path, MODEL), "--seed=0", *flags, "-o", library)
    assert cause in run_rnnc(*arguments, expect=status).stderr
    assert not library.exists()

"""Forward, backward and all weight gradients, through rnnc's PyTorch modules and PyTorch's own."""

from collections.abc import Sequence
from functools import partial

from benchmarks.engines import Arrays, Runner
from benchmarks.memory import in_fresh_process, megabytes
from benchmarks.race import Contender, race
from benchmarks.ragged import ragged_lengths
from benchmarks.report import Report, ratio_cell, time_cell
from benchmarks.stacks import Stack

CASES = {
    "train-b1": Stack("LSTM", layers=4, hidden=256, batch=1, steps=100),
    "train-b32": Stack("LSTM", layers=4, hidden=256, batch=32, steps=50),
    "train-gru": Stack("GRU", layers=4, hidden=256, batch=32, steps=50),
    "train-bilstm": Stack("LSTM", layers=3, hidden=256, batch=8, steps=100, directions=2),
    "train-bigru": Stack("GRU", layers=3, hidden=256, batch=8, steps=100, directions=2),
    "train-ragged": Stack("LSTM", layers=2, hidden=256, batch=32, steps=100),
    "train-custom": Stack("layer_norm_lstm", layers=2, hidden=128, batch=1, steps=200),
}
ENGINES = ("rnnc", "pytorch")


def inputs_of(case: str) -> Arrays:
    return CASES[case].inputs() | ({"lengths": ragged_lengths()} if case == "train-ragged" else {})


def load(case: str, engine: str, with_adam: bool, threads: int) -> Runner:
    from benchmarks import torch_training

    return torch_training.load(CASES[case], engine == "rnnc", with_adam, threads)


def memory_growth(case: str, engine: str) -> float:
    """How far three steps raise a fresh process's resident memory, in MB."""
    step, inputs = load(case, engine, False, 2), inputs_of(case)
    before = megabytes("VmRSS")
    for _ in range(3):
        step(inputs)
    return megabytes("VmHWM") - before


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    report.header(["Case", *ENGINES, "Speed-up", "Speed-up with Adam", "Peak MB, rnnc / pytorch"])
    stock = []
    for case in cases:
        inputs = inputs_of(case)
        expected = load(case, "pytorch", False, 1)(inputs)
        # With Adam, the question is whether two threads each get in the other's way.
        contenders = [
            Contender(engine + end, partial(load, case, engine, bool(end)), inputs, expected, teams)
            for engine in ENGINES
            for end, teams in (("", (1, 2)), (" adam", (2,)))
        ]
        results = race(contenders, rounds)
        memory = [f"{in_fresh_process(memory_growth, case, engine):.0f}" for engine in ENGINES]
        times = [time_cell(results, engine) for engine in ENGINES]
        ratios = [ratio_cell(results, f"pytorch{end}", f"rnnc{end}") for end in ("", " adam")]
        report.row([case, *times, *ratios, " / ".join(memory)])
        report.note_failures(case, results)
        stock += [ratios] if CASES[case].cell.isupper() else []
    report.note_mean([plain for plain, _ in stock], " of the stock layers")
    report.note_mean([adam for _, adam in stock], " with Adam")

"""Each ONNX operator by itself, against ONNX Runtime."""

from collections.abc import Sequence
from functools import partial

import onnx

from benchmarks import CACHE
from benchmarks.engines import load_onnxruntime, load_rnnc
from benchmarks.operator_cases import CASES
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell

LOADERS = {"rnnc": load_rnnc, "onnxruntime": load_onnxruntime}


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    report.header(["Case", *LOADERS, "Speed-up"])
    path = CACHE / "operator.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    speed_ups = []
    for case in cases:
        model, inputs = CASES[case].build()
        onnx.save(model, path)
        expected = load_onnxruntime(path, 1)(inputs)
        # A quantised result may land on the other side of a step.
        is_exact = not case.startswith("QLinear")
        contenders = [
            Contender(name, partial(load, path), inputs, expected, (2,), is_exact)
            for name, load in LOADERS.items()
        ]
        results = race(contenders, rounds)
        speed_ups.append(ratio_cell(results, "onnxruntime", "rnnc"))
        report.row([case, *(time_cell(results, name) for name in LOADERS), speed_ups[-1]])
        report.note_failures(case, results)
    report.note_mean(speed_ups)

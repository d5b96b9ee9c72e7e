"""f16, bf16 and int8 weights against f32, and against ONNX Runtime's dynamic quantisation."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.engines import load_onnxruntime, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell
from benchmarks.stacks import ALL_CASES, cached_export

CASES = ("deep", "wide", "bilstm")


def quantize_for_onnxruntime(path: Path) -> Path:
    from onnxruntime.quantization import quantize_dynamic

    quantized = path.with_suffix(".int8.onnx")
    logging.getLogger().setLevel(logging.ERROR)  # it advises a step that these graphs do not need
    quantize_dynamic(path, quantized, per_channel=True)
    return quantized


def run(report: Report, cases: Sequence[str], rounds: int) -> None:
    report.header(["Case", "Weights", "Time", "Speed over rnnc's f32", "Largest error"])
    for case in cases:
        stack = ALL_CASES[case]
        path, inputs = cached_export(stack), stack.inputs()
        expected = load_onnxruntime(path, 1)(inputs)
        loaders = {
            f"rnnc {precision}": partial(load_rnnc, path, precision=precision)
            for precision in ("f32", "f16", "bf16", "int8")
        }
        loaders["onnxruntime int8"] = partial(load_onnxruntime, quantize_for_onnxruntime(path))
        contenders = [
            Contender(name, load, inputs, expected, is_exact=name == "rnnc f32")
            for name, load in loaders.items()
        ]
        results = race(contenders, rounds)
        for name in results.timings:
            cells = [time_cell(results, name), ratio_cell(results, "rnnc f32", name)]
            report.row([case, name, *cells, f"{results.errors[name]:.1e}"])
        report.note_failures(case, results)

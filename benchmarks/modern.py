"""Recurrences with a matrix or image state, against ONNX Runtime and OpenVINO."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import onnx

from benchmarks import CACHE
from benchmarks.engines import load_onnxruntime, load_openvino, load_rnnc, shapes_of
from benchmarks.modern_models import MLSTM, RWKV7, RWKV7_WEIGHTS, ConvLSTM, Delta, Mamba, Model
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell

PEERS = ("onnxruntime", "openvino")
CASES: dict[str, Model] = {
    "mamba": Mamba(width=256, rank=16, batch=1, steps=512),
    "mamba-small": Mamba(width=32, rank=2, batch=1, steps=1000),
    "delta": Delta(heads=8, key=64, value=64, batch=1, steps=512),
    "delta-step": Delta(heads=16, key=128, value=128, batch=1, steps=1),
    "mlstm": MLSTM(heads=4, head=64, batch=4, steps=256),
    "convlstm": ConvLSTM(channels=16, side=32, batch=1, steps=10),
    "rwkv7": RWKV7(batch=1, steps=256),
}
# Odd sizes, other batches and other sizes of state.
OTHER_CASES: dict[str, Model] = {
    "mamba-100": Mamba(width=100, rank=7, batch=3, steps=200, blocks=2, states=8),
    "mamba-64-states": Mamba(width=128, rank=8, batch=1, steps=300, blocks=2, states=64),
    "delta-wide": Delta(heads=4, key=128, value=128, batch=2, steps=200),
    "delta-odd": Delta(heads=3, key=48, value=80, batch=1, steps=333),
    "mlstm-32": MLSTM(heads=6, head=32, batch=1, steps=500),
    "mlstm-128": MLSTM(heads=2, head=128, batch=3, steps=100),
    "convlstm-odd": ConvLSTM(channels=12, side=19, batch=2, steps=12, kernel=5),
    "rwkv7-batch": RWKV7(batch=4, steps=100),
}
ALL_CASES = CASES | OTHER_CASES


def export(case: str) -> Path:
    path = CACHE / "modern" / f"{case}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(ALL_CASES[case].build(), path)
    return path


def run(report: Report, cases: Sequence[str], peers: Sequence[str], rounds: int) -> None:
    if any(isinstance(ALL_CASES[case], RWKV7) for case in cases) and not RWKV7_WEIGHTS.exists():
        raise SystemExit(f"error: {RWKV7_WEIGHTS} is missing; set RNNC_TEST_DATA")
    names, speed_ups = ["rnnc", *peers], []
    report.header(["Case", *names, "Speed-up"])
    for case in cases:
        path, inputs = export(case), ALL_CASES[case].inputs()
        expected = load_onnxruntime(path, 1)(inputs)
        loaders = {
            "rnnc": partial(load_rnnc, path),
            "onnxruntime": partial(load_onnxruntime, path),
            "openvino": partial(load_openvino, path, shapes_of(inputs)),
        }
        results = race([Contender(name, loaders[name], inputs, expected) for name in names], rounds)
        speed_ups.append(ratio_cell(results, results.fastest(peers), "rnnc"))
        report.row([case, *(time_cell(results, name) for name in names), speed_ups[-1]])
        report.note_failures(case, results)
    report.note_mean(speed_ups)

"""A guitar amplifier's model, streamed in short blocks on one thread, from ONNX and from .rnn."""

import platform
import re
import statistics
import subprocess
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import CACHE, RNNC
from benchmarks.engines import load_onnxruntime
from benchmarks.race import Results, Timing
from benchmarks.report import Report, ratio_cell

CASES = {"lstm-16": 16, "lstm-40": 40}
BLOCKS = (32, 512)
# What a plug-in would ship: AVX2, where there is a choice.
FLAGS = ["--stream", "--threads=1", *(["--cpu=x86-64-v3"] * (platform.machine() == "x86_64"))]
SOURCE = """\
size H = {hidden}
axis t: T
input x[t]: [1]
param W: [4*H, 1], U: [4*H, H], b: [4*H], V: [1, H], d: [1]
cell lstm(x: [1], h: [H], c: [H]) {{
  i, f, g, o = split(W @ x + U @ h + b, 4)
  c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
  return sigmoid(o) * tanh(c'), c'
}}
h[t], c[t] = lstm(x[t], h[t-1], c[t-1])
output y = V @ h[t] + d
"""


def write_models(hidden: int, folder: Path) -> dict[str, list[str]]:
    """The compiler's arguments for each form of one model."""
    from benchmarks import torch_models

    folder.mkdir(parents=True, exist_ok=True)
    graph, source, weights = (folder / f"model.{end}" for end in ("onnx", "rnn", "safetensors"))
    torch_models.export_amplifier(hidden, graph, weights)
    source.write_text(SOURCE.format(hidden=hidden), encoding="utf-8")
    return {"ONNX": [str(graph)], ".rnn": [str(source), f"--weights={weights}"]}


def build(compiler: Path, arguments: Sequence[str], library: Path) -> Path:
    """The library, once it has matched ONNX Runtime."""
    import rnnc

    subprocess.run([compiler, "compile", *arguments, *FLAGS, "-o", library], check=True)
    x = np.random.default_rng(0).uniform(-1, 1, (BLOCKS[-1], 1, 1)).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        expected = load_onnxruntime(library.with_name("model.onnx"), 1)({"x": x})["y"]
    model = rnnc.load(library)
    blocks = [model.run({"x": block})["y"] for block in np.split(x, len(x) // BLOCKS[0])]
    np.testing.assert_allclose(np.concatenate(blocks), expected, rtol=1e-4, atol=1e-4)
    return library


def seconds_per_sample(library: Path, block: int) -> float:
    """`rnnc bench` calls it from C."""
    command = [str(RNNC), "bench", str(library), "--size", f"T={block}"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    number, unit = re.findall(r"median: ([\d.]+) (\S+)", text)[0]
    return float(number) * {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3}[unit] / block


def run(report: Report, cases: Sequence[str], rounds: int, baseline: Path | None) -> None:
    report.header(["Case", "Block", "Source", "ns a sample", "Speed-up over the baseline"])
    for case in cases:
        folder = CACHE / "amplifier" / case
        forms = write_models(CASES[case], folder)
        libraries = {
            form: build(RNNC, arguments, folder / f"lib{form.strip('.').lower()}.so")
            for form, arguments in forms.items()
        }
        if baseline:
            libraries["baseline"] = build(baseline, forms["ONNX"], folder / "libbaseline.so")
        for block in BLOCKS:
            results = Results({name: Timing(1, []) for name in libraries})
            for _ in range(rounds):
                for name, library in libraries.items():
                    results.timings[name].rounds.append(seconds_per_sample(library, block))
            for form in forms:
                time = f"{statistics.median(results.timings[form].rounds) * 1e9:.0f}"
                report.row([case, str(block), form, time, ratio_cell(results, "baseline", form)])

"""What shipping costs: streams' own states, weights at run time, and code for several CPUs."""

import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import CACHE, amplifier, published
from benchmarks.engines import Arrays, Runner, load_onnxruntime, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell
from benchmarks.stacks import ALL_CASES, cached_export

STREAMS = 200
RATE = np.array(16000)
OTHER_CPUS = "x86-64-v2,x86-64-v3" if platform.machine() == "x86_64" else "generic"
Loader = Callable[[int], Runner]


def load_silero(path: Path, form: str, threads: int) -> Runner:
    """Each form starts its streams anew in its first call, whose results are compared."""
    import rnnc

    shape = (1 if form == "contexts" else "N", 576)
    options: dict[str, Any] = {"shapes": {"input": shape}, "constants": {"sr": RATE}}
    model = rnnc.compile(path, threads=threads, state={"state": "stateN"}, **options)
    if form == "states":
        states = [model.new_state() for _ in range(STREAMS)]
        return _with_first_result(partial(model.run, states=states))
    if form == "batch":
        return _with_first_result(model.run)
    contexts = [model, *(rnnc.load(model.path) for _ in range(STREAMS - 1))]

    def run(inputs: Arrays) -> Arrays:
        rows = zip(contexts, inputs["input"][:, None], strict=True)
        return {"output": np.concatenate([one.run({"input": x})["output"] for one, x in rows])}

    return _with_first_result(run)


def _with_first_result(run: Runner) -> Runner:
    results: list[Arrays] = []

    def repeat(inputs: Arrays) -> Arrays:
        latest = run(inputs)
        results.extend([] if results else [latest])
        return results[0]

    return repeat


def load_batch_in_onnxruntime(path: Path, threads: int) -> Runner:
    run, state = load_onnxruntime(path, threads), np.zeros((2, STREAMS, 128), np.float32)
    return lambda inputs: run(inputs | {"state": state, "sr": RATE})


def load_with_weights_set(path: Path, threads: int) -> Runner:
    import onnx

    import rnnc

    model = rnnc.compile(path, threads=threads, runtime_weights=True)
    given = {one.name: one for one in onnx.load(path).graph.initializer}
    model.set_weights({name: onnx.numpy_helper.to_array(given[name]) for name in model.weights})
    return model.run


def compare(
    report: Report,
    case: str,
    loaders: dict[str, Loader],
    inputs: Arrays,
    rounds: int,
    **options: Any,
) -> None:
    """The first loader is ONNX Runtime's, and the second is what the others are measured by."""
    peer, base, *_ = loaders
    expected = dict([next(iter(loaders[peer](1)(inputs).items()))])
    contenders = [
        Contender(name, load, inputs, expected, **options) for name, load in loaders.items()
    ]
    results = race(contenders, rounds)
    for name in results.timings:
        report.row([case, name, time_cell(results, name), ratio_cell(results, name, base)])
    report.note_failures(case, results)


def shipping_forms(path: Path) -> dict[str, Loader]:
    return {
        "onnxruntime": partial(load_onnxruntime, path),
        "rnnc": partial(load_rnnc, path),
        "rnnc, weights set at run time": partial(load_with_weights_set, path),
        "rnnc, three CPUs": partial(load_rnnc, path, cpu=f"{OTHER_CPUS},native"),
    }


def run(report: Report, rounds: int) -> None:
    report.header(["Case", "Form", "Time", "Time over plain rnnc's"])
    random = np.random.default_rng(0)
    silero = published.CASES["silero"].locate()
    loaders: dict[str, Loader] = {
        "onnxruntime, one batch": partial(load_batch_in_onnxruntime, silero),
        "rnnc, one batch": partial(load_silero, silero, "batch"),
        "rnnc, a state for each": partial(load_silero, silero, "states"),
        "rnnc, a context for each": partial(load_silero, silero, "contexts"),
    }
    frames = random.uniform(-1, 1, (STREAMS, 576)).astype(np.float32)
    compare(report, f"silero, {STREAMS} streams", loaders, {"input": frames}, rounds)
    for case, hidden in amplifier.CASES.items():
        path = Path(amplifier.write_models(hidden, CACHE / "amplifier" / case)["ONNX"][0])
        block = {"x": random.uniform(-1, 1, (512, 1, 1)).astype(np.float32)}
        compare(
            report, f"amplifier {case}", shipping_forms(path), block, rounds, thread_counts=(1,)
        )
    stack = ALL_CASES["small"]
    forms = shipping_forms(cached_export(stack))
    compare(report, "small", forms, stack.inputs(), rounds, thread_counts=(2,))

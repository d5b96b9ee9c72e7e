"""Loads a model file into rnnc or a peer.

Each loader imports its own library, so that a contender's process holds no other thread pool.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Runner = Callable[[Arrays], Arrays]
Shapes = dict[str, tuple[int, ...]]


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


def load_rnnc(path: Path, threads: int, **options: Any) -> Runner:
    import rnnc

    with warnings.catch_warnings(action="ignore"):  # of a schedule with nothing to exploit
        run: Runner = rnnc.compile(path, threads=threads, **options).run
    return run


def load_onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def load_openvino(path: Path, shapes: Shapes, threads: int) -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: openvino.PartialShape(list(shape)) for name, shape in shapes.items()})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = core.compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    positions = {name: i for i, output in enumerate(compiled.outputs) for name in output.names}

    def run(inputs: Arrays) -> Arrays:
        results = request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        return {name: results[i] for name, i in positions.items()}

    return run

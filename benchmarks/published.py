"""One call of each published model, against ONNX Runtime and OpenVINO."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import ROOT
from benchmarks.downloads import Download
from benchmarks.engines import Arrays, Shapes, load_onnxruntime, load_openvino, load_rnnc, shapes_of
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell

PEERS = ("onnxruntime", "openvino")
MODELS = Path(os.environ.get("RNNC_TEST_DATA", ROOT.parent / "shared")) / "models"


@dataclass(frozen=True)
class Published:
    file: str | Download  # a path under MODELS, or where it comes from
    noise: Shapes = field(default_factory=dict)  # float inputs that any values suit
    given: Arrays = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)
    is_quantised: bool = False  # then no two engines round alike

    def locate(self) -> Path:
        return MODELS / self.file if isinstance(self.file, str) else self.file.fetch()

    def inputs(self) -> Arrays:
        random = np.random.default_rng(0)
        return self.given | {
            name: random.uniform(-0.5, 0.5, shape).astype(np.float32)
            for name, shape in self.noise.items()
        }


TEXT = (b"This is a sentence. Is this another one? " * 13)[:500]
CASES = {
    "silero": Published(
        "silero_vad/silero_vad.onnx",
        {"input": (1, 576), "state": (2, 1, 128)},
        constants={"sr": 16000},
    ),
    "whisper-vad": Published(
        "faster_whisper_vad/silero_vad_v6.onnx",
        {"input": (100, 576), "h": (1, 1, 128), "c": (1, 1, 128)},
    ),
    "dtln1": Published("dtln/model_1.onnx", {"input_2": (1, 1, 257), "input_3": (1, 2, 128, 2)}),
    "dtln2": Published("dtln/model_2.onnx", {"input_4": (1, 1, 512), "input_5": (1, 2, 128, 2)}),
    "gtcrn": Published(
        "gtcrn/gtcrn.onnx",
        {
            "mix": (1, 257, 1, 2),
            "conv_cache": (2, 1, 16, 16, 33),
            "tra_cache": (2, 3, 1, 1, 16),
            "inter_cache": (2, 1, 33, 16),
        },
    ),
    "g2p-encoder": Published("g2p_id/encoder_model.onnx", {"input_1": (1, 24, 28)}),
    "g2p-decoder": Published(
        "g2p_id/decoder_model.onnx",
        {"input_2": (1, 1, 32), "input_3": (1, 256), "input_4": (1, 256)},
    ),
    "nnsplit": Published("nnsplit/model.onnx", given={"input": np.array([list(TEXT)], np.uint8)}),
    "thai-encoder": Published(
        "thai2rom/thai2rom_encoder.onnx",
        given={
            "input_tensor": np.arange(4, 15, dtype=np.int64).reshape(1, 11),
            "input_lengths": np.array([11], np.int32),
        },
    ),
    "thai-decoder": Published(
        "thai2rom/thai2rom_decoder.onnx",
        {"decoder_hidden_1": (1, 1, 256), "encoder_outputs": (1, 11, 256)},
        given={"decoder_input": np.array([[2]], np.int32), "mask": np.ones((1, 11), np.float32)},
    ),
}


def run(report: Report, cases: Mapping[str, Published], peers: Sequence[str], rounds: int) -> None:
    if missing := [str(model.file) for model in cases.values() if not model.locate().exists()]:
        raise SystemExit(f"error: {MODELS} lacks {', '.join(missing)}; set RNNC_TEST_DATA")
    report.header(["Case", "rnnc", *peers, "Speed-up"])
    speed_ups = []
    for case, model in cases.items():
        path, inputs = model.locate(), model.inputs()
        peer_inputs = inputs | {name: np.array(value) for name, value in model.constants.items()}
        expected = load_onnxruntime(path, 1)(peer_inputs)
        compiled = partial(load_rnnc, path, shapes=shapes_of(inputs), constants=model.constants)
        loaders = {
            "onnxruntime": partial(load_onnxruntime, path),
            "openvino": partial(load_openvino, path, shapes_of(inputs)),
        }
        enter = partial(Contender, expected=expected, is_exact=not model.is_quantised)
        contenders = [enter("rnnc", compiled, inputs)]
        contenders += [enter(peer, loaders[peer], peer_inputs) for peer in peers]
        results = race(contenders, rounds)
        times = [time_cell(results, contender.name) for contender in contenders]
        speed_ups.append(ratio_cell(results, results.fastest(peers), "rnnc"))
        report.row([case, *times, speed_ups[-1]])
        report.note_failures(case, results)
        if model.is_quantised:
            errors = ", ".join(f"{name} {error:.2g}" for name, error in results.errors.items())
            report.note(f"{case}, largest difference from ONNX Runtime on one thread: {errors}.")
    report.note_mean(speed_ups)

"""Finds speech in WAV files that start at different times, as calls to a server would.

Each tick, all streams that are open advance by one frame, in one call of the model.
docs/tasks/serve-streams.md has the commands.
"""

import argparse
import wave
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import rnnc

RATE, HOP, OVERLAP = 16000, 512, 64


@dataclass
class Stream:
    name: str
    source: wave.Wave_read
    state: rnnc.State
    # The model sees the last samples of the frame before, then those of this one.
    window: NDArray[np.float32] = field(default_factory=lambda: np.zeros(OVERLAP + HOP, np.float32))
    frames: int = 0
    speech_frames: int = 0

    def advance(self) -> bool:
        """False at the end of the file."""
        samples = np.frombuffer(self.source.readframes(HOP), "<i2")
        if len(samples) == HOP:
            self.window = np.concatenate([self.window[HOP:], samples / np.float32(32768)])
        return len(samples) == HOP

    def close(self) -> None:
        self.source.close()
        speech, total = (count * HOP / RATE for count in (self.speech_frames, self.frames))
        print(f"{self.name}: {speech:.2f} s of speech in {total:.2f} s")


def join(path: Path, model: rnnc.Model) -> Stream:
    try:
        source = wave.open(str(path))  # noqa: SIM115
    except (OSError, EOFError, wave.Error) as error:
        raise SystemExit(f"{path}: {error}") from error
    if source.getparams()[:3] != (1, 2, RATE):
        raise SystemExit(f"{path}: not a 16 kHz, mono, 16-bit WAV file")
    return Stream(path.name, source, model.new_state())


def serve(model: rnnc.Model, waiting: list[Path], ticks_apart: int) -> None:
    streams: list[Stream] = []
    tick = 0
    while waiting or streams:
        if waiting and tick % ticks_apart == 0:
            streams.append(join(waiting.pop(0), model))
        tick += 1
        for stream in list(streams):
            if not stream.advance():
                stream.close()
                streams = [other for other in streams if other is not stream]
        if streams:
            batch = np.stack([stream.window for stream in streams])
            outputs = model.run({"input": batch}, states=[stream.state for stream in streams])
            for stream, speech in zip(streams, outputs["output"][:, 0], strict=True):
                stream.frames += 1
                stream.speech_frames += int(speech > 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    serve(rnnc.load(arguments.library), arguments.files, ticks_apart=10)

"""Removes noise from a WAV file (16 kHz, mono, 16-bit) with GTCRN, one frame at a time."""

import argparse
import wave

import numpy as np
from numpy.typing import NDArray

import rnnc

FRAME, HOP = 512, 256
FORMAT = (1, 2, 16000)  # channels, bytes a sample, samples a second
WINDOW = np.sqrt(np.hanning(FRAME + 1)[:-1])
CACHES = ("conv_cache", "tra_cache", "inter_cache")


def denoise(model: rnnc.Model, samples: NDArray[np.float64]) -> NDArray[np.float64]:
    padded = np.pad(samples, (HOP, FRAME))
    clean = np.zeros_like(padded)
    for start in range(0, len(padded) - FRAME + 1, HOP):
        noisy = np.fft.rfft(padded[start : start + FRAME] * WINDOW)
        mix = noisy.astype(np.complex64).view(np.float32).reshape(1, -1, 1, 2)
        enhanced = model.run({"mix": mix})["enh"].view(np.complex64).ravel()
        clean[start : start + FRAME] += np.fft.irfft(enhanced) * WINDOW
    return clean[HOP : HOP + len(samples)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="gtcrn.onnx")
    parser.add_argument("noisy")
    parser.add_argument("clean")
    arguments = parser.parse_args()
    with wave.open(arguments.noisy) as source:
        layout = source.getparams()
        if layout[:3] != FORMAT:
            raise SystemExit(f"{arguments.noisy}: not a 16 kHz, mono, 16-bit WAV file")
        samples = np.frombuffer(source.readframes(layout.nframes), "<i2") / 32768

    model = rnnc.compile(arguments.model, threads=1, state={c: f"{c}_out" for c in CACHES})
    clean = (denoise(model, samples) * 32768).round().clip(-32768, 32767)
    with wave.open(arguments.clean, "wb") as target:
        target.setparams(layout)
        target.writeframes(clean.astype("<i2").tobytes())


if __name__ == "__main__":
    main()

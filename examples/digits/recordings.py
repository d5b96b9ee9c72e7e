"""The Free Spoken Digit Dataset as log-mel features."""

import io
import tarfile
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

RATE, WINDOW, HOP, BANDS = 8000, 256, 128, 32
TEST_TAKES = range(5)


class Recording(NamedTuple):
    features: Tensor  # [frames, BANDS]
    digit: int


def mel_filters() -> Tensor:
    """Triangles, evenly spaced in mels, as [frequencies, BANDS]."""
    mels = torch.log1p(torch.linspace(0, RATE / 2, WINDOW // 2 + 1) / 700)
    places = mels / mels[-1] * (BANDS + 1)
    return (1 - (places[:, None] - torch.arange(1, BANDS + 1)).abs()).clamp(min=0)


def read_signal(wav: bytes) -> Tensor:
    with wave.open(io.BytesIO(wav)) as sound:
        if (sound.getframerate(), sound.getnchannels(), sound.getsampwidth()) != (RATE, 1, 2):
            raise ValueError("the recordings must be 8 kHz, mono and 16-bit")
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32)
    # The speakers' levels differ widely.
    return torch.from_numpy(samples / max(np.abs(samples).max(), 1))


def read_signals(path: Path) -> dict[tuple[int, str, int], Tensor]:
    """By their digit, speaker and take."""
    signals = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".wav") and (file := archive.extractfile(member)):
                digit, speaker, take = Path(member.name).stem.split("_")
                signals[int(digit), speaker, int(take)] = read_signal(file.read())
    return signals


def log_mel(signal: Tensor, filters: Tensor) -> Tensor:
    spectrum = torch.stft(
        signal, WINDOW, HOP, window=torch.hann_window(WINDOW), return_complex=True
    )
    return torch.log(spectrum.abs().square().t() @ filters + 1e-4)


def read_recordings(path: Path) -> tuple[list[Recording], list[Recording]]:
    """The training and test sets, with each band standardised over the training set."""
    filters = mel_filters()
    features = {key: log_mel(signal, filters) for key, signal in read_signals(path).items()}
    frames = torch.cat([x for (_, _, take), x in features.items() if take not in TEST_TAKES])
    deviation, centre = torch.std_mean(frames, dim=0)
    training: list[Recording] = []
    test: list[Recording] = []
    for key, x in sorted(features.items()):
        part = test if key[2] in TEST_TAKES else training
        part.append(Recording((x - centre) / deviation, key[0]))
    return training, test

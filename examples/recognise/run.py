"""Trains a digit recogniser with CTC, compiles it with its lexicon, and calls it from C."""

import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import rnnc.torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples import experiment
from examples.digits.recordings import (
    BANDS,
    HOP,
    RATE,
    TEST_TAKES,
    WINDOW,
    mel_filters,
    read_signals,
)
from examples.experiment import Batch, Learner
from examples.recognise.graphs import CLASSES, SPACE, WORDS, write_graphs

HERE = Path(__file__).parent
WIDTH, BATCH, LEARNING_RATE, TEST_STRINGS = 96, 16, 6e-3, 300
Speakers = dict[str, list[tuple[int, Tensor]]]


class Utterance(NamedTuple):
    signal: Tensor
    words: list[str]

    def frames(self) -> Tensor:
        return self.signal.unfold(0, WINDOW, HOP)


def join_digits(speakers: Speakers) -> Utterance:
    """One to five recordings of one speaker, with nothing between them."""
    parts = random.sample(random.choice(list(speakers.values())), random.randint(1, 5))
    return Utterance(
        torch.cat([signal for _, signal in parts]), [WORDS[digit] for digit, _ in parts]
    )


class Recogniser(nn.Module):
    """The network of recogniser.rnn."""

    def __init__(self, examples: Sequence[Utterance]) -> None:
        super().__init__()
        basis = torch.fft.rfft(torch.diag(torch.hann_window(WINDOW))).T
        self.fixed = {"cosines": basis.real, "sines": basis.imag, "mel": mel_filters().T}
        bands = self.log_mel(torch.cat([example.frames() for example in examples]))
        self.fixed["deviation"], self.fixed["centre"] = torch.std_mean(bands, dim=0)
        self.stack = rnnc.torch.LSTM(BANDS, WIDTH, 2, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, len(CLASSES))

    def log_mel(self, frames: Tensor) -> Tensor:
        real, imaginary = (frames @ self.fixed[part].T for part in ("cosines", "sines"))
        return torch.log((real.square() + imaginary.square()) @ self.fixed["mel"].T + 1e-4)

    def batch_of(self, utterances: Sequence[Utterance]) -> Batch:
        bands = [self.log_mel(utterance.frames()) for utterance in utterances]
        texts = ["".join(word + SPACE for word in utterance.words) for utterance in utterances]
        return {
            "x": (pad_sequence(bands) - self.fixed["centre"]) / self.fixed["deviation"],
            "lengths": torch.tensor([len(row) for row in bands]),
            "letters": torch.tensor([CLASSES.index(letter) for letter in "".join(texts)]),
            "counts": torch.tensor([len(text) for text in texts]),
        }

    def forward(self, x: Tensor, lengths: Tensor, letters: Tensor, counts: Tensor) -> list[Tensor]:
        states, _ = self.stack(pack_padded_sequence(x, lengths, enforce_sorted=False))
        scores = self.head(pad_packed_sequence(states)[0]).log_softmax(2)
        return [rnnc.torch.ctc_loss(scores, letters, lengths, counts, zero_infinity=True)]

    def weights(self) -> dict[str, Tensor]:
        named = self.fixed | {"head": self.head.weight, "offset": self.head.bias}
        for index, (w, u, *biases) in enumerate(self.stack.all_weights):
            cell = f"lstm.{index // 2}.{index % 2}"
            named |= {f"{cell}.W": w, f"{cell}.U": u, f"{cell}.b": biases[0] + biases[1]}
        return {name: tensor.detach().contiguous() for name, tensor in named.items()}


def count_errors(heard: Sequence[str], said: Sequence[str]) -> int:
    """The fewest words to replace, insert or delete."""
    row = list(range(len(said) + 1))
    for word in heard:
        above, row = row, [row[0] + 1]
        for place, wanted in enumerate(said):
            row.append(min(above[place] + (word != wanted), above[place + 1] + 1, row[-1] + 1))
    return row[-1]


def error_rates(library: rnnc.Model, test: Sequence[Utterance]) -> dict[str, float]:
    frames = [utterance.frames() for utterance in test]
    outputs = library.run({"frames": pad_sequence(frames), "len": [len(row) for row in frames]})
    errors = {"greedy": 0, "graph": 0}
    for row, utterance in enumerate(test):
        classes = [
            CLASSES[one] for one, _ in itertools.groupby(outputs["likeliest"][:, row]) if one
        ]
        errors["greedy"] += count_errors(
            "".join(classes).replace(SPACE, " ").split(), utterance.words
        )
        labels = outputs["words"][row, : outputs["words_count"][row]]
        errors["graph"] += count_errors([WORDS[label - 1] for label in labels], utterance.words)
    total = sum(len(utterance.words) for utterance in test)
    return {name: 100 * count / total for name, count in errors.items()}


def recognise_in_c(folder: Path, utterance: Utterance) -> list[str]:
    with wave.open(str(folder / "digits.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((utterance.signal.numpy() * 32767).astype(np.int16).tobytes())
    flags = [
        "-I.",
        "-L.",
        "-lrecogniser",
        "-lsndfile",
        "-lm",
        "-Wl,-rpath,$ORIGIN",
        "-o",
        "recognise",
    ]
    compiler = os.environ.get("CC", "clang-22")
    subprocess.run([compiler, HERE / "recognise.c", *flags], cwd=folder, check=True)
    printed = subprocess.check_output(["./recognise", "digits.wav"], cwd=folder, text=True)
    print(f"\nSaid: {' '.join(utterance.words)}\nThe C program prints:\n{printed}", end="")
    return printed.split()[1::2]


def main() -> None:
    arguments = experiment.parse_arguments(__doc__, "spoken_digits", batches=(1500, 400))
    random.seed(0)
    torch.manual_seed(0)
    training: Speakers = {}
    held_out: Speakers = {}
    for (digit, speaker, take), signal in read_signals(
        arguments.data / "recordings.tar.gz"
    ).items():
        (held_out if take in TEST_TAKES else training).setdefault(speaker, []).append(
            (digit, signal)
        )
    test = [join_digits(held_out) for _ in range(TEST_STRINGS)]
    model = Recogniser([join_digits(training) for _ in range(200)])
    batches = [
        model.batch_of([join_digits(training) for _ in range(BATCH)])
        for _ in range(arguments.batches)
    ]
    learner = Learner(model, LEARNING_RATE)
    experiment.train({"rnnc": learner}, batches, "training")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_graphs(folder)
        save_file(model.weights(), weights := folder / "weights.safetensors")
        source = shutil.copy(HERE / "recogniser.rnn", folder)
        library = rnnc.compile(
            source, folder / "librecogniser.so", weights=weights, threads=arguments.threads
        )
        rates = error_rates(library, test)
        sample = max(test[:10], key=lambda utterance: len(utterance.words))
        heard = recognise_in_c(folder, sample)
    experiment.print_table(
        [
            {
                "Decoding": "Greedy, without the graph",
                "Word error rate, %": f"{rates['greedy']:.1f}",
            },
            {"Decoding": "Through the graph", "Word error rate, %": f"{rates['graph']:.1f}"},
        ]
    )
    experiment.print_summary(
        {"seconds": learner.seconds, **rates, "said": sample.words, "heard": heard}
    )


if __name__ == "__main__":
    main()

"""Trains a bidirectional LSTM stack on spoken digits, with rnnc and with plain PyTorch."""

import copy
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

import rnnc.torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples import experiment
from examples.digits.recordings import BANDS, Recording, read_recordings
from examples.experiment import ENGINES, Batch, Figures, Learner

WIDTH, LAYERS, BATCH, RATE = 64, 2, 32, 4e-3


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stack = nn.LSTM(BANDS, WIDTH, LAYERS, bidirectional=True)
        self.readout = nn.Linear(2 * WIDTH, 10)

    def forward(self, features: Tensor, lengths: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        _, (ends, _) = self.stack(pack_padded_sequence(features, lengths, enforce_sorted=False))
        logits = self.readout(torch.cat([ends[-2], ends[-1]], dim=1))
        return nn.functional.cross_entropy(logits, labels, label_smoothing=0.1), logits


def batch_of(recordings: Sequence[Recording]) -> Batch:
    return {
        "features": pad_sequence([recording.features for recording in recordings]),
        "lengths": torch.tensor([len(recording.features) for recording in recordings]),
        "labels": torch.tensor([recording.digit for recording in recordings]),
    }


def main() -> None:
    arguments = experiment.parse_arguments(__doc__, "spoken_digits", epochs=(8, 1), seeds=(3, 1))
    training, test = read_recordings(arguments.data / "recordings.tar.gz")
    runs: dict[str, list[Figures]] = {engine: [] for engine in ENGINES}
    for seed in range(arguments.seeds):
        torch.manual_seed(seed)
        model = Classifier()
        learners = {
            "rnnc": Learner(rnnc.torch.convert(copy.deepcopy(model)), RATE),
            "pytorch": Learner(model, RATE),
        }
        batches = [
            batch_of([training[index] for index in indices])
            for _ in range(arguments.epochs)
            for indices in experiment.shuffled_batches(len(training), BATCH)
        ]
        experiment.train(learners, batches, f"seed {seed}")
        for engine, learner in learners.items():
            runs[engine].append(experiment.classify(learner, [batch_of(test)]))

    means = {engine: experiment.mean(runs[engine]) for engine in ENGINES}
    experiment.print_table(
        [
            {
                "Engine": name,
                "Training, s": f"{means[engine]['seconds']:.1f}",
                "Speed-up": f"{means['pytorch']['seconds'] / means[engine]['seconds']:.2f}",
                "Test loss": f"{means[engine]['loss']:.3f}",
                "Test accuracy, % (each seed)": experiment.accuracies(runs[engine]),
            }
            for engine, name in ENGINES.items()
        ]
    )
    experiment.print_summary(means)


if __name__ == "__main__":
    main()

"""Trains four forms of LSTM stack on SST-2, with rnnc and with plain PyTorch."""

import copy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

import rnnc.torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples import experiment
from examples.experiment import ENGINES, PADDING, Batch, Figures, Learner, Vocabulary
from examples.sentiment.forms import FORMS, Stack

WORDS, WIDTH, LAYERS, BATCH, RATE, DROPOUT = 8192, 64, 2, 64, 3e-3, 0.5
BATCHES_A_POOL = 16

Sentence = tuple[list[int], int]  # its words and its label


class Classifier(nn.Module):
    def __init__(self, form: str) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.stack = Stack(form, WIDTH, WIDTH, LAYERS)
        self.dropout = nn.Dropout(DROPOUT)
        self.readout = nn.Linear(self.stack.output_size, 2)

    def forward(self, words: Tensor, lengths: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        states = self.stack(self.embedding(words), lengths)
        # Pooling favours no direction, as reading one end would.
        pooled = (states * (words != PADDING)[..., None]).sum(0) / lengths[:, None]
        logits = self.readout(self.dropout(pooled))
        return nn.functional.cross_entropy(logits, labels), logits


def batch_of(sentences: Sequence[Sentence]) -> Batch:
    words, lengths = experiment.pad([words for words, _ in sentences])
    return {"words": words, "lengths": lengths, "labels": torch.tensor([s[1] for s in sentences])}


def batches_by_length(sentences: Sequence[Sentence]) -> list[Batch]:
    ordered = sorted(sentences, key=lambda sentence: len(sentence[0]))
    return [batch_of(ordered[first : first + BATCH]) for first in range(0, len(ordered), BATCH)]


def epoch(sentences: Sequence[Sentence]) -> list[Batch]:
    """Sorts within random pools, which leaves little padding."""
    pools = experiment.shuffled_batches(len(sentences), BATCH * BATCHES_A_POOL)
    batches = [batch for pool in pools for batch in batches_by_length([sentences[i] for i in pool])]
    return [batches[index] for index in torch.randperm(len(batches))]


def compare(form: str, seed: int, batches: list[Batch], test: list[Batch]) -> dict[str, Figures]:
    torch.manual_seed(seed)
    model = Classifier(form)
    learners = {
        "rnnc": Learner(rnnc.torch.convert(copy.deepcopy(model)), RATE),
        "pytorch": Learner(model, RATE),
    }
    experiment.train(learners, batches, f"{form}, seed {seed}")
    count = {"parameters": sum(tensor.numel() for tensor in model.stack.parameters())}
    return {name: experiment.classify(learner, test) | count for name, learner in learners.items()}


def report(runs: Mapping[str, Mapping[str, list[Figures]]]) -> None:
    """`runs` has each seed's figures, by engine and form."""
    means = {e: {form: experiment.mean(runs[e][form]) for form in FORMS} for e in ENGINES}

    def beside_unidirectional(engine: str, form: str, figure: str, digits: int) -> str:
        value, base = (means[engine][name][figure] for name in (form, "unidirectional"))
        return f"{value:,.{digits}f}" + (f" ({value / base - 1:+.0%})" if form != FORMS[0] else "")

    rows = []
    for form in FORMS:
        row = {
            "Form": form,
            "Stack parameters": beside_unidirectional("rnnc", form, "parameters", 0),
        }
        for engine, name in ENGINES.items():
            row[f"{name} training, s"] = beside_unidirectional(engine, form, "seconds", 2)
        for engine, name in ENGINES.items():
            row[f"{name} accuracy, % (each seed)"] = experiment.accuracies(runs[engine][form])
        rows.append(row)
    experiment.print_table(rows)
    experiment.print_summary(
        {e: {**experiment.mean(list(forms.values())), "forms": forms} for e, forms in means.items()}
    )


def main() -> None:
    arguments = experiment.parse_arguments(__doc__, "sst2", epochs=(2, 1), seeds=(3, 1))
    lines = {n: experiment.read_sentences(arguments.data / f"{n}.txt") for n in ("train", "test")}
    vocabulary = Vocabulary((words for _, *words in lines["train"]), WORDS)
    training, test = (
        [(vocabulary.encode(words), int(label)) for label, *words in part]
        for part in lines.values()
    )
    if arguments.quick:
        training, test = training[::3], test[::3]
    runs: dict[str, dict[str, list[Figures]]] = {e: {form: [] for form in FORMS} for e in ENGINES}
    test_batches = batches_by_length(test)
    for seed in range(arguments.seeds):
        torch.manual_seed(seed)
        batches = [batch for _ in range(arguments.epochs) for batch in epoch(training)]
        for form in FORMS:
            for engine, figures in compare(form, seed, batches, test_batches).items():
                runs[engine][form].append(figures)
    report(runs)


if __name__ == "__main__":
    main()

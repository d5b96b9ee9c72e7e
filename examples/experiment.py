"""What the experiments share."""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

# A model takes a batch's tensors as keywords, and gives its mean loss and then anything else.
Batch = Mapping[str, Tensor]
Figures = dict[str, float]

ENGINES = {"rnnc": "rnnc", "pytorch": "PyTorch"}
PADDING, UNKNOWN, BEGIN, END = range(4)
BATCHES_A_TURN = 8


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments(
    description: str, data_set: str, **counts: tuple[int, int]
) -> argparse.Namespace:
    """Each of `counts` is an option, with its defaults for a full run and for a quick one."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a short run, as the tests make")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    for name, (full, quick) in counts.items():
        parser.add_argument(f"--{name}", type=positive, help=f"default: {full}; if quick, {quick}")
    arguments = parser.parse_args()
    for name, (full, quick) in counts.items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, quick if arguments.quick else full)
    shared = os.environ.get("RNNC_TEST_DATA", Path(__file__).resolve().parents[2] / "shared")
    arguments.data = Path(shared, "data", data_set)
    if not arguments.data.is_dir():
        advice = f"set RNNC_TEST_DATA to a folder that holds data/{data_set}"
        parser.exit(1, f"{arguments.data} is missing: {advice} (see docs/experiments.md)\n")
    torch.set_num_threads(arguments.threads)
    # rnnc's libraries flush denormals, which would otherwise slow PyTorch alone.
    torch.set_flush_denormal(True)
    return arguments


def read_sentences(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8") as lines:
        return [line.split() for line in lines]


class Vocabulary:
    """Four marks, then the commonest words."""

    def __init__(self, sentences: Iterable[Sequence[str]], size: int) -> None:
        counts = Counter(word for sentence in sentences for word in sentence)
        self.words = ["<pad>", "<unk>", "<s>", "</s>"]
        self.words += [word for word, _ in counts.most_common(size - len(self.words))]
        self._numbers = {word: number for number, word in enumerate(self.words)}

    def encode(self, sentence: Sequence[str]) -> list[int]:
        return [self._numbers.get(word, UNKNOWN) for word in sentence]


def pad(sentences: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
    """Gives the words as [T, N], and the lengths."""
    lengths = [len(sentence) for sentence in sentences]
    steps = max(lengths)
    rows = [sentence + [PADDING] * (steps - len(sentence)) for sentence in sentences]
    return torch.tensor(rows).t().contiguous(), torch.tensor(lengths)


def shuffled_batches(count: int, size: int) -> list[list[int]]:
    """One epoch's indices."""
    return [indices.tolist() for indices in torch.randperm(count).split(size)]


class Learner:
    """A model with its optimisers, and the time that it has spent."""

    def __init__(self, model: nn.Module, rate: float, sparse: Sequence[str] = ()) -> None:
        """`sparse` names the parameters that have sparse gradients."""
        self.model, self.rate = model, rate
        self.seconds = self.warm_up_seconds = 0.0
        dense = dict(model.named_parameters())
        tables = [dense.pop(name) for name in sparse]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(dense.values(), fused=True),
            *([torch.optim.SparseAdam(tables)] if tables else []),
        ]

    def warm_up(self, batch: Batch) -> None:
        """Compiles whatever is not in the cache, and changes no weight."""
        start = time.perf_counter()
        self.model.train()(**batch)[0].backward()
        self.warm_up_seconds += time.perf_counter() - start

    def step(self, batch: Batch, progress: float) -> None:
        start = time.perf_counter()
        self.model.zero_grad()
        self.model(**batch)[0].backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self.rate * min(1, 2 * (1 - progress))
            optimiser.step()
        self.seconds += time.perf_counter() - start

    def evaluate(self, batch: Batch) -> list[Tensor]:
        with torch.no_grad():
            return list(self.model.eval()(**batch))

    def figures(self, **others: float) -> Figures:
        return {"seconds": self.seconds, "warm_up_seconds": self.warm_up_seconds, **others}


def train(learners: Mapping[str, Learner], batches: Sequence[Batch], label: str) -> None:
    """The learners take turns, so that a change in the machine's speed reaches them all."""
    with tqdm(total=len(batches) * len(learners), desc=label, unit="batch") as bar:
        for learner in learners.values():
            learner.warm_up(batches[0])
        bar.unpause()
        for first in range(0, len(batches), BATCHES_A_TURN):
            for learner in learners.values():
                # Every learner draws the same dropout masks.
                with torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(torch.initial_seed() * 10**6 + first)
                    for index in range(first, min(first + BATCHES_A_TURN, len(batches))):
                        learner.step(batches[index], index / len(batches))
                        bar.update()


def classify(learner: Learner, test: Sequence[Batch]) -> Figures:
    """For a model that gives its loss and its logits."""
    logits = torch.cat([learner.evaluate(batch)[1] for batch in test])
    labels = torch.cat([batch["labels"] for batch in test])
    return learner.figures(
        loss=nn.functional.cross_entropy(logits, labels).item(),
        accuracy=100 * (logits.argmax(1) == labels).double().mean().item(),
    )


def mean(runs: Sequence[Figures]) -> Figures:
    return {name: fmean(run[name] for run in runs) for name in runs[0]}


def accuracies(runs: Sequence[Figures]) -> str:
    each = ", ".join(f"{run['accuracy']:.1f}" for run in runs)
    return f"{mean(runs)['accuracy']:.1f} ({each})"


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """In Markdown, with the keys as headings."""
    lines = [f"| {' | '.join(cells)} |" for cells in (rows[0], *(row.values() for row in rows))]
    print("", lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", sep="\n")


def print_summary(results: Mapping[str, Any]) -> None:
    """The last line of every run."""
    print(json.dumps(results))

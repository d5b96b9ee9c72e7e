"""Trains an English to Japanese translator, with rnnc and with plain PyTorch."""

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch
from sacrebleu.metrics.bleu import BLEU
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples import experiment
from examples.experiment import BEGIN, END, Batch, Figures, Learner, Vocabulary, pad
from examples.translate.decoding import Translator
from examples.translate.models import TABLES, WORDS, Compiled, Packed, Padded

BATCH, RATE, SAMPLES = 64, 3e-3, 5
FORMS = {"rnnc": "rnnc", "padded": "PyTorch, padded", "packed": "PyTorch, packed"}


class Corpus:
    def __init__(self, folder: Path) -> None:
        def read(language: str) -> dict[str, list[list[str]]]:
            parts = ("train", "dev", "test")
            return {p: experiment.read_sentences(folder / f"{p}.{language}") for p in parts}

        self.sources, self.targets = read("en"), read("ja")
        self.english = Vocabulary(self.sources["train"], WORDS)
        self.japanese = Vocabulary(self.targets["train"], WORDS)

    def batch(self, part: str, rows: Sequence[int]) -> Batch:
        source, source_lengths = pad([self.english.encode(self.sources[part][i]) for i in rows])
        sentences = [self.japanese.encode(self.targets[part][i]) for i in rows]
        target, target_lengths = pad([[*words, END] for words in sentences])
        return {
            "source": source,
            "source_lengths": source_lengths,
            "previous": pad([[BEGIN, *words] for words in sentences])[0],
            "target": target,
            "target_lengths": target_lengths,
        }

    def training_batches(self, count: int) -> list[Batch]:
        indices: list[list[int]] = []
        while len(indices) < count:
            indices += experiment.shuffled_batches(len(self.sources["train"]), BATCH)
        return [self.batch("train", rows) for rows in indices[:count]]


def network_of(model: nn.Module) -> nn.Module:
    return model.network if isinstance(model, Compiled) else model


def learners_from(weights: Mapping[str, Tensor], forms: Iterable[str]) -> dict[str, Learner]:
    learners = {}
    for form in forms:
        model = {"rnnc": Compiled, "padded": Padded, "packed": Packed}[form]()
        network_of(model).load_state_dict(weights)
        sparse = [name for name, _ in model.named_parameters() if name.split(".")[-1] in TABLES]
        learners[form] = Learner(model, RATE, sparse)
    return learners


def tokens_a_second(
    weights: Mapping[str, Tensor], batches: Sequence[Batch], threads: int
) -> Figures:
    torch.set_num_threads(threads)
    learners = learners_from(weights, FORMS)
    experiment.train(learners, batches, f"speed, threads={threads}")
    tokens = sum(int(batch["target_lengths"].sum()) for batch in batches)
    return {form: tokens / learner.seconds for form, learner in learners.items()}


def print_speeds(speeds: Mapping[int, Figures]) -> None:
    fewest, most = min(speeds), max(speeds)
    rows = []
    for form, name in FORMS.items():
        row = {"Engine": name}
        for threads, speed in speeds.items():
            row[f"Tokens a second, {threads} thread{'s' * (threads > 1)}"] = f"{speed[form]:,.0f}"
        if fewest < most:
            row["Gain from threads"] = f"{speeds[most][form] / speeds[fewest][form]:.2f}"
        rows.append(row)
    experiment.print_table(rows)


def main() -> None:
    arguments = experiment.parse_arguments(__doc__, "en_ja", batches=(782, 16), timed=(32, 2))
    corpus = Corpus(arguments.data)
    torch.manual_seed(0)
    weights = Padded().state_dict()
    batches = corpus.training_batches(max(arguments.batches, arguments.timed))
    teams = sorted({arguments.threads} if arguments.quick else {1, arguments.threads})
    speeds = {n: tokens_a_second(weights, batches[: arguments.timed], n) for n in teams}
    rival = max(("padded", "packed"), key=speeds[arguments.threads].__getitem__)
    learners = learners_from(weights, ("rnnc", rival))
    experiment.train(learners, batches[: arguments.batches], "training")

    count = BATCH if arguments.quick else None
    dev = corpus.batch("dev", range(len(corpus.sources["dev"][:count])))
    sources = corpus.sources["test"][:count]
    references = [" ".join(words) for words in corpus.targets["test"][:count]]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for form, learner in learners.items():
            network = network_of(learner.model)
            translator = Translator(network, corpus.english, corpus.japanese, Path(folder, form))
            found = translator.translate(sources)
            bleu = BLEU(tokenize="none", force=True).corpus_score(found, [references]).score
            results[form] = learner.figures(loss=learner.evaluate(dev)[0].item(), bleu=bleu)
            if form == "rnnc":
                samples = {
                    "c": translator.translate_in_c(sources[:SAMPLES]),
                    "python": found[:SAMPLES],
                }

    print_speeds(speeds)
    experiment.print_table(
        [
            {
                "Engine": FORMS[form],
                "Training, s": f"{figures['seconds']:.1f}",
                "Speed-up": f"{results[rival]['seconds'] / figures['seconds']:.2f}",
                "Dev loss": f"{figures['loss']:.3f}",
                "Test BLEU": f"{figures['bleu']:.1f}",
            }
            for form, figures in results.items()
        ]
    )
    experiment.print_table(
        [
            {"English": " ".join(source), "From the C program": f"`{translation}`"}
            for source, translation in zip(sources[:SAMPLES], samples["c"], strict=True)
        ]
    )
    experiment.print_summary(
        {
            "rnnc": results["rnnc"],
            "pytorch": {**results[rival], "form": rival},
            "tokens_a_second": speeds,
            "samples": samples,
        }
    )


if __name__ == "__main__":
    main()

"""Transducers for the benchmarks, as OpenFst's text: random ones, and a recogniser's."""

import itertools
import math
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.published import MODELS

TEXTS = MODELS.parent / "data" / "en_ja"
# The last one ends a word.
LETTERS = "abcdefghijklmnopqrstuvwxyz' "
DISCOUNT = 0.7
Sentences = list[list[str]]


def compile_fst(lines: Iterable[str], path: Path) -> Path:
    """Sorted by input, as fstcompose needs its second operand."""
    text = "\n".join([*lines, ""]).encode()
    binary = subprocess.run(["fstcompile"], input=text, capture_output=True, check=True).stdout
    subprocess.run(["fstarcsort", "-", path], input=binary, check=True)
    return path


def random_transducer(seed: int, states: int, degree: int, labels: int) -> Iterator[str]:
    random = np.random.default_rng(seed)
    for source in np.repeat(range(states), degree):
        read, written = random.integers(1, labels + 1, 2)
        yield f"{source} {random.integers(states)} {read} {written} {random.random():.3f}"
    yield from map(str, range(0, states, 10))


def read_sentences(part: str) -> Sentences:
    lines = (TEXTS / f"{part}.en").read_text(encoding="utf-8").splitlines()
    return [[word for word in line.split() if set(word) <= set(LETTERS)] for line in lines]


def spell(word: str) -> list[int]:
    return [LETTERS.index(letter) + 1 for letter in word + " "]


def vocabulary(sentences: Sentences) -> dict[str, int]:
    """Labels, from the commonest word on."""
    counts = Counter(itertools.chain(*sentences)).most_common()
    return {word: label for label, (word, _) in enumerate(counts, 1)}


def lexicon(labels: dict[str, int]) -> Iterator[str]:
    last = 0
    for word, label in labels.items():
        states = [0, *range(last + 1, last + 1 + len(word)), 0]
        last += len(word)
        for place, letter in enumerate(spell(word)):
            yield f"{states[place]} {states[place + 1]} {letter} {0 if place else label}"
    yield "0"


def bigram(sentences: Sentences, labels: dict[str, int], always: int) -> Iterator[str]:
    """A state for each word, with arcs for the words that followed it and the `always` commonest.

    State 0 starts a sentence, and an epsilon backs off to the last state for all other words.
    """
    pairs: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for sentence in sentences:
        for before, word in itertools.pairwise([0, *map(labels.__getitem__, sentence)]):
            pairs[before][word] += 1
    singles = Counter(labels[word] for word in itertools.chain(*sentences))
    total, backed_off = singles.total(), len(labels) + 1
    for state in range(backed_off):
        counts = pairs[state]
        seen = counts.total()
        rest = DISCOUNT * len(counts) / seen if seen else 1
        for word in sorted({*counts, *range(1, always + 1)}):
            share = max(counts[word] - DISCOUNT, 0) / max(seen, 1) + rest * singles[word] / total
            yield f"{state} {word} {word} {word} {-math.log(share):.4f}"
        yield f"{state} {backed_off} 0 0 {-math.log(rest):.4f}"
        yield str(state)
    for word, count in singles.items():
        yield f"{backed_off} {word} {word} {word} {-math.log(count / total):.4f}"


def ctc_topology() -> Iterator[str]:
    """Input label 1 is the blank, and label i + 1 is letter i."""
    for state, target in itertools.product(range(len(LETTERS) + 1), repeat=2):
        yield f"{state} {target} {target + 1} {0 if target == state else target}"
    yield from map(str, range(len(LETTERS) + 1))


def noisy_scores(sentence: Sequence[str], seed: int) -> NDArray[np.float32]:
    """What an unsure network might give: each letter for a step, and then two blanks."""
    classes = [one for word in sentence for letter in spell(word) for one in (letter, 0, 0)]
    logits = 6 * np.eye(len(LETTERS) + 1)[classes]
    logits += np.random.default_rng(seed).normal(0, 1.5, logits.shape)
    scores: NDArray[np.float32] = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    return scores.astype(np.float32)

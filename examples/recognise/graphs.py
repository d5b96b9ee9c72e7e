"""The two transducers of a CTC recogniser, as OpenFst's text."""

from collections.abc import Sequence
from pathlib import Path

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SPACE, BLANK, EPSILON = "_", "<blank>", "<eps>"
LETTERS = (SPACE, *sorted(set("".join(WORDS))))
# The network's class i is the graph's input label i + 1.
CLASSES = (BLANK, *LETTERS)


def topology(letters: Sequence[str]) -> list[str]:
    """From a class at each step to letters. A state is the class of the step before."""
    lines = []
    for state in range(len(letters) + 1):
        lines += [f"{state} 0 {BLANK} {EPSILON}", f"{state}"]
        for target, letter in enumerate(letters, 1):
            lines.append(f"{state} {target} {letter} {EPSILON if target == state else letter}")
    return lines


def lexicon(words: Sequence[str]) -> list[str]:
    """From letters to words, each of which ends in a space."""
    lines, last = [], 0
    for word in words:
        states = [0, *range(last + 1, last + 1 + len(word)), 0]
        last += len(word)
        for place, letter in enumerate(word + SPACE):
            lines.append(
                f"{states[place]} {states[place + 1]} {letter} {EPSILON if place else word}"
            )
    return [*lines, "0"]


def write_graphs(folder: Path) -> None:
    files = {"topology": topology(LETTERS), "lexicon": lexicon(WORDS)}
    for name, symbols in {"classes": CLASSES, "letters": LETTERS, "words": WORDS}.items():
        files[name] = [f"{symbol} {label}" for label, symbol in enumerate((EPSILON, *symbols))]
    for name, lines in files.items():
        (folder / f"{name}.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")

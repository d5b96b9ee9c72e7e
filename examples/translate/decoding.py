"""Trained weights as a beam-search library, called from Python and from C."""

import shutil
import subprocess
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from safetensors.torch import save_file
from torch import nn

import rnnc
from examples.experiment import END, Vocabulary, pad

HERE = Path(__file__).parent
MAX_TARGET = 20


class Translator:
    """Keeps its files in `folder`."""

    def __init__(
        self, network: nn.Module, english: Vocabulary, japanese: Vocabulary, folder: Path
    ) -> None:
        self.english, self.japanese, self.folder = english, japanese, folder
        folder.mkdir(parents=True, exist_ok=True)
        weights, library = folder / "weights.safetensors", folder / "libtranslator.so"
        save_file(network.state_dict(), weights)
        # On one thread, the C program needs no OpenMP.
        self.model = rnnc.compile(HERE / "search.rnn", library, weights=weights, threads=1)

    def translate(self, sentences: Sequence[list[str]]) -> list[str]:
        source, lengths = pad([self.english.encode(sentence) for sentence in sentences])
        inputs = {"source": source.numpy(), "source_lengths": lengths.numpy()}
        best = self.model.run(inputs, sizes={"T": MAX_TARGET})["words"][:, :, 0]
        return [
            " ".join(self.japanese.words[word] for word in takewhile(lambda w: w != END, row))
            for row in best.T
        ]

    def translate_in_c(self, sentences: Sequence[list[str]]) -> list[str]:
        for name, vocabulary in (("english", self.english), ("japanese", self.japanese)):
            (self.folder / f"{name}.txt").write_text("\n".join(vocabulary.words), encoding="utf-8")
        compiler = shutil.which("cc") or "clang-22"
        flags = ["-O2", "-I.", "-L.", "-ltranslator", "-Wl,-rpath,$ORIGIN", "-o", "translate"]
        subprocess.run([compiler, HERE / "translate.c", *flags], cwd=self.folder, check=True)
        return subprocess.check_output(
            ["./translate", "english.txt", "japanese.txt"],
            cwd=self.folder,
            input="".join(" ".join(sentence) + "\n" for sentence in sentences),
            encoding="utf-8",
        ).splitlines()

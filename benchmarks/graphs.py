"""Composition beside fstcompose, pruned search beside kaldi-decoder, and CTC beside PyTorch."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import CACHE, RNNC
from benchmarks import graph_models as models
from benchmarks.engines import Arrays, Runner, load_rnnc
from benchmarks.race import Contender, Results, Timing, race
from benchmarks.report import Report, ratio_cell, time_cell

FOLDER = CACHE / "graphs"
# States, the arcs of each, and labels.
RANDOM_PAIRS = {"random-sparse": (600, 5, 5), "random-dense": (256, 32, 8)}
# The words that every state of the bigram model has an arc for.
BIGRAMS = {"small": 0, "large": 400}
BEAM, ACTIVE, SENTENCES = 14, 2000, 16
# Steps, rows, classes and the most labels.
CTC_CASES = {"letters": (150, 32, 29, 40), "long": (500, 16, 29, 150), "pieces": (200, 16, 500, 40)}


def count_arcs(path: Path) -> str:
    info = subprocess.check_output(["fstinfo", "--test_properties=false", path], text=True)
    return f"{int(re.findall(r'# of arcs +([0-9]+)', info)[0]):,}"


def write_recogniser(size: str) -> tuple[Path, Path]:
    sentences = models.read_sentences("train")
    labels = models.vocabulary(sentences)
    lexicon = models.compile_fst(models.lexicon(labels), FOLDER / "lexicon.fst")
    # Unless it can search both, fstcompose tries every word in every state.
    subprocess.run(["fstarcsort", "--sort_type=olabel", lexicon, lexicon], check=True)
    grammar = models.bigram(sentences, labels, BIGRAMS[size])
    return lexicon, models.compile_fst(grammar, FOLDER / f"bigram-{size}.fst")


def measure(command: Sequence[str | Path]) -> tuple[float, float]:
    """Seconds, and the peak in MB. A child of this process would inherit its peak."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f%M", *command], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1000


def run_compose(report: Report, rounds: int) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    report.header(["Case", "Arcs", "rnnc", "fstcompose", "Speed-up", "Peak MB, rnnc / fstcompose"])
    pairs = {"lexicon and bigram": write_recogniser("large")}
    for case, sizes in RANDOM_PAIRS.items():
        first, second = (
            models.compile_fst(
                models.random_transducer(side, *sizes), FOLDER / f"{case}-{side}.fst"
            )
            for side in (0, 1)
        )
        pairs[case] = first, second
    ours, theirs = FOLDER / "ours.fst", FOLDER / "theirs.fst"
    for case, pair in pairs.items():
        commands: dict[str, list[str | Path]] = {
            "rnnc": [RNNC, "compose", *pair, "-o", ours],
            "fstcompose": ["fstcompose", *pair, theirs],
        }
        results, peaks = Results({"rnnc": Timing(2, []), "fstcompose": Timing(1, [])}), {}
        for _ in range(rounds):
            for path in (ours, theirs):
                path.unlink(missing_ok=True)
            for name, command in commands.items():
                seconds, peaks[name] = measure(command)
                results.timings[name].rounds.append(seconds)
        if count_arcs(ours) != count_arcs(theirs):
            results.failures["rnnc"] = "it has another number of arcs"
        times = [time_cell(results, name) for name in commands]
        memory = " / ".join(f"{peak:.0f}" for peak in peaks.values())
        report.row(
            [case, count_arcs(ours), *times, ratio_cell(results, "fstcompose", "rnnc"), memory]
        )
        report.note_failures(case, results)


def load_kaldi_decoder(graph: Path, _: int) -> Runner:
    import kaldi_decoder
    import kaldifst

    fst = kaldifst.StdConstFst(kaldifst.StdVectorFst.read(str(graph)))
    options = kaldi_decoder.FasterDecoderOptions(beam=BEAM, max_active=ACTIVE, min_active=0)

    def run(inputs: Arrays) -> Arrays:
        decoder, scores = kaldi_decoder.FasterDecoder(fst, options), []
        for row, length in enumerate(inputs["len"]):
            decoder.decode(
                kaldi_decoder.DecodableCtc(np.ascontiguousarray(inputs["x"][:length, row]))
            )
            weight = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[3]
            scores.append(-weight.value1 - weight.value2 if decoder.reached_final() else -np.inf)
        return {"words_score": np.array(scores)}

    return run


def run_search(report: Report, rounds: int) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    report.header(
        ["Graph", "Arcs", "rnnc", "kaldi-decoder", "Speed-up", "Scores above, equal, below"]
    )
    known = models.vocabulary(models.read_sentences("train"))
    spoken = [words for words in models.read_sentences("test") if set(words) <= known.keys()]
    rows = [models.noisy_scores(words, seed) for seed, words in enumerate(spoken[:SENTENCES])]
    steps = max(map(len, rows))
    x = np.stack([np.pad(row, ((0, steps - len(row)), (0, 0))) for row in rows], 1)
    inputs = {"x": x, "len": np.array([len(row) for row in rows], np.int32)}
    topology = models.compile_fst(models.ctc_topology(), FOLDER / "topology.fst")
    for size in BIGRAMS:
        words, graph, source = (FOLDER / f"{size}{end}" for end in ("-words.fst", ".fst", ".rnn"))
        subprocess.run([RNNC, "compose", *write_recogniser(size), "-o", words], check=True)
        subprocess.run([RNNC, "compose", topology, words, "-o", graph], check=True)
        source.write_text(
            f'fst G: "{graph.name}"\naxis t: T\ninput x[t]: [G.labels]\nlengths len\n'
            f"output words = best_path(G, x[t], beam={BEAM}, active={ACTIVE})\n"
        )
        loaders = {
            "rnnc": partial(load_rnnc, source),
            "kaldi-decoder": partial(load_kaldi_decoder, graph),
        }
        ours, theirs = (load(1)(inputs)["words_score"] for load in loaders.values())
        equal = np.isclose(ours, theirs, atol=1e-2)
        counts = [(ours > theirs) & ~equal, equal, (ours < theirs) & ~equal]
        results = race(
            [Contender(name, load, inputs, {}, (1,)) for name, load in loaders.items()], rounds
        )
        cells = [time_cell(results, name) for name in loaders]
        cells += [
            ratio_cell(results, "kaldi-decoder", "rnnc"),
            ", ".join(str(c.sum()) for c in counts),
        ]
        report.row([size, count_arcs(graph), *cells])
        report.note_failures(size, results)
    report.note(f"{SENTENCES} sentences of {inputs['len'].sum():,} steps in all, on one thread.")


def load_ctc(engine: str, threads: int) -> Runner:
    import torch

    import rnnc.torch

    os.environ["RNNC_CACHE"] = str(CACHE / "libraries")
    torch.set_num_threads(threads)
    function = rnnc.torch.ctc_loss if engine == "rnnc" else torch.nn.functional.ctc_loss

    def run(inputs: Arrays) -> Arrays:
        x, targets, lengths, counts = map(torch.from_numpy, inputs.values())
        loss = function(x.requires_grad_(), targets, lengths, counts)
        return {"loss": loss.detach().numpy(), "gradient": torch.autograd.grad(loss, x)[0].numpy()}

    return run


def run_ctc(report: Report, rounds: int) -> None:
    report.header(["Case", "Steps, rows, classes, labels", "rnnc", "pytorch", "Speed-up"])
    random = np.random.default_rng(0)
    for case, (steps, rows, classes, labels) in CTC_CASES.items():
        inputs: Arrays = {
            "x": np.log(random.dirichlet(np.ones(classes), (steps, rows))).astype(np.float32),
            "targets": random.integers(1, classes, (rows, labels)),
            "lengths": random.integers(steps * 3 // 4, steps + 1, rows),
            "counts": random.integers(labels // 2, labels + 1, rows),
        }
        expected = load_ctc("pytorch", 1)(inputs)
        engines = ("rnnc", "pytorch")
        results = race(
            [Contender(name, partial(load_ctc, name), inputs, expected) for name in engines], rounds
        )
        times = [time_cell(results, name) for name in engines]
        sizes = ", ".join(map(str, CTC_CASES[case]))
        report.row([case, sizes, *times, ratio_cell(results, "pytorch", "rnnc")])
        report.note_failures(case, results)

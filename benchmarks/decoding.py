"""Beam search against a batched PyTorch loop, and hidden Markov models against hmmlearn."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from benchmarks import CACHE, ROOT
from benchmarks.engines import Arrays, Runner, load_rnnc
from benchmarks.race import Contender, race
from benchmarks.report import Report, ratio_cell, time_cell

EXAMPLES = ROOT / "examples" / "decoding"
WORDS, HIDDEN, SOURCE_STEPS, LIMIT = 4096, 256, 12, 20
STATES, SYMBOLS, STEPS = 64, 32, 500


def save(name: str, weights: Arrays) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / f"{name}.safetensors"
    save_file(
        {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}, path
    )
    return path


def write_translator() -> Path:
    shapes = dict.fromkeys("EFO", (WORDS, HIDDEN)) | {"C": (HIDDEN, 2 * HIDDEN)}
    shapes |= {f"lstm.{layer}.{name}": (4 * HIDDEN, HIDDEN) for layer in "01" for name in "WU"}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    biases = {"b": WORDS, "lstm.0.b": 4 * HIDDEN, "lstm.1.b": 4 * HIDDEN}
    return save("translator", weights | {k: random.normal(0, 0.1, n) for k, n in biases.items()})


def load_search(weights: Path, threads: int) -> Runner:
    import rnnc

    model = rnnc.compile(EXAMPLES / "beam_search.rnn", weights=weights, threads=threads)
    return partial(model.run, sizes={"T": LIMIT})


def load_pytorch_search(weights: Path, threads: int) -> Runner:
    from benchmarks import torch_search

    return torch_search.load(weights, LIMIT, threads)


def write_hmm() -> Path:
    random = np.random.default_rng(0)
    start, *moves = np.log(random.dirichlet(np.ones(STATES), STATES + 1))
    emissions = np.log(random.dirichlet(np.ones(SYMBOLS), STATES))
    return save("hmm", {"start": start, "transitions": np.array(moves).T, "emissions": emissions.T})


def load_hmmlearn(weights: Path, task: str, implementation: str, threads: int) -> Runner:
    from hmmlearn.hmm import CategoricalHMM

    hmm: Any = CategoricalHMM(STATES, n_features=SYMBOLS, implementation=implementation)
    given = {name: np.exp(array.T.astype(np.float64)) for name, array in load_file(weights).items()}
    hmm.startprob_, hmm.transmat_ = given["start"], given["transitions"].copy()
    hmm.emissionprob_ = given["emissions"].copy()

    def run(inputs: Arrays) -> Arrays:
        symbols, lengths = inputs["symbol"].T.reshape(-1, 1), inputs["len"]
        if task == "viterbi":
            return {"path": hmm.predict(symbols, lengths).reshape(len(lengths), -1).T}
        posterior = hmm.predict_proba(symbols, lengths).reshape(len(lengths), -1, STATES)
        return {"posterior": posterior.swapaxes(0, 1)}

    return run


def compare(report: Report, case: str, contenders: list[Contender], rounds: int) -> None:
    results = race(contenders, rounds)
    peer = results.fastest([contender.name for contender in contenders[1:]])
    times = [
        time_cell(results, "rnnc"),
        f"{time_cell(results, peer)}, {peer}" if peer else "failed",
    ]
    report.row([case, *times, ratio_cell(results, peer, "rnnc")])
    report.note_failures(case, results)


def run(report: Report, rounds: int) -> None:
    report.header(["Case", "rnnc", "Fastest peer", "Speed-up"])
    random, translator, hmm = np.random.default_rng(1), write_translator(), write_hmm()
    for rows in (1, 8, 32):
        inputs: Arrays = {"source": random.integers(2, WORDS, (SOURCE_STEPS, rows), np.int32)}
        inputs["len"] = np.full(rows, SOURCE_STEPS, np.int32)
        loaders = {"rnnc": load_search, "pytorch": load_pytorch_search}
        expected = load_pytorch_search(translator, 1)(inputs)
        contenders = [
            Contender(name, partial(load, translator), inputs, expected)
            for name, load in loaders.items()
        ]
        compare(report, f"beam search, batch {rows}", contenders, rounds)
    for task in ("viterbi", "forward_backward"):
        for rows in (1, 16):
            inputs = {"symbol": random.integers(0, SYMBOLS, (STEPS, rows), np.int32)}
            inputs["len"] = np.full(rows, STEPS, np.int32)
            expected = load_hmmlearn(hmm, task, "log", 1)(inputs)
            compiled = partial(load_rnnc, EXAMPLES / f"{task}.rnn", weights=hmm)
            contenders = [Contender("rnnc", compiled, inputs, expected)]
            for way in ("log",) if task == "viterbi" else ("log", "scaling"):
                load = partial(load_hmmlearn, hmm, task, way)
                contenders.append(Contender(f"hmmlearn {way}", load, inputs, expected, (1,)))
            compare(report, f"{task}, batch {rows}", contenders, rounds)

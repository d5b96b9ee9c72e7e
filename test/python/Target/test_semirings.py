"""Viterbi and forward-backward agree with brute force, hmmlearn and OpenFst."""

import itertools
import shutil

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

import rnnc
from language.decoders import DECODING, resized
from language.diagnostics import refusal
from language.harness import write_model, write_weights
from support.cli import run_process, run_rnnc

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


def random_hmm(states, symbols, left_to_right=False):
    random, hmm = np.random.default_rng(states), CategoricalHMM(states, n_features=symbols)
    hmm.startprob_ = random.dirichlet(np.ones(states))
    moves = random.dirichlet(np.ones(states), states)
    moves = np.triu(moves) if left_to_right else moves
    hmm.transmat_ = moves / moves.sum(1, keepdims=True)
    hmm.emissionprob_ = random.dirichlet(np.full(symbols, 0.3), states)
    return hmm


def run_hmm(example, hmm, lengths, folder):
    given = {"start": hmm.startprob_, "transitions": hmm.transmat_.T}
    given["emissions"] = hmm.emissionprob_.T
    weights = {k: np.ascontiguousarray(np.log(v), np.float32) for k, v in given.items()}
    source = resized(example, folder, S=hmm.n_components, V=hmm.n_features)
    model = rnnc.compile(source, weights=write_weights(folder, weights), threads=2)
    symbols = np.random.default_rng(1).integers(0, hmm.n_features, (max(lengths), len(lengths)))
    rows = [symbols[:length, row] for row, length in enumerate(lengths)]
    return rows, model.run({"symbol": symbols, "len": lengths})


def path_score(hmm, path, symbols):
    steps = [*hmm.transmat_[path[:-1], path[1:]], *hmm.emissionprob_[path, symbols]]
    return np.log([hmm.startprob_[path[0]], *steps]).sum()


@pytest.mark.parametrize(("states", "left_to_right"), [(3, False), (4, True)])
def test_viterbi_against_brute_force(states, left_to_right, tmp_path):
    hmm = random_hmm(states, 5, left_to_right)
    rows, outputs = run_hmm("viterbi", hmm, [6, 1, 4, 2, 5], tmp_path)
    for row, symbols in enumerate(rows):
        paths = itertools.product(range(states), repeat=len(symbols))
        best = max(paths, key=lambda path: path_score(hmm, list(path), symbols))
        assert tuple(outputs["path"][: len(symbols), row]) == best
        expected = path_score(hmm, list(best), symbols)
        assert outputs["log_probability"][row, 0] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("states", "left_to_right"), [(64, False), (21, True)])
def test_against_hmmlearn(states, left_to_right, tmp_path):
    hmm, lengths = random_hmm(states, 11, left_to_right), [700, 1, 53]
    rows, decoded = run_hmm("viterbi", hmm, lengths, tmp_path)
    _, smoothed = run_hmm("forward_backward", hmm, lengths, tmp_path)
    for row, symbols in enumerate(rows):
        # Paths that visit the same states in another order can tie.
        found = path_score(hmm, decoded["path"][: len(symbols), row], symbols)
        assert found == pytest.approx(hmm.decode(symbols[:, None])[0], abs=1e-4)
        likelihood, posterior = hmm.score_samples(symbols[:, None])
        assert smoothed["log_likelihood"][row, 0] == pytest.approx(likelihood, 1e-5)
        np.testing.assert_allclose(smoothed["posterior"][: len(symbols), row], posterior, atol=1e-4)


def random_fst(states=37, labels=6):
    random = np.random.default_rng(2)
    lines = [
        f"{source} {random.integers(states)} {label + 1} {random.integers(9)} {random.random():.4f}"
        for source in np.roll(range(states), 5)
        for label in random.permutation(labels)[: random.integers(2, labels + 1)]
    ]
    return "\n".join([*lines, *(f"{state} {random.random():.4f}" for state in range(0, states, 3))])


def compile_transducer(text, folder):
    (folder / "transducer.txt").write_bytes(text.encode())
    return rnnc.compile(shutil.copy(DECODING / "transducer.rnn", folder), threads=2)


def test_against_openfst(tmp_path):
    model, lengths = compile_transducer(random_fst(), tmp_path), [30, 12, 21]
    scores = -3 * np.random.default_rng(0).random((30, 3, 6), np.float32)
    outputs = model.run({"scores": scores, "len": lengths})
    for row, length in enumerate(lengths):
        steps = np.ndenumerate(scores[:length, row])
        arcs = [f"{t} {t + 1} {i + 1} {i + 1} {-score}" for (t, i), score in steps]
        (tmp_path / "steps.txt").write_text("\n".join([*arcs, f"{length}\n"]))
        script = """fstcompile transducer.txt | fstarcsort > graph.fst
            fstcompile steps.txt | fstcompose - graph.fst |
                fstshortestpath | fsttopsort | fstprint"""
        printed = run_process("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path).stdout
        *path, final = [line.split() for line in printed.splitlines()]
        assert list(outputs["labels"][:length, row]) == [int(arc[3]) for arc in path]
        cost = sum(float(arc[4]) for arc in path) + float(final[1])
        assert outputs["score"][row, 0] == pytest.approx(-cost, abs=1e-4)


def test_fst_reads_the_same_however_it_was_saved(tmp_path):
    clean = (DECODING / "transducer.txt").read_text()
    saved = "\ufeff" + clean.replace("\t", "  ").replace("\n", " \r\n\r\n").rstrip()
    inputs = {"scores": -np.random.default_rng(0).random((9, 2, 3), np.float32), "len": [9, 4]}
    results = [compile_transducer(text, tmp_path).run(inputs) for text in (clean, saved)]
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 1 2", "3 fields"),
        ("0 1 cat 2", "symbol tables"),
        ("0 1 1 2 0,5", "'0,5'"),
        ("0 1 1 2 nan", "'nan'"),
        ("0 33554432 1 1", "limit"),
        ("0\r1", "CR alone"),
    ],
)
def test_faulty_fst_names_its_line(line, cause, tmp_path):
    (tmp_path / "transducer.txt").write_bytes(f"0 1 1 1\n{line}\n1\n".encode())
    message = refusal(write_model(tmp_path, (DECODING / "transducer.rnn").read_text()))
    assert "transducer.txt:2: " in message
    assert cause in message


@pytest.mark.parametrize(("line", "cause"), [("0 1 0 2", "epsilon"), ("0 4194304 1 1", "limit")])
def test_equations_refuse_what_only_a_search_takes(line, cause, tmp_path):
    (tmp_path / "transducer.txt").write_text(f"0 1 1 1\n{line}\n1\n")
    message = refusal(write_model(tmp_path, (DECODING / "transducer.rnn").read_text()))
    assert cause in message
    assert "best_path" in message


def test_sparse_products_and_their_gradients(tmp_path):
    (tmp_path / "g.txt").write_text(
        random_fst() + "\n" + "".join(f"0 {i} 1 1\n" for i in range(37))
    )
    source = """fst G: "g.txt"
        axis t: T
        input x[t]: [G.states], row[t]: int
        a[t] = log_softmax(logplus(G, a[t-1]) + x[t])
        b[t] = tanh(maxplus(transpose(G), b[t+1] + x[t]))
        output y = a[t] + b[t] + exp(lookup(G, row[t]))"""
    assert "grad/x" in run_rnnc("check", write_model(tmp_path, source), "--train").stdout


def test_tagger_and_its_gradients():
    report = run_rnnc("check", DECODING / "crf_tagger.rnn", "--train", "--size=T=7").stdout
    assert "tags: " in report
    assert "grad/transitions" in report


@pytest.mark.parametrize("product", ["maxplus", "logplus"])
@pytest.mark.parametrize("extreme", [np.inf, np.nan])
def test_an_extreme_score_goes_only_along_arcs(product, extreme, tmp_path):
    (tmp_path / "g.txt").write_text("0 1 1 1\n1 2 1 1\n2 2 1 1 Infinity\n")
    source = f'fst G: "g.txt"\naxis t: T\ninput x[t]: [3]\noutput y = {product}(G, x[t])'
    outputs = rnnc.compile(write_model(tmp_path, source)).run({"x": [[[extreme, 5.0, 7.0]]]})
    np.testing.assert_allclose(outputs["y"][0, 0], [-np.inf, extreme, 5], 1e-6)

"""best_path and total_weight, beside OpenFst and the interpreter."""

import numpy as np
import pytest

import rnnc
from language.diagnostics import refusal
from language.harness import write_model
from support.cli import run_rnnc
from support.fsts import random_text, shell, total_cost

HEAD = "axis t: T\ninput x[t]: [3]\nlengths len\n"
BOTH = (
    f'fst G: "g.fst"\n{HEAD}output words = best_path(G, x[t])\noutput total = total_weight(G, x[t])'
)


def search(folder, text, source=BOTH):
    (folder / "g.fst").write_text(text)
    return rnnc.compile(write_model(folder, source), threads=2)


def words_of(outputs, row=0):
    count = outputs["words_count"][row]
    assert not outputs["words"][row, count:].any()
    return list(outputs["words"][row, :count]), list(outputs["words_steps"][row, :count])


@pytest.mark.parametrize("seed", range(6))
def test_against_openfst(seed, tmp_path):
    (tmp_path / "g.txt").write_text(random_text(seed, 12, 60))
    shell("fstcompile g.txt | fstconvert --fst_type=const > g.fst", tmp_path)
    model, lengths = rnnc.compile(write_model(tmp_path, BOTH), threads=2), [14, 0, 1, 9]
    scores = -3 * np.random.default_rng(seed).random((14, 4, 3), np.float32)
    outputs = model.run({"x": scores, "len": lengths})
    for row, length in enumerate(lengths):
        steps = np.ndenumerate(scores[:length, row])
        arcs = [f"{t} {t + 1} {i + 1} {i + 1} {-score}" for (t, i), score in steps]
        (tmp_path / "steps.txt").write_text("\n".join([*arcs, f"{length}\n"]))
        lattice = "fstcompile {0} steps.txt | fstcompose - <(fstcompile {0} g.txt | fstarcsort)"
        total = total_cost(lattice.format("--arc_type=log"), tmp_path)
        assert outputs["total"][row] == pytest.approx(-total, abs=1e-4)
        best = total_cost(lattice.format(""), tmp_path)
        assert outputs["words_score"][row] == pytest.approx(-best, abs=1e-4)
        printed = shell(f"{lattice.format('')} | fstshortestpath | fsttopsort | fstprint", tmp_path)
        path = np.array([line.split()[2:4] for line in printed.splitlines()[:-1]], int).reshape(
            -1, 2
        )
        steps = (np.cumsum(path[:, 0] > 0) - 1).clip(0)
        if printed:
            assert words_of(outputs, row) == (
                list(path[path[:, 1] > 0, 1]),
                list(steps[path[:, 1] > 0]),
            )


@pytest.mark.parametrize("pruning", ["beam=1.5", "active=4", "beam=3, active=9", "beam=0"])
def test_pruning_is_the_interpreters(pruning, tmp_path):
    # Epsilons that gain, as back-off arcs may, and that form no cycle.
    gains = "".join(f"{state} {state + 60} 0 {state % 3} -0.9\n" for state in range(0, 60, 4))
    more = "".join(f"{state + 60} {state} 1 0 0.{state}\n" for state in range(0, 60, 4))
    (tmp_path / "g.fst").write_text(random_text(1, 60, 330) + gains + more)
    model = write_model(tmp_path, BOTH.replace("x[t])", f"3 * x[t], {pruning})"))
    assert "words_steps" in run_rnnc("check", model, "--size", "T=25", "--size", "N=5").stdout


def test_a_narrow_beam_loses_the_path_and_says_so(tmp_path):
    text = "0 1 1 5\n0 2 1 6 4\n1 1 1 0\n2 3 1 7\n3\n"
    inputs = {"x": np.zeros((2, 1, 3)), "len": [2]}
    wide = search(tmp_path, text).run(inputs)
    assert (words_of(wide), wide["words_score"][0]) == (([6, 7], [0, 1]), -4)
    narrow = search(tmp_path, text, BOTH.replace("x[t])", "x[t], beam=3)")).run(inputs)
    assert (words_of(narrow), narrow["words_score"][0]) == (([5], [0]), -np.inf)


def test_more_words_than_steps_and_bad_scores(tmp_path):
    model = search(tmp_path, "0 1 0 1\n1 2 0 2\n2 0 1 3\n2\n")
    outputs = model.run({"x": np.zeros((1, 2, 3)), "len": [1, 0]})
    assert [words_of(outputs, row)[0] for row in (0, 1)] == [[1, 2, 3, 1, 2], [1, 2]]
    assert words_of(model.run({"x": np.zeros((0, 1, 3)), "len": [0]}))[0] == [1, 2]
    assert model.run({"x": np.full((1, 1, 3), -np.inf), "len": [1]})["total"][0] == -np.inf
    with pytest.raises(rnnc.Error, match=r"line \d: a score is NaN"):
        model.run({"x": np.full((1, 1, 3), np.nan), "len": [1]})


@pytest.mark.parametrize(
    ("cost", "function", "cause"),
    [(-0.5, "best_path", "its cost is negative"), (0, "total_weight", "1 or more")],
)
def test_a_cycle_without_a_sum_is_named(cost, function, cause, tmp_path):
    (tmp_path / "g.fst").write_text(f"0 4 1 1\n4 5 0 0\n5 4 0 2 {cost}\n5\n")
    message = refusal(
        write_model(tmp_path, f'fst G: "g.fst"\n{HEAD}output y = {function}(G, x[t])')
    )
    assert "in 'G', the epsilon cycle through state" in message
    assert cause in message


def test_symbols_and_composition(tmp_path):
    files = {
        "letters": "\ufeff<eps> 0\r\né\t1\r\nt 2\r\n",
        "words": "<eps> 0\nété 1\nté 2\n",
        "l.txt": "0 1 é été\n1 2 t <eps>\n2 0 é <eps>\n0 2 t té\n0\n",
        "g.txt": "0 1 été été 1\n1 0 <eps> <eps> 0.5\n0 0 té té 2\n0\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    graphs = """fst L: symbols("l.txt", "letters", "words")
        fst G: compose(L, symbols("g.txt", "words", "words"))"""
    model = rnnc.compile(write_model(tmp_path, BOTH.replace('fst G: "g.fst"', graphs)))
    outputs = model.run({"x": np.eye(3)[[0, 1, 0, 1, 0], None] * 9 - 9, "len": [5]})
    assert (words_of(outputs), outputs["words_score"][0]) == (([1, 2], [0, 3]), -3.5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[3]", "[2]", "at least that width"),
        ("best_path(G, x[t])", "best_path(x[t])", "takes an FST"),
        ("best_path(G, x[t])", "best_path(G, x[t], width=3)", "beam=NUMBER"),
        ("best_path(G, x[t])", "best_path(G, x[t], active=0)", "at least one"),
        ("best_path(G, x[t])", "best_path(G, x[t], beam=-1)", "from 0 up"),
        ("total_weight(G, x[t])", "total_weight(G, x[t]) + 1", "whole right side"),
        ("output total", "output words_count", "needs the name 'words_count'"),
        ('"g.fst"', 'compose("g.fst", "g.fst")', "no arcs on any path"),
        ('"g.fst"', 'union("g.fst", "g.fst")', "expected compose"),
        ('"g.fst"', 'symbols("g.fst", "g.fst", "g.fst")', "g.fst:1: expected 'SYMBOL NUMBER'"),
    ],
)
def test_faults_are_named(old, new, cause, tmp_path):
    (tmp_path / "g.fst").write_text("0 1 3 1\n1\n")
    assert cause in refusal(write_model(tmp_path, BOTH.replace(old, new)))


@pytest.mark.parametrize("flag", ["--stream", "--train"])
def test_a_search_neither_streams_nor_trains(flag, tmp_path):
    (tmp_path / "g.fst").write_text("0 0 3 1\n0\n")
    model = write_model(tmp_path, BOTH.replace("x[t])", "x[t-1])"))
    message = run_rnnc("compile", model, flag, "-o", tmp_path / "libg.so", expect=1).stderr
    assert ("a search" if flag == "--train" else ".rnn:5:") in message

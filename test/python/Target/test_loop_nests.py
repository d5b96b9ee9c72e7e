"""The loops around the systems, at shapes that leave rests of vectors, tiles and shares."""

import numpy as np
import pytest

import rnnc
from support.compare import assert_close
from support.exports import noise, parse
from support.graphs import save

EQUATIONS = [
    "bij,bjk->bik",
    "bij,bkj->bik",
    "ji,jk->ki",
    "tgi,gih->tgh",
    "ij,j->i",
    "ij,ij->",
    "ijk->kji",
    "ijk->j",
    "ij,jk,kl->il",
    "bi,ijk,bj->bk",
]


def declare(term, extents, open_labels):
    return ", ".join(label if label in open_labels else str(extents[label]) for label in term)


@pytest.mark.parametrize("seed", range(3 * len(EQUATIONS)))
def test_contractions_have_the_same_bits_on_any_team(seed, tmp_path):
    equation, rng = EQUATIONS[seed % len(EQUATIONS)], np.random.default_rng(seed)
    terms = equation.split("->")[0].split(",")
    labels = sorted(set("".join(terms)))
    extents = {label: int(rng.choice([1, 3, 8, 19, 50, 67])) for label in labels}
    open_labels = [label for label in labels if rng.random() < 0.4]
    inputs = {
        f"x{i}": noise(*(extents[label] for label in term), seed=i) / 4
        for i, term in enumerate(terms)
    }
    declared = [f"float[{declare(t, extents, open_labels)}] x{i}" for i, t in enumerate(terms)]
    graph = parse(
        f"""({", ".join(declared)}) => (y) {{
            sums = Einsum<equation = "{equation}">({", ".join(inputs)})
            y = Softsign(sums)
        }}"""
    )
    path = save(graph, tmp_path / "m.onnx")
    alone, together = (rnnc.compile(path, threads=count).run(inputs) for count in (1, 3))
    sums = np.einsum(equation, *(x.astype(float) for x in inputs.values()), optimize=True)
    assert_close(alone, {"y": sums / (1 + abs(sums))})
    np.testing.assert_array_equal(alone["y"], together["y"])


@pytest.mark.parametrize("axis", [0, 1])
def test_top_k_is_a_stable_sort(axis, build):
    model = build(
        parse(
            f"""(float[A, B] x, float[K] places) => (values, largest, others, smallest) {{
                k = Shape(places)
                values, largest = TopK<axis = {axis}>(x, k)
                others, smallest = TopK<axis = {axis}, largest = 0>(x, k)
            }}"""
        )
    )
    x = np.round(noise(70, 70) * 5)
    for k in (0, 1, 2, 7, 8, 70):
        outputs = model.run({"x": x, "places": noise(k)})
        for name, keys in (("largest", -x), ("smallest", x)):
            order = np.argsort(keys, axis, kind="stable").take(np.arange(k), axis)
            np.testing.assert_array_equal(outputs[name], order)


def test_a_sum_of_nothing_has_its_epilogue(build):
    graph = "(float[5, T] x) => (y) <int64[1] a = {1}> { s = ReduceSum(x, a)  y = Exp(s) }"
    assert_close(build(parse(graph)).run({"x": noise(5, 0)}), {"y": np.ones((5, 1))})

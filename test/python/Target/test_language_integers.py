"""Integers in the language are exact, where float32 would round them."""

import itertools
import re

import numpy as np
import pytest

import rnnc
from language.batches import run_backward, run_in_chunks
from language.harness import write_model
from support.cli import run_rnnc
from support.compiling import input_flags, load_arrays

LOWEST, HIGHEST, PRIME = -(2**31), 2**31 - 1, 1_000_000_007
EDGES = (0, 1, -1, 7, -7, 2**24, 2**24 + 1, -(2**24) - 1, 123456789, HIGHEST - 1, HIGHEST, LOWEST)

# Python reads each of these as the language does.
EXPRESSIONS = (
    "a",
    "-a",
    "a + b",
    "a - b",
    "a + 16777217",
    "a * 3 - b * 3",
    "a * 4194303 % 1000000007",
    "a * (b % 4194304) % 2147483647",
    "a % 10",
    "a % -10",
    "a % where(b == 0, 1, b)",
    "max(a, b)",
    "min(a, b)",
    "min(a, 123456789)",
    "abs(a)",
    "a == b",
    "a < b",
    "a > b",
    "a == 16777217",
    "a + (a < b)",
    "where(a - b, a, 123456789)",
    "where(a > b, a - b, b - a) % 2",
    "where(a > b, 16777217, 3)",
    "where(a, 4097, 3) * 4097",
    "((a > 0) + 4096) * ((b > 0) + 4096)",
    "((a > 0) + (b > 0)) % 2",
    "16777217 + 0 * (a > b)",
)
B = re.compile(r"\bb\b")
MEANINGS = {"where": lambda condition, a, b: a if condition else b}

RECURRENCES = """\
axis t: T
input k[t]: int, start: int
lengths len
cell mix(state: [1], word: [1]) {
  return (state * 257 + word) % 1000000007
}
hash[t] = mix(hash[t-1], k[t])
init hash = start
total[t] = total[t-1] + abs(k[t]) * 256
init total = 123456789
output hashes = int(hash[t])
output digest = int(last(hash))
output totals = int(total[t] % 1000000007)
output delayed = int(k[t-2])
init k = start
"""
BACKWARD = """\
peak[t] = max(peak[t+1], k[t])
init peak = -2147483647
output peaks = int(peak[t])
output highest = int(first(peak))
"""
SEQUENCES = {"k", "hashes", "totals", "delayed"}


def fitted(number):
    return number if LOWEST <= number <= HIGHEST else LOWEST


def assert_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_array_equal(actual[name], wanted, err_msg=name, strict=True)


def test_expressions_match_pythons_integers(tmp_path):
    lines = ["axis t: T", "input a: int, b[t]: int"]
    for index, text in enumerate(EXPRESSIONS):
        lines.append(f"output y{index} = int({B.sub('b[t]', text)})")
    path = write_model(tmp_path, "\n".join(lines))
    numbers = [*EDGES, *np.random.default_rng(0).integers(LOWEST, HIGHEST, 25).tolist()]
    inputs = {"a": np.int32(numbers), "b": np.int32([[b] * len(numbers) for b in numbers])}

    expected = {}
    for index, text in enumerate(EXPRESSIONS):
        pairs = itertools.product(numbers, repeat=2)
        values = [fitted(eval(text, MEANINGS | {"a": a, "b": b})) for b, a in pairs]
        expected[f"y{index}"] = np.int32(values).reshape(inputs["b"].shape)
    assert_equal(rnnc.compile(path, threads=1).run(inputs), expected)

    run_rnnc("check", path, "--threads=1", *input_flags(inputs, tmp_path), "-o", tmp_path / "out")
    assert_equal(load_arrays(tmp_path / "out"), expected)


def ragged_words():
    random = np.random.default_rng(1)
    return {
        "k": random.integers(LOWEST, HIGHEST, (300, 4), np.int32),
        "start": np.int32([123456789, HIGHEST, -16777217, 5]),
        "len": np.int32([300, 0, 1, 129]),
    }


def forward_results(inputs):
    expected = {name: np.zeros_like(inputs["k"]) for name in SEQUENCES - {"k"}}
    expected["digest"] = inputs["start"].copy()
    for row, (start, length) in enumerate(
        zip(inputs["start"].tolist(), inputs["len"], strict=True)
    ):
        words, digest, total = inputs["k"][:length, row].tolist(), start, 123456789
        for t, word in enumerate(words):
            digest, total = (digest * 257 + word) % PRIME, total + abs(word) * 256
            expected["hashes"][t, row] = expected["digest"][row] = digest
            expected["totals"][t, row] = total % PRIME
        expected["delayed"][:length, row] = [start, start, *words][:length]
    return expected


@pytest.mark.filterwarnings("ignore:.*schedule")
@pytest.mark.parametrize("schedule", ["auto", "wavefront", "scan"])
def test_recurrences_are_exact(schedule, tmp_path):
    inputs = ragged_words()
    expected = forward_results(inputs)
    valid = np.arange(300)[:, None] < inputs["len"]
    peaks = np.maximum.accumulate(np.where(valid, inputs["k"], -HIGHEST)[::-1])[::-1]
    expected |= {"peaks": peaks * valid, "highest": peaks[0]}
    path = write_model(tmp_path, RECURRENCES + BACKWARD)
    assert_equal(rnnc.compile(path, threads=2, schedule=schedule).run(inputs), expected)


def test_stream_carries_exact_state(tmp_path):
    inputs = ragged_words()
    model = rnnc.compile(write_model(tmp_path, RECURRENCES), threads=1, stream=True)
    assert_equal(run_in_chunks(model, inputs, SEQUENCES, (1, 0, 1, 130)), forward_results(inputs))


def test_conversions_round_as_documented(tmp_path):
    source = """\
axis t: T
input k[t]: int, x[t]: [1]
output nearest = k[t] / 1
output joined = concat(k[t], k[t] - 123456788)
output moved = int(int(x[t]) + k[t])
"""
    inputs = {
        "k": np.int32([[123456789, 123456789, 16777217, HIGHEST]]),
        "x": np.float32([[[2.9], [-2.9], [-0.5], [-(2.0**30)]]]),
    }
    k = inputs["k"][..., None]
    expected = {
        "nearest": np.float32(k),
        "joined": np.float32(np.concatenate([k, k - 123456788], axis=2)),
        "moved": np.int32([[123456791, 123456787, 16777217, 2**30 - 1]]),
    }
    assert_equal(rnnc.compile(write_model(tmp_path, source), threads=1).run(inputs), expected)


def test_hash_chooses_the_rows_that_train(tmp_path):
    source = f"{RECURRENCES}param E: [17, 3]\noutput y = tanh(lookup(E, hash[t] % 17))\n"
    model = rnnc.compile(write_model(tmp_path, source), threads=1, train=True)
    inputs, table = ragged_words(), np.linspace(-1, 1, 51, dtype=np.float32).reshape(17, 3)
    seeds = {"y": np.ones((300, 4, 3), np.float32)}
    outputs, gradients = run_backward(model, inputs | {"E": table}, seeds)

    expected = forward_results(inputs)
    valid, rows = np.arange(300)[:, None] < inputs["len"], expected["hashes"] % 17
    np.testing.assert_allclose(outputs.pop("y")[valid], np.tanh(table)[rows[valid]], atol=1e-6)
    assert_equal(outputs, expected)
    np.testing.assert_array_equal(gradients["rows/0/E"], np.where(valid, rows, -1))


def test_counters_of_comparisons_are_exact(tmp_path):
    model = """\
axis t: T
input k[t]: int
total[t] = total[t-1] + where(k[t] > 0, 1000001, 3)
count[t] = count[t-1] + (k[t] > 0)
init count = 16777216
phase[t] = (phase[t-1] + 1) % 3
output a = int(last(total))
output b = int(last(count))
output c = int(last(phase))
output d = int(16777217)
"""
    outputs = rnnc.compile(write_model(tmp_path, model)).run({"k": np.ones((301, 1), np.int32)})
    assert [outputs[name].flat[0] for name in "abcd"] == [301000301, 16777517, 1, 16777217]

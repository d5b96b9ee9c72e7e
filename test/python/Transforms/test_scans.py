"""Linear recurrences that run in blocks, parallel over time, are as accurate as step by step."""

import re

import numpy as np
import pytest
import torch

import rnnc
from language.batches import poison_padding, run_backward, run_in_chunks
from language.harness import write_model
from support.cli import run_rnnc

BLOCK = 128
WIDTH = 19
HEADER = f"""\
axis t: T
input a[t]: [{WIDTH}], x[t]: [{WIDTH}], start: [{WIDTH}]
lengths len
"""
# Each state's update, which Python reads too. On the right, a state is that of the step before.
SYSTEMS = {
    "gated": {"h": "a * h + (1 - a) * x"},
    "rotating": {"re": "a * (0.8 * re - 0.6 * im) + x", "im": "a * (0.6 * re + 0.8 * im)"},
    "four": {
        "p": "a * (p - s) / 2 + x",
        "q": "(q + a * p) / 2",
        "r": "0.75 * r - 0.25 * q + a",
        "s": "a * r / 2 + x * x",
    },
}
# Rows end on either side of a block's edge, and so do whole calls.
CALLS = [
    (1,),
    (BLOCK - 1, 0),
    (BLOCK,),
    (BLOCK + 1, BLOCK, 1),
    (2 * BLOCK, 2 * BLOCK - 1),
    (0, 1, BLOCK - 1, BLOCK + 1, 3 * BLOCK + 1, 2 * BLOCK, 3 * BLOCK),
]
DECAYS = ("mixed", "slow", "zero", "tiny", "one")
FORWARD, BACKWARD = 1, -1


def model_source(systems):
    """`systems` has pairs of a name in SYSTEMS and a direction, with each name once."""
    lines = [HEADER]
    for name, direction in systems:
        updates = SYSTEMS[name]
        for state, update in updates.items():
            text = re.sub(rf"\b({'|'.join(updates)})\b", rf"\1[t{-direction:+}]", update)
            text = re.sub(r"\b[ax]\b", r"\g<0>[t]", text)
            lines += [f"{state}[t] = {text}", f"output y_{state} = {state}[t]"]
        state = next(iter(updates))
        end = "last" if direction == FORWARD else "first"
        lines += [f"init {state} = start", f"output end_{state} = {end}({state})"]
    return "\n".join(lines)


def evaluate(systems, xp, a, x, start, lengths):
    """The outputs step by step, with NumPy or PyTorch as `xp`. Padding must be finite."""
    valid = xp.asarray(np.arange(len(x))[:, None, None] < lengths[:, None])
    outputs = {}
    for name, direction in systems:
        updates = {state: compile(text, state, "eval") for state, text in SYSTEMS[name].items()}
        leader = next(iter(updates))
        states, steps = dict.fromkeys(updates, 0 * start) | {leader: start}, []
        for here, a_t, x_t in list(zip(valid, a, x, strict=True))[::direction]:
            known = states | {"a": a_t, "x": x_t}
            states = {s: xp.where(here, eval(updates[s], known), known[s]) for s in updates}
            steps.append(states)
        for state in updates:
            outputs[f"y_{state}"] = valid * xp.stack([step[state] for step in steps[::direction]])
        outputs[f"end_{leader}"] = states[leader]
    return outputs


def draw(lengths, decays):
    """Returns the compiled model's inputs, and the arrays a, x and start in float64."""
    random = np.random.default_rng(lengths)
    shape = (max(lengths), len(lengths), WIDTH)
    slow, tiny = 1 - 0.02 * random.random(shape), np.exp(-80)
    rare = random.choice([0, tiny, 1, -0.5], shape)
    a = {
        "mixed": np.where(random.random(shape) < 0.01, rare, slow),
        "slow": slow,
        "zero": np.zeros(shape),
        "tiny": np.full(shape, tiny),
        "one": np.ones(shape),
    }[decays].astype(np.float32)
    x, start = (random.standard_normal(s, np.float32) for s in (shape, shape[1:]))
    inputs = {"a": poison_padding(a, lengths), "x": poison_padding(x, lengths), "start": start}
    return inputs | {"len": np.int32(lengths)}, [v.astype(float) for v in (a, x, start)]


def assert_as_accurate(scanned, stepwise, exact):
    """Within 4 times the stepwise error, or 4 roundings of the largest value if that is more."""
    assert scanned.keys() == exact.keys()
    for name, wanted in exact.items():
        assert scanned[name].shape == wanted.shape, name
        error, usual = (np.abs(got[name] - wanted).max() for got in (scanned, stepwise))
        largest = max(np.abs(wanted).max(), 1e-30)
        assert usual <= 1e-4 * largest, name
        assert error <= 4 * max(usual, np.finfo(np.float32).eps * largest), name


def verdicts(path, *flags):
    """What `explain` says of each recurrence, by its states, and the whole report."""
    report = run_rnnc("explain", path, "--threads=2", *flags).stdout
    section = report.partition("recurrences\n")[2].partition("\n\n")[0]
    return dict(line.strip().split(": ", 1) for line in section.splitlines()), report


def compile_both(systems, folder, **options):
    path = write_model(folder, model_source(systems))
    said, report = verdicts(path, "--schedule=scan")
    assert ["can be scanned" in verdict for verdict in said.values()] == [True] * len(systems)
    assert "schedule: scan" in report
    return (
        rnnc.compile(path, schedule="scan", threads=2, **options),
        rnnc.compile(path, schedule="sequential", threads=1, **options),
    )


@pytest.mark.parametrize("direction", [FORWARD, BACKWARD], ids=["forward", "backward"])
def test_scan_is_as_accurate_as_steps(direction, tmp_path):
    systems = [("gated", direction), ("rotating", -direction), ("four", direction)]
    scan, steps = compile_both(systems, tmp_path)
    for lengths, decays in [
        *((call, "mixed") for call in CALLS),
        *((CALLS[-1], d) for d in DECAYS),
    ]:
        print(lengths, decays)  # Shown when the test fails.
        inputs, arrays = draw(lengths, decays)
        exact = evaluate(systems, np, *arrays, inputs["len"])
        assert_as_accurate(scan.run(inputs), steps.run(inputs), exact)


def test_scanned_gradients_are_as_accurate_as_steps(tmp_path):
    systems = [("gated", BACKWARD), ("rotating", FORWARD)]
    models = compile_both(systems, tmp_path, train=True)
    for lengths, decays in [(CALLS[0], "slow"), *((CALLS[-1], d) for d in DECAYS)]:
        print(lengths, decays)
        inputs, arrays = draw(lengths, decays)
        leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
        outputs = evaluate(systems, torch, *leaves, inputs["len"])
        random = np.random.default_rng(0)
        seeds = {name: random.standard_normal(y.shape, np.float32) for name, y in outputs.items()}
        sum((y * torch.tensor(seeds[name])).sum() for name, y in outputs.items()).backward()

        results, gradients = zip(*(run_backward(m, inputs, seeds) for m in models), strict=True)
        assert_as_accurate(*results, {name: y.detach().numpy() for name, y in outputs.items()})
        exact = zip(("a", "x", "start"), leaves, strict=True)
        assert_as_accurate(*gradients, {name: leaf.grad.numpy() for name, leaf in exact})


def test_streamed_scan_is_as_accurate_as_steps(tmp_path):
    systems = [("gated", FORWARD), ("rotating", FORWARD)]
    models = compile_both(systems, tmp_path, stream=True)
    inputs, arrays = draw(CALLS[-1], "mixed")
    exact = evaluate(systems, np, *arrays, inputs["len"])
    sequences = {"a", "x", *(name for name in exact if name.startswith("y_"))}
    for chunks in [(), (BLOCK, 0, BLOCK), (1, BLOCK + 1, 2 * BLOCK - 1)]:
        assert_as_accurate(*(run_in_chunks(m, inputs, sequences, chunks) for m in models), exact)


def test_auto_is_accurate_on_either_side_of_its_choice(tmp_path):
    """It decides in each call, and scans from 16,384 steps at batch 1."""
    systems = [("gated", FORWARD)]
    path = write_model(tmp_path, model_source(systems))
    auto, steps = rnnc.compile(path, threads=2), rnnc.compile(path, threads=1)
    for lengths in [(16383,), (16384 + BLOCK + 1,), (5, 300)]:
        inputs, arrays = draw(lengths, "slow")
        exact = evaluate(systems, np, *arrays, inputs["len"])
        assert_as_accurate(auto.run(inputs), steps.run(inputs), exact)


def test_zero_state_survives_growth_that_overflows_a_block(tmp_path):
    source = f"{HEADER}h[t] = a[t] * h[t-1] + x[t]\noutput y = h[t]\n"
    model = rnnc.compile(write_model(tmp_path, source), threads=2, schedule="scan")
    inputs, _ = draw((3 * BLOCK,), "one")
    inputs["a"][:300], inputs["x"][:300], inputs["x"][300:] = 3, 0, 1
    np.testing.assert_array_equal(model.run(inputs)["y"], np.cumsum(inputs["x"], axis=0))


UNSCANNED = f"""\
{HEADER}
param W: [{WIDTH}, {WIDTH}]
squashed[t] = tanh(squashed[t-1]) + x[t]
squared[t] = tanh(x[t]) / 4 + squared[t-1] * squared[t-1] / 2
divided[t] = x[t] / (2 + abs(divided[t-1]))
chosen[t] = where(chosen[t-1] > 0.1, chosen[t-1] / 2, x[t])
mixed[t] = W @ mixed[t-1] / 2 + x[t]
summed[t] = mean(summed[t-1]) / 2 + x[t]
output y = squashed[t] + squared[t] + divided[t] + chosen[t] + mixed[t] + summed[t]
"""


def test_other_recurrences_are_explained_and_run_in_steps(tmp_path):
    path = write_model(tmp_path, UNSCANNED)
    said, _ = verdicts(path, "--schedule=scan")
    for state in ("squashed", "squared", "divided", "chosen"):
        assert "not linear" in said[state]
    for state in ("mixed", "summed"):
        assert "mixes the state's elements" in said[state]
    run_rnnc("check", path, "--threads=2", "--schedule=scan", f"--size=T={BLOCK + 2}")

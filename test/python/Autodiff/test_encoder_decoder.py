"""Models of several stages, with lookups and attention, train as PyTorch's do."""

import pytest
import torch
from torch.nn.functional import cross_entropy, embedding

import rnnc.torch
from language.diagnostics import first_diagnostic
from language.harness import write_model
from support.cli import run_rnnc

MODEL = """\
param E: [23, 6], F: [19, 6], U: [6, 6], K: [6, 6], C: [6, 12], O: [19, 6]
axis s: S
input source[s]: int
lengths source_lengths
h[s] = tanh(lookup(E, source[s]) + U @ h[s-1])
key[s] = K @ h[s]
axis t: T
input target[t]: int
lengths target_lengths
init d = last(h)
d[t] = tanh(lookup(F, target[t-1]) + C @ concat(attend(d[t-1], key, h), d[t-1]))
output loss = cross_entropy(O @ d[t], target[t])
"""
# Tied tables, a stage over the same steps, one tensor as both keys and values, and a third stage.
ODDITIES = """\
param E: [5, 40], A: [5, 5]
input start: [40], choice: int
axis s: S
input x[s]: [40], word[s]: int
lengths len
init h = start
h[s] = tanh(x[s] + h[s+1] + transpose(E) @ softmax(E @ lookup(E, word[s])))
output early = h[s]
axis r: S
g[r] = where(h[r] > 0, h[r-1], g[r-1] * 0.5) + first(h) * take(x[r], range(40) * (range(40) < 9))
axis t: T
input y[t]: [5]
a[t] = maxplus(transpose(A), a[t-1]) + y[t] + lookup(transpose(A), choice) + E @ attend(start, g, g)
output end = last(a)
output best = int(argmax(a[t]))
"""


def pytorch_loss(w, source, target):
    h, memory = torch.zeros(6), []
    for x in embedding(source, w["E"]):
        memory.append(h := torch.tanh(x + w["U"] @ h))
    memory = torch.stack(memory) if memory else torch.zeros(0, 6)
    d, loss, previous = h, 0, 0
    for word in target:
        context = (memory @ w["K"].T @ d).softmax(0) @ memory
        d = torch.tanh(w["F"][previous] + w["C"] @ torch.cat([context, d]))
        loss, previous = loss + cross_entropy(w["O"] @ d, word), word
    return loss


@pytest.mark.parametrize("sparse", [False, True])
def test_gradients_match_pytorch(sparse, tmp_path):
    torch.manual_seed(0)
    module = rnnc.torch.from_source(write_model(tmp_path, MODEL), sparse=sparse)
    source, target = torch.randint(23, (7, 4)), torch.randint(19, (5, 4))
    lengths = {"source_lengths": torch.tensor([7, 2, 0, 5])}
    lengths["target_lengths"] = torch.tensor([3, 5, 4, 0])
    weights = dict(module.named_parameters())
    rows = enumerate(zip(*lengths.values(), strict=True))
    expected = sum(pytorch_loss(weights, source[:s, n], target[:t, n]) for n, (s, t) in rows)
    loss = module(source=source, target=target, **lengths)["loss"].sum()
    torch.testing.assert_close(loss, expected)
    pairs = zip(
        *(torch.autograd.grad(x, [*weights.values()]) for x in (loss, expected)), strict=True
    )
    for name, (actual, wanted) in zip(weights, pairs, strict=True):
        assert actual.is_sparse == (sparse and name in "EF")
        torch.testing.assert_close(actual.to_dense(), wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("flags", ["--threads=1", "--threads=3 --schedule=hidden"])
@pytest.mark.parametrize("source", [MODEL, ODDITIES], ids=["translator", "oddities"])
def test_gradients_match_finite_differences(source, flags, tmp_path):
    sizes = ["--size=S=6", "--size=T=5", "--size=N=5"]
    report = run_rnnc("check", write_model(tmp_path, source), "--train", *sizes, *flags.split())
    assert "grad/E" in report.stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("z[t] = h[t]", "other steps"),
        ("z[t] = last(d)", "later stage"),
        ("z[t] = attend(target[t], key, h)", "width 1"),
        ("z[t] = attend(d[t], key[t], h)", "'t' is not a size"),
        ("z[t] = lookup(F, d[t])", "needs 1"),
        ("z[t] = maxplus(d[t], d[t])", "matrix"),
        ("z[t] = int(d[t])", "one number"),
        ("init key = 1", "does not read"),
        ("stop when d[t] > 0", "width"),
        ("z[t] = d[t+1]\nstop when 1", "later step"),
        ("beams 1000", "1 to 256"),
        ('fst G: "../g.txt"', "folder"),
    ],
)
def test_faults_are_named(line, cause, tmp_path):
    error = first_diagnostic(write_model(tmp_path, MODEL + line))
    assert (error.line, cause in error.message) == (13, True), error


def test_a_cell_may_take_a_library_functions_name(tmp_path):
    source = "axis t: T\ninput x[t]: [3]\ncell softmax(v: [3]) {\n return -v\n}\n"
    model = rnnc.compile(write_model(tmp_path, source + "output y = softmax(x[t])"))
    assert model.run({"x": torch.ones(1, 1, 3)})["y"].tolist() == [[[-1, -1, -1]]]


def test_a_number_takes_the_width_of_the_other_arguments(tmp_path):
    source = "axis t: T\ninput x[t]: [3]\ncell both(a: [D], b: [D]) {\n return concat(a, b)\n}\n"
    model = rnnc.compile(write_model(tmp_path, source + "output y = both(2, x[t])"))
    assert model.run({"x": torch.ones(1, 1, 3)})["y"].tolist() == [[[2, 2, 2, 1, 1, 1]]]


def test_a_parameter_may_not_hide_a_modules_own_member(tmp_path):
    source = "axis t: T\ninput x[t]: [3]\nparam training: [3]\noutput y = x[t] * training"
    with pytest.raises(rnnc.Error, match="'training'"):
        rnnc.torch.from_source(write_model(tmp_path, source))


@pytest.mark.parametrize("unused", ["g[u] = g[u+1] + h[u]", "stop when h[u-1] > 0"])
def test_an_unused_stage_does_not_disturb_streaming(unused, tmp_path):
    source = "axis t: T\ninput x[t]: [1]\nh[t] = h[t-1] + x[t]\noutput y = h[t]\naxis u: T\n"
    model = rnnc.compile(write_model(tmp_path, source + unused), stream=True)
    assert [model.run({"x": torch.ones(2, 1, 1)})["y"].max() for _ in range(2)] == [2, 4]

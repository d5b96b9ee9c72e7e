"""A user's own cell, traced from a module or read from a .rnn file, trains like a Python loop."""

import copy
import pickle
import re

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import rnnc
from generators.cell_operations import (
    OPERATIONS,
    WITH_WEIGHTS,
    Binarise,
    DoubleInPlace,
    Reverse,
    Spike,
)
from generators.cells import gradients
from language.harness import EXAMPLES
from support.cli import ROOT
from support.training import assert_all_close, assert_trains_alike

STEPS, BATCH, INPUTS, HIDDEN = 9, 3, 5, 12


class Loop(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, xs, state):
        ys = []
        for x in xs:
            y, state = self.cell(x, state)
            ys.append(y)
        return torch.stack(ys), state


class Cell(nn.Module):
    def __init__(self, step):
        super().__init__()
        torch.manual_seed(0)
        self.step, self.leak = step, 0.25
        self.lstm, self.gru = nn.LSTMCell(INPUTS, HIDDEN), nn.GRUCell(INPUTS, HIDDEN)
        self.joint, self.norm = nn.Linear(INPUTS + HIDDEN, 2 * HIDDEN), nn.LayerNorm(2 * HIDDEN)
        self.mix = nn.Parameter(torch.randn(HIDDEN, HIDDEN) / 4)
        self.decay = nn.Parameter(torch.randn(HIDDEN))
        self.register_buffer("scale", torch.rand(1, HIDDEN))

    def forward(self, x, state):
        return self.step(self, x, state)


def stock_cells(cell, x, state):
    h, c = cell.lstm(x, state)
    return cell.gru(x, h) + c, (h, c)


def normalised(cell, x, state):
    gate, update = cell.norm(cell.joint(torch.cat([x, state[0]], 1))).chunk(2, -1)
    h = torch.lerp(state[0], functional.silu(update), functional.hardsigmoid(gate))
    return h[:, 2:7].softmax(1) - state[1].mean(1, keepdim=True), (h, h.std(1, keepdim=True) * h)


def derived_weights(cell, x, state):
    h = state[0] @ (cell.mix - cell.mix.t()) + cell.gru(x, state[1]) * cell.scale
    h += functional.logsigmoid(state[1]) * torch.sigmoid(cell.decay)
    h = functional.leaky_relu(h, cell.leak).clamp(-2, 2)
    return h * (h.pow(2).sum(1, keepdim=True) + 1).rsqrt(), (h.tanh(), 1 - state[0] / 3)


def make_pair(step):
    cell = Cell(step)
    state = tuple(torch.randn(BATCH, HIDDEN, requires_grad=True) for _ in range(2))
    arguments = torch.randn(STEPS, BATCH, INPUTS, requires_grad=True), state
    ours, theirs = rnnc.torch.Recurrent(cell), Loop(copy.deepcopy(cell))
    ours.schedule = "sequential"
    return ours, theirs, arguments


def assert_cell_trains_alike(ours, theirs, arguments):
    used = torch.autograd.grad(
        theirs(*arguments)[0].sum() + sum(s.sum() for s in theirs(*arguments)[1]),
        list(theirs.requires_grad_().parameters()),
        allow_unused=True,
    )
    for module in (ours, theirs):
        for parameter, gradient in zip(module.parameters(), used, strict=True):
            parameter.requires_grad_(gradient is not None)
    assert_trains_alike(ours, theirs, *arguments)


@pytest.mark.parametrize("step", [stock_cells, normalised, derived_weights])
def test_traced_cell(step):
    assert_cell_trains_alike(*make_pair(step))


# Each has a kink or a tie at 0, or at a vector of zeros.
AT_ZERO = [
    lambda z: z.relu() + 2 * z.abs() + functional.leaky_relu(z),
    lambda z: functional.softplus(z) + 2 * functional.logsigmoid(z),
    lambda z: functional.elu(z, 0.5),
    lambda z: functional.hardtanh(z, 0, 1),
    lambda z: functional.hardswish(z + 3) + functional.hardswish(z - 3),
    lambda z: functional.hardsigmoid(z + 3) + functional.softshrink(z + 0.5),
    lambda z: z.clamp(0, float("inf")) + 2 * z.clamp(max=0),
    lambda z: z.clamp(2 * z) + z.clamp(-z, 3 * z) + z.clamp(2 * z - 1, -z),
    lambda z: torch.maximum(z, -2 * z) + torch.minimum(z, 5 * z),
    lambda z: torch.logaddexp(z, 3 * z),
    lambda z: z**1.5 + z**0 + z ** (z + 2) + z**z,
    lambda z: z.amax(1, True) + 3 * z.max(1, True).values + 9 * z.min(1, True).values,
    lambda z: z.std(1, keepdim=True) + z.norm(2, 1, True) + z.norm(3, 1, True) + z[:, :1],
    lambda z: functional.normalize(z, eps=0.5),
]


class SideBySide(nn.Module):
    """Gives each function its own channels of x, as vectors of 3, and its own weights."""

    def __init__(self, functions, shapes):
        super().__init__()
        self.functions = functions
        self.weights = nn.ModuleList(nn.ParameterList(map(torch.randn, own)) for own in shapes)
        self.widths = [
            3 if own else 3 * f.__code__.co_argcount
            for f, own in zip(functions, shapes, strict=True)
        ]

    def each(self, x):
        given = zip(self.functions, x.split(self.widths, 1), self.weights, strict=True)
        return [function(*own.split(3, 1), *weights) for function, own, weights in given]

    def forward(self, x, state):
        return torch.cat(self.each(x), 1), state


def assert_each_trains_alike(cell, x):
    module, expected = rnnc.torch.Recurrent(cell), cell.each(x.requires_grad_())
    module.schedule = "sequential"
    actual = module(x[None], ())[0][0].split([y.shape[1] for y in expected], 1)
    found = []
    for ys in (actual, expected):
        y = torch.cat(ys, 1)
        loss = (y * torch.randn(y.shape, generator=torch.Generator().manual_seed(1))).sum()
        to_x, *to_weights = gradients(loss, [x, *cell.parameters()])
        found.append([*ys, *to_x.split(cell.widths, 1), *to_weights])
    assert_all_close(*found)


@pytest.mark.parametrize("first", range(0, len(OPERATIONS) + len(WITH_WEIGHTS), 15))
def test_every_operation(first):
    torch.manual_seed(0)
    functions = [*OPERATIONS.values(), *(function for function, _ in WITH_WEIGHTS.values())]
    shapes = [[]] * len(OPERATIONS) + [shapes(3, 2) for _, shapes in WITH_WEIGHTS.values()]
    cell = SideBySide(functions[first:][:15], shapes[first:][:15])
    assert_each_trains_alike(cell, torch.randn(5, sum(cell.widths)))


def test_gradients_at_kinks_and_ties():
    cell = SideBySide(AT_ZERO, [[]] * len(AT_ZERO))
    assert_each_trains_alike(cell, torch.zeros(2, sum(cell.widths)))


class SkipsNone(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x.sin(), x.cos()

    @staticmethod
    def backward(ctx, a, b):
        return (0 if a is None else a) + (0 if b is None else 3 * b)


def view_of_a_dirty_tensor(z):
    whole = z * 1
    view = whole[:, 1:]
    DoubleInPlace.apply(whole)
    return view.sin()


def test_functions_that_work_in_place_or_skip_gradients():
    functions = [
        view_of_a_dirty_tensor,
        lambda z: DoubleInPlace.apply(z[:, 1:].clone()),
        lambda z: SkipsNone.apply(z)[1],
        lambda z: functional.rrelu(z) + functional.rrelu(z, 0.25),
        lambda z: functional.rrelu(z * 1, 0.1, 0.7, inplace=True),
    ]
    cell = SideBySide(functions, [[]] * len(functions))
    assert_each_trains_alike(cell, torch.randn(5, sum(cell.widths)))


def test_input_that_no_gradient_reaches_keeps_none():
    ours, _, (xs, state) = make_pair(lambda c, x, state: (c.gru(x.detach(), state[0]), state))
    ours(xs, state)[0].sum().backward()
    assert xs.grad is None and state[0].grad.any()


class Spiking(nn.Module):
    """Its state is a dictionary, which it returns in another order."""

    fire = staticmethod(Spike.apply)

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.weight = nn.Parameter(torch.randn(HIDDEN, INPUTS))
        self.back, self.teacher, self.fixed = (nn.Linear(HIDDEN, HIDDEN) for _ in range(3))
        self.level = nn.Parameter(torch.tensor(0.5))

    def forward(self, x, state):
        self.fixed.requires_grad_(False)
        current = x @ Binarise.apply(self.weight).t() + self.back(Reverse.apply(state["spikes"]))
        voltage = 0.8 * state["voltage"] + current + self.teacher(state["voltage"]).detach()
        spikes = self.fire(voltage - self.level, 3.0)
        voltage = voltage * (1 - spikes.detach()) + self.fixed(spikes)
        voltage.data.clamp_(min=-2)
        return spikes.sum(1) + voltage.mean(1), {"spikes": spikes, "voltage": voltage}


def test_spiking_cell():
    module, found = rnnc.torch.Recurrent(Spiking()), []
    module.schedule = "sequential"
    xs = torch.randn(STEPS, BATCH, INPUTS)
    state = {name: torch.zeros(BATCH, HIDDEN) for name in ("voltage", "spikes")}
    for one in (module, Loop(copy.deepcopy(module.cell))):
        ys, end = one(xs, state)
        (ys.square().sum() + end["voltage"].sum()).backward()
        assert one.cell.teacher.weight.grad is None and one.cell.fixed.weight.grad is None
        trained = [p.grad for p in one.parameters() if p.grad is not None]
        found.append([ys, end["spikes"], end["voltage"], *trained])
    assert_all_close(*found)


def test_the_manuals_examples():
    page = (ROOT / "docs/cells.md").read_text(encoding="utf-8")
    spiking, attention = re.findall(r"```python(.*?)```", page, re.S)
    names = {"__name__": "example"}
    torch.manual_seed(0)
    exec(spiking, names)
    assert names["spikes"].any() and names["layer"].cell.synapses.weight.grad.any()
    exec(attention, names)
    assert names["ys"].shape == (20, 2, 4, 16)


def test_changes_to_the_cell_are_noticed_and_it_pickles():
    ours, theirs, arguments = make_pair(derived_weights)
    with torch.no_grad():
        ours(*arguments)
        for module in (ours, theirs):
            module.cell.leak = 0.5
            module.cell.mix.mul_(2)
        for module in (ours, pickle.loads(pickle.dumps(ours))):
            assert_all_close([module(*arguments)[0]], [theirs(*arguments)[0]])


def test_traced_cell_exports():
    ours, theirs, (xs, state) = make_pair(stock_cells)
    with pytest.raises(rnnc.Error, match="call the module once"):
        rnnc.torch.export(ours)
    with torch.no_grad():
        ours(xs, state)
        inputs = {"x": xs.detach(), "start0": state[0].detach(), "start1": state[1].detach()}
        y = rnnc.torch.export(ours, threads=1).run(inputs)["y"]
        assert_all_close([torch.from_numpy(y)], [theirs(xs, state)[0]])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (lambda x: x - x.mean(0, keepdim=True), "mean.*across the rows"),
        (lambda x: x.cumsum(1), "cumsum.*does not support"),
        (lambda x: x / x.shape[0], "size of the batch"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be traced"),
        (lambda x: functional.dropout(x), "random"),
        (lambda x: x @ x.t(), "cannot be compiled"),
    ],
)
def test_cell_that_cannot_be_compiled_is_refused(y, cause):
    ours, _, arguments = make_pair(lambda _, x, state: (y(x), state))
    with pytest.raises(rnnc.Error, match=cause):
        ours(*arguments)


def test_from_source_trains_and_its_state_dict_is_a_weights_file(tmp_path):
    torch.manual_seed(0)
    module = rnnc.torch.from_source(EXAMPLES / "feedback.rnn", seed=3)
    module.schedule = "sequential"
    inputs = {"x": torch.randn(STEPS, BATCH, 18), "len": torch.tensor([9, 4, 6])}
    optimiser, losses = torch.optim.Adam(module.parameters(), 0.01), []
    for _ in range(30):
        optimiser.zero_grad()
        losses.append((module(**inputs)["hn"] - 0.5).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 10

    save_file(module.state_dict(), tmp_path / "trained.safetensors")
    compiled = rnnc.compile(EXAMPLES / "feedback.rnn", weights=tmp_path / "trained.safetensors")
    for library in (compiled, rnnc.torch.export(module)):
        assert_all_close([torch.from_numpy(library.run(inputs)["y"])], [module(**inputs)["y"]])

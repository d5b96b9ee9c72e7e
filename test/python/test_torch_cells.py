"""A user's own cell, traced from a module or read from a .rnn file, trains like a Python loop."""

import copy
import pickle

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import rnnc
from language.harness import EXAMPLES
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

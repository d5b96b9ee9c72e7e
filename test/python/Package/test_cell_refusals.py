"""A cell that rnnc cannot compile to PyTorch's results is refused, with the cause."""

import copy
import itertools
import random
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import Function
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

import rnnc
from generators.cell_operations import (
    OPERATIONS,
    SHAPED,
    SHAPED_WITH_WEIGHTS,
    WITH_WEIGHTS,
    Clip,
    DoubleInPlace,
    Reverse,
)
from rnnc.torch import _custom, _lowering, _operators, _translation
from support.cli import ROOT

WIDTH = 4
COUNTS = {"steps": 0}


class Cell(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.linear, self.norm = step, nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)
        self.memory, self.history, self.ticks = torch.zeros(WIDTH), [], itertools.count()
        self.steps, self.rng = 0, np.random.default_rng(0)

    def forward(self, x, h):
        h = self.step(self, self.linear(x) + h, h)
        return h, h


class Traced(Exception):
    """Stands in for the compiler."""


@pytest.fixture(autouse=True)
def no_compiler(monkeypatch):
    def stop(equations, *_):
        raise Traced(equations.source.decode())

    monkeypatch.setattr(_custom, "run", stop)


def call(cell, batch=WIDTH):
    """The batch is as large as the width, so that no mismatch of shapes hides a mistake."""
    return rnnc.torch.Recurrent(cell)(torch.ones(2, batch, WIDTH), torch.ones(batch, WIDTH))


@pytest.mark.parametrize("batch", [1, WIDTH])
@pytest.mark.parametrize(
    "step",
    [
        lambda c, z, h: z * z.sum(1).softmax(-1).unsqueeze(1),
        lambda c, z, h: z + (z.sum(1, keepdim=True) - z.sum(1)).mean(1, keepdim=True),
        lambda c, z, h: z - z.mean(),
        lambda c, z, h: z / z.norm(),
        lambda c, z, h: z - z.amax(-2),
        lambda c, z, h: z + h[0],
        lambda c, z, h: z + h[:1],
        lambda c, z, h: z.flip(0),
        lambda c, z, h: z.roll(1),
        lambda c, z, h: z[torch.arange(len(z)).flip(0)],
        lambda c, z, h: z.t().reshape(z.shape),
        lambda c, z, h: z * F.layer_norm(z.sum(1), [len(z)])[:, None],
        lambda c, z, h: F.layer_norm(z, z.shape),
        lambda c, z, h: torch.ones(len(z), len(z)) @ z,
        lambda c, z, h: z @ (z.t() @ h),
        lambda c, z, h: torch.cat([z, h])[1 : len(z) + 1],
        lambda c, z, h: z.reshape(-1, 2).softmax(0).view(z.shape),
        lambda c, z, h: z.reshape(-1, 2).roll(1, 0).view(z.shape),
        lambda c, z, h: (z.flatten() + h.t().flatten()).view(z.shape),
        lambda c, z, h: z.view(2, -1).t().reshape(z.shape),
        lambda c, z, h: torch.einsum("ni,mi,mj->nj", z, h, h),
        lambda c, z, h: z * (z.view(-1, 1, 2) @ h.t().reshape(-1, 2, 1)).view(-1, 2)[:, :1],
        lambda c, z, h: F.conv1d(z.t(), c.linear.weight[..., None]).t(),
        lambda c, z, h: F.pad(z.t(), (1, 0), "replicate").t()[:-1],
    ],
)
def test_work_across_rows(step, batch):
    with pytest.raises(rnnc.Error, match="across the rows"):
        call(Cell(step), batch)


def function(backward):
    methods = {"forward": lambda ctx, x: x * 1, "backward": lambda ctx, g: backward(g)}
    return type("Custom", (Function,), {k: staticmethod(v) for k, v in methods.items()}).apply


def hooked(cell, z, h):
    z.register_hook(lambda gradient: gradient * 2)
    return z


def rounds_what_tanh_saved(cell, z, h):
    z = z.tanh()
    z.data.round_()
    return z


def counts_in_a_global(cell, z, h):
    COUNTS["steps"] += 1
    return z


class ReverseInPlace(Function):
    forward = staticmethod(lambda ctx, x: (ctx.mark_dirty(x), x)[1])
    backward = staticmethod(lambda ctx, gradient: -gradient)


class TellsNone(Function):
    forward = staticmethod(lambda ctx, x: (ctx.set_materialize_grads(False), x * 1, x * 2)[1:])
    backward = staticmethod(lambda ctx, a, b: a if b is None else b if a is None else (a + b) / 2)


def then(effect):
    return lambda cell, z, h: (effect(cell, z, h), z)[1]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (hooked, "register_hook.*hooks are not supported"),
        (then(lambda c, z, h: z.grad_fn.register_hook(print)), "grad_fn.*hooks"),
        (then(lambda c, z, h: z.retain_grad()), "retain_grad"),
        (lambda c, z, h: torch.autograd.grad(z.sum(), h)[0], "'grad'.*autograd"),
        (then(lambda c, z, h: setattr(z, "data", z.sign())), "'data ='"),
        (rounds_what_tanh_saved, "in place, unseen by autograd"),
        (then(lambda c, z, h: h.detach_()), "detaches in place"),
        (lambda c, z, h: torch.tensor(z.tolist()), "tolist"),
        (lambda c, z, h: torch.from_numpy(z.detach().numpy()), "numpy"),
        (lambda c, z, h: z * c.linear.bias[0].item(), "item"),
        (lambda c, z, h: z * torch.tensor([c.memory[0]]), "list of tensors"),
        (lambda c, z, h: z * torch.Tensor([c.memory[0]]), "list of tensors"),
        (lambda c, z, h: z + z[:, [c.memory.argmax()]], "list of tensors"),
        (lambda c, z, h: z * copy.deepcopy(c.memory), "deepcopy"),
        (lambda c, z, h: z.double().float(), "float64"),
        (lambda c, z, h: z > 0, "torch.bool"),
        (
            lambda c, z, h: F.conv_transpose1d(z[..., None], c.linear.weight[..., None])[..., 0],
            "'convolution'.*transposed",
        ),
        (lambda c, z, h: z[:, :2], "states of shapes"),
        (lambda c, z, h: (z,), r"return \(y, state\)"),
        (lambda c, z, h: z + float("nan"), "NaN"),
        (lambda c, z, h: z + c.linear.bias / len(z), "size of the batch"),
        (lambda c, z, h: c.norm(z), "in place"),
        (lambda c, z, h: F.batch_norm(z, None, None, training=True), "across the rows"),
        (lambda c, z, h: z @ F.dropout(c.linear.weight), "random numbers"),
        (lambda c, z, h: z if random.random() < 2 else h, "random numbers in Python"),
        (lambda c, z, h: z if c.rng.random() < 2 else h, "random numbers in Python"),
        (lambda c, z, h: z if next(c.ticks) < 9 else h, "changes 'cell.ticks'"),
        (then(lambda c, z, h: setattr(c, "steps", c.steps + 1)), "changes 'cell.steps'"),
        (then(lambda c, z, h: setattr(c, "latest", z)), "changes 'cell.latest'"),
        (then(lambda c, z, h: setattr(c, "memory", z[0])), "changes 'cell.memory'"),
        (then(lambda c, z, h: setattr(c, "memory", c.memory + 1)), "changes 'cell.memory'"),
        (then(lambda c, z, h: c.history.append(z)), "changes 'cell.history'"),
        (then(lambda c, z, h: c.memory[:2].add_(1)), "in place"),
        (then(lambda c, z, h: h.detach().mul_(2)), "in place"),
        (then(lambda c, z, h: torch.ones(WIDTH, out=c.memory)), "changes its .* buffers"),
        (lambda c, z, h: torch.tanh(z.detach(), out=torch.empty_like(z)), "'out'"),
        (lambda c, z, h: z * F.one_hot(z.argmax(1), WIDTH), "its 'one_hot' turns"),
        (lambda c, z, h: F.rrelu(z, training=True), "random numbers"),
        (lambda c, z, h: DoubleInPlace.apply(z[:, :]), "view in place"),
        (then(lambda c, z, h: DoubleInPlace.apply(z[:, :2])), "view in place"),
        (then(lambda c, z, h: ReverseInPlace.apply(z[:, :2].mul_(2))), "view in place"),
        (lambda c, z, h: z * DoubleInPlace.apply((c.linear.bias * 2)[:1]), "view in place"),
        (lambda c, z, h: TellsNone.apply(z)[0], "'TellsNone'.*None from one of zeros"),
        (then(lambda c, z, h: setattr(c.memory, "age", 1)), "changes 'cell.memory.age'"),
        (counts_in_a_global, "changes 'COUNTS'"),
        (lambda c, z, h: function(lambda g: g / g.abs().max().item())(z), "backward of 'Custom'"),
        (lambda c, z, h: function(lambda g: g - g.mean(0))(z), "backward's 'mean'.*across"),
        (lambda c, z, h: function(lambda g: g * g.sum())(z), "backward's 'mul'.*across"),
        (lambda c, z, h: function(lambda g: g + torch.randn_like(g))(z), "Custom.*random"),
        (lambda c, z, h: function(lambda g: g + 1)(z), "zero for a zero gradient"),
        (lambda c, z, h: z + Clip.apply(c.linear.bias), "'Clip'.*must be linear"),
    ],
)
def test_cause_is_named_and_the_cell_is_left_as_it_was(step, cause):
    cell = Cell(step)
    with pytest.raises(rnnc.Error, match=cause):
        call(cell)
    assert cell.steps == 0 and not hasattr(cell, "latest")
    assert not cell.memory.any() and not cell.norm.running_mean.any()


@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook", "backward_hook"])
def test_backward_hook_of_a_module(kind):
    cell = Cell(lambda c, z, h: z)
    getattr(cell.linear, f"register_{kind}")(lambda *_: None)
    with pytest.raises(rnnc.Error, match=r"'cell\.linear' has a backward hook"):
        call(cell)


def test_tools_that_cannot_see_into_compiled_code_are_named():
    cell = Cell(lambda c, z, h: z)
    with FlopCounterMode(display=False), pytest.raises(rnnc.Error, match="FlopCounterMode"):
        call(cell)
    with pytest.raises(rnnc.Error, match="symbolic_trace"):
        torch.fx.symbolic_trace(rnnc.torch.Recurrent(cell))


def test_input_that_is_no_tensor():
    with pytest.raises(rnnc.Error, match="xs must be"):
        rnnc.torch.Recurrent(Cell(None))([torch.ones(2, WIDTH)], torch.ones(2, WIDTH))


def test_rows_without_elements():
    with pytest.raises(rnnc.Error, match=r"shape \[0, 3\], which is empty"):
        rnnc.torch.Recurrent(Cell(None))(torch.ones(2, 2, WIDTH), torch.ones(2, 0, 3))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="nn.LSTM is then traced")
def test_whole_lstm_in_a_cell():
    lstm = nn.LSTM(WIDTH, WIDTH)
    with pytest.raises(rnnc.Error, match=r"use nn\.LSTMCell"):
        call(Cell(lambda c, z, h: lstm(z[None])[0][0]))


def test_forward_hook_that_collects_values():
    cell, seen = Cell(lambda c, z, h: z), []
    cell.linear.register_forward_hook(lambda module, given, result: seen.append(result))
    with pytest.raises(rnnc.Error, match="changes 'seen'"):
        call(cell)


def test_backward_does_not_matter_where_no_gradient_passes():
    untraceable = function(lambda gradient: gradient * gradient.sum().item())
    with pytest.raises(Traced, match="detach"):
        call(Cell(lambda c, z, h: z + untraceable(z).tanh().detach()))
    with torch.no_grad(), pytest.raises(Traced) as traced:
        call(Cell(lambda c, z, h: Reverse.apply(untraceable(z))))
    assert "gradient" not in str(traced.value)


def test_tensor_that_cannot_be_found_again():
    hidden = {"scale": torch.ones(WIDTH)}.values()
    with pytest.raises(rnnc.Error, match=r"shape \[4\] that cannot be found again"):
        call(Cell(lambda c, z, h: z * sum(hidden)))


def test_state_must_keep_its_nest():
    class Flattens(nn.Module):
        def forward(self, x, state):
            return x, (state["h"], state["c"])

    state = {"c": torch.ones(2, 3), "h": torch.ones(2, 3)}
    with pytest.raises(rnnc.Error, match="nested like"):
        rnnc.torch.Recurrent(Flattens())(torch.ones(1, 2, 3), state)


def accepted_operators():
    names = {*_operators.ELEMENTWISE, *_operators.ALONG_CHANNELS, *_operators.REARRANGING}
    names |= {*_translation.PRODUCTS, *_translation.INDEXING, *_lowering.LOWERINGS}
    return names - {"overwrite"} | {*_lowering.FIRST_RESULTS}


def test_the_manual_lists_the_accepted_operators():
    page = (ROOT / "docs/cells.md").read_text(encoding="utf-8")
    table = page.partition("## Operators")[2].partition("\n#")[0]
    rows = re.findall(r"^\|.*?\|(.*?)\|", table, re.M)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == accepted_operators()


def test_the_random_cells_use_every_accepted_operator():
    used = set()

    class Collector(torch.utils._python_dispatch.TorchDispatchMode):
        _should_skip_dynamo = classmethod(lambda _: False)

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            used.add(func._opname.removesuffix("_"))
            return func(*args, **(kwargs or {}))

    x = torch.ones(2, 3)
    with Collector():
        for operation in OPERATIONS.values():
            operation(*[x] * operation.__code__.co_argcount)
        for operation, shapes in WITH_WEIGHTS.values():
            operation(x, *map(torch.ones, shapes(3, 2)))
        x = torch.ones(2, 3, 3, 3)
        for operation in SHAPED.values():
            operation(*[x] * operation.__code__.co_argcount)
        for operation, shapes in SHAPED_WITH_WEIGHTS.values():
            operation(x, *map(torch.ones, shapes(3, 3, 3)))
    assert accepted_operators() - used == set()

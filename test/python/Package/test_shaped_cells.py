"""Traced cells whose inputs and states have any rank train and export like a Python loop."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import rnnc.torch
from generators.cells import loop
from rnnc.torch import _custom
from support.training import assert_all_close, assert_trains_alike

STEPS, BATCH, HEADS, KEYS, VALUES = 6, 3, 2, 4, 5


class Cell(nn.Module):
    def __init__(self, step, *shapes):
        super().__init__()
        torch.manual_seed(0)
        self.step = step
        self.weights = nn.ParameterList(torch.randn(shape) / 3 for shape in shapes)

    def forward(self, x, state):
        return self.step(x, *state, *self.weights)


def draw(batch, x, *states):
    starts = [torch.randn(batch, *shape, requires_grad=True) for shape in states]
    return torch.randn(STEPS, batch, *x, requires_grad=True), starts


def assert_trains_like_a_loop(cell, *arguments, schedule="sequential"):
    module = rnnc.torch.Recurrent(cell)
    module.schedule = schedule

    def call(one, *given):
        return one(*given) if one is module else loop(one, *given)

    assert_trains_alike(module, cell, *arguments, call=call)
    return module


def mlstm(x, memory, normaliser, peak):
    q, k, v, gates = x.split([KEYS, KEYS, VALUES, 2], -1)
    kept = peak + F.logsigmoid(gates[..., 1])
    peak = torch.maximum(kept, gates[..., 0])
    forget, k = (kept - peak).exp()[..., None], (gates[..., 0] - peak).exp()[..., None] * k
    memory = forget[..., None] * memory + torch.einsum("nhk,nhv->nhkv", k, v)
    normaliser = forget * normaliser + k
    scale = torch.maximum(torch.einsum("nhk,nhk->nh", normaliser, q).abs(), (-peak).exp())
    y = torch.einsum("nhk,nhkv->nhv", q, memory) / scale[..., None]
    return y, [memory, normaliser, peak]


def test_states_of_three_ranks_with_lengths():
    shapes = (HEADS, 2 * KEYS + VALUES + 2), (HEADS, KEYS, VALUES), (HEADS, KEYS), (HEADS,)
    arguments = *draw(BATCH, *shapes), torch.tensor([4, STEPS, 0])
    assert_trains_like_a_loop(Cell(mlstm), *arguments, schedule="auto")


def conv_lstm(x, h, c, weight, bias):
    i, f, g, o = F.conv2d(torch.cat([x, h], 1), weight, bias, padding=1).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    h = o.sigmoid() * c.tanh()
    return h, [h, c]


def test_conv_lstm_trains_and_exports():
    cell = Cell(conv_lstm, (8, 3, 3, 3), (8,))
    xs, starts = draw(1, (1, 4, 5), (2, 4, 5), (2, 4, 5))
    library = rnnc.torch.export(assert_trains_like_a_loop(cell, xs, starts), threads=1)
    with torch.no_grad():
        xs, starts = draw(BATCH, (1, 4, 5), (2, 4, 5), (2, 4, 5))
        ys, ends = loop(cell, xs, starts)
    found = library.run({"x": xs.detach(), **{f"start{i}": starts[i].detach() for i in (0, 1)}})
    assert_all_close([torch.from_numpy(found[name]) for name in ("y", "end0", "end1")], [ys, *ends])


class SumsOverHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x @ weight

    @staticmethod
    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return gradient @ weight.t().sign(), x.flatten(0, 1).t() @ gradient.flatten(0, 1)


def no_axes_and_many(x, total, cube, weight):
    cube = (cube.flip(2) + cube.sum(4, True) * x.view(-1, *[1] * 7)).tanh()
    y = SumsOverHeads.apply(cube.reshape(len(x), -1, 4), weight)
    return y.mean((1, 2)) + total, [total / 2 + x, cube]


def test_ranks_that_the_language_has_not():
    assert_trains_like_a_loop(Cell(no_axes_and_many, (4, 3)), *draw(BATCH, (), (), (2,) * 7))


def source_of(monkeypatch, cell, *arguments):
    class Traced(Exception):
        pass

    def stop(equations, *_):
        raise Traced(equations.source.decode())

    monkeypatch.setattr(_custom, "run", stop)
    with pytest.raises(Traced) as traced:
        rnnc.torch.Recurrent(cell)(*arguments)
    return str(traced.value)


@pytest.mark.parametrize("batch", [1, BATCH])
@pytest.mark.parametrize(
    "read",
    [
        lambda k, v, state: torch.einsum("nhk,nhkv->nhv", k, state),
        lambda k, v, state: torch.einsum("nhkv,nhv->nhk", state, v),
        lambda k, v, state: torch.einsum("nhkv,nk->nhv", state, k[:, 0]),
        lambda k, v, state: torch.einsum("nhkv,nhv->nk", state, v),
        lambda k, v, state: state.mT @ k[..., None],
        lambda k, v, state: (2 * state.mT) @ k[:, :1, :, None],
        lambda k, v, state: (state.mT * k[:, :, None]).sum(-1),
    ],
)
def test_a_state_is_read_as_it_lies(monkeypatch, read, batch):
    def step(x, state):
        k, v = x.split([KEYS, VALUES], -1)
        state = (state.mT / 2).mT + torch.einsum("nhv,nhk->nhkv", v, k)
        return read(k, v, state), [state]

    arguments = draw(batch, (HEADS, KEYS + VALUES), (HEADS, KEYS, VALUES))
    source = source_of(monkeypatch, Cell(step), *arguments)
    assert not any(copy in source for copy in ("transpose", "take", "broadcast", "concat"))


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: F.linear(x[:, None], w),
        lambda x, w: w @ x[..., None],
        lambda x, w: torch.einsum("oi,ni->no", w, x),
        lambda x, w: w.expand(len(x), -1, -1).bmm(x[..., None]),
        lambda x, w: x[:, None].bmm(w.t().repeat(len(x), 1, 1)),
    ],
)
def test_a_matrix_times_a_vector_keeps_its_kernel(monkeypatch, product):
    cell = Cell(lambda x, w: (product(x, w), []), (VALUES, KEYS))
    source = source_of(monkeypatch, cell, *draw(BATCH, (KEYS,)))
    assert " @ a0" in source and f": [{VALUES}, {KEYS}]" in source and "input r" not in source

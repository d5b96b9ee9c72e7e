"""Whatever a traced cell reads is read, or checked, in each call."""

import array
import collections
import contextvars
import copy
import ctypes
import enum
import functools
import multiprocessing
import types
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import rnnc
from generators.cells import gradients, loop
from rnnc.torch import _tracing
from support.training import assert_all_close

STEPS, BATCH, WIDTH = 3, 2, 4
SCALE = torch.ones(WIDTH)
FACTOR = 1.0


class Mode(enum.Enum):
    ON, OFF, HALF = range(3)


class Cell(nn.Module):
    """Its scale depends on no row, so all these cells have one source and share a library."""

    default = 1.0

    def __init__(self, scale):
        super().__init__()
        self.scale, self.linear = scale, nn.Linear(WIDTH, WIDTH)
        self.mask, self.linear.mask = random_vector(), random_vector()
        self.masks = [random_vector(), {"last": random_vector()}]
        self.register_buffer("buffer", random_vector())
        self.settings = types.SimpleNamespace(factor=1.0, mask=random_vector())
        self.function, self.partial = torch.tanh, functools.partial(torch.mul, other=2)
        self.sizes, self.array, self.mode = [1, 2], np.ones(WIDTH, np.float32), Mode.HALF
        self.is_kept = torch.tensor([True, False, True, True])

    def helper(self):
        return self.mask

    def forward(self, x, state):
        h = torch.tanh(x + self.linear(state[0]) * (self.scale(self) * self.linear.bias.cos()))
        return h, [h]


def random_vector():
    return torch.randn(WIDTH, requires_grad=True)


def recurrent(cell):
    module = rnnc.torch.Recurrent(cell)
    module.schedule = "sequential"
    return module


def assert_matches_loop(module, *tensors, batch=BATCH, call=lambda module, *given: module(*given)):
    xs, state = torch.randn(STEPS, batch, WIDTH), [torch.randn(batch, WIDTH)]
    trained = [t for t in (*module.parameters(), *tensors) if t.requires_grad]
    ours, theirs = call(module, xs, state)[0], loop(module.cell, xs, state)[0]
    assert_all_close(*([y, *gradients(y.square().sum(), trained)] for y in (ours, theirs)))


@pytest.fixture(autouse=True)
def traces(monkeypatch):
    """The traces that are made."""
    torch.manual_seed(0)
    made, trace = [], _tracing.Trace
    monkeypatch.setattr(_tracing, "Trace", lambda *given: made.append(given) or trace(*given))
    return made


@pytest.mark.parametrize(
    ("read", "assign"),
    [
        (lambda c: c.mask, lambda c, new: setattr(c, "mask", new)),
        (lambda c: c.helper(), lambda c, new: setattr(c, "mask", new)),
        (lambda c: c.buffer, lambda c, new: setattr(c, "buffer", new)),
        (lambda c: c.linear.mask, lambda c, new: setattr(c.linear, "mask", new)),
        (
            lambda c: c.masks[1]["last"],
            lambda c, new: setattr(c, "masks", [c.masks[0], {"last": new}]),
        ),
        (lambda c: c.settings.mask, lambda c, new: setattr(c.settings, "mask", new)),
        (lambda c: getattr(c, "".join("mask")), lambda c, new: setattr(c, "mask", new)),
        (lambda c: c.is_kept, lambda c, new: setattr(c, "is_kept", new > 0)),
        (lambda c: SCALE, lambda c, new: globals().update(SCALE=new)),
    ],
)
def test_tensor_is_read_in_each_call_without_tracing_again(read, assign, traces):
    module = recurrent(Cell(read))
    for turn in range(3):
        source = random_vector()
        assign(module.cell, source + 1 if turn else source)
        assert_matches_loop(module, source)
        assert bool(traces) == (turn == 0)
        traces.clear()


def test_captured_values():
    tensor, number = random_vector(), 1.0
    module = recurrent(Cell(lambda _: tensor * number))
    assert_matches_loop(module, tensor)
    tensor = random_vector()
    assert_matches_loop(module, tensor)
    number = 0.5
    assert_matches_loop(module, tensor)


@pytest.mark.parametrize(
    ("read", "change"),
    [
        (lambda c: c.function(c.mask), lambda c, set: set(c, "function", torch.sin)),
        (lambda c: c.partial(c.mask), lambda c, set: c.partial.keywords.update(other=3)),
        (lambda c: c.helper(), lambda c, set: set(Cell, "helper", lambda c: c.buffer)),
        (lambda c: c.helper(), lambda c, set: set(c, "helper", lambda: 2)),
        (lambda c: c.default, lambda c, set: set(Cell, "default", 2.0)),
        (lambda c: c.settings.factor, lambda c, set: set(c.settings, "factor", 2.0)),
        (lambda c: sum(c.sizes), lambda c, set: c.sizes.append(3)),
        (lambda c: float(c.array.sum()), lambda c, set: c.array.fill(0.5)),
        (lambda c: 2 if c.mode is Mode.ON else 1, lambda c, set: set(c, "mode", Mode.ON)),
        (lambda c: 2 if c.training else 1, lambda c, set: c.eval()),
        (lambda c: FACTOR, lambda c, set: set(f"{__name__}.FACTOR", 2.0)),
        (lambda c: c.mask, lambda c, set: set(c, "mask", torch.tensor(3.0))),
        (lambda c: c.mask, lambda c, set: set(c, "linear", nn.Linear(WIDTH, WIDTH))),
        (lambda c: 1, lambda c, set: prune.l1_unstructured(c.linear, "weight", 0.5)),
        (lambda c: 1, lambda c, set: parametrizations.weight_norm(c.linear)),
        (lambda c: 1, lambda c, set: c.register_forward_pre_hook(lambda _, a: (a[1][0], [a[0]]))),
    ],
)
def test_change_is_noticed(read, change, monkeypatch):
    module = recurrent(Cell(read))
    assert_matches_loop(module)
    change(module.cell, monkeypatch.setattr)
    assert_matches_loop(module)


def first(values):
    return values[0]


def set_first(values):
    values[0] = 3


def set_value(holder):
    holder.value = 3


def tagged(value):
    tensor = torch.ones(1)
    tensor.value = value
    return tensor


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: tagged(1), lambda t: t.value, set_value),
        (lambda: tagged(torch.ones(())), lambda t: t.value, lambda t: t.value.add_(1)),
        (lambda: torch.ones(1), lambda t: getattr(t, "value", 1), set_value),
        (lambda: array.array("d", [1]), first, set_first),
        (lambda: bytearray([1]), first, set_first),
        (lambda: collections.UserList([1]), first, set_first),
        (lambda: ctypes.c_double(1), lambda v: v.value, set_value),
        (lambda: multiprocessing.Value("d", 1), lambda v: v.value, set_value),
        (lambda: np.array([{0: 1}]), lambda a: a[0][0], lambda a: set_first(a[0])),
        (lambda: contextvars.ContextVar("scale"), lambda v: v.get(1), lambda v: v.set(3)),
    ],
)
def test_change_inside_a_holder_is_noticed(make, read, change):
    holder = make()
    module = recurrent(Cell(lambda _: read(holder)))
    assert_matches_loop(module)
    change(holder)
    assert_matches_loop(module)


def test_change_behind_a_proxy_or_a_view_is_noticed():
    class Settings:
        value = 1

    settings, table = Settings(), {0: 1}
    proxy, view = weakref.proxy(settings), table.values()
    module = recurrent(Cell(lambda _: proxy.value / sum(view)))
    assert_matches_loop(module)
    for change, holder in ((set_value, settings), (set_first, table)):
        change(holder)
        assert_matches_loop(module)


def test_selective_checkpoint_does_not_replay_the_tracing():
    class Projected(Cell):
        def forward(self, x, state):
            factor = x.sin().detach() + self.linear.bias.sin()
            h = torch.tanh(factor * self.linear(state[0]))
            return h, [h]

    contexts = functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.sin.default])
    call = functools.partial(checkpoint, use_reentrant=False, context_fn=contexts)
    assert_matches_loop(recurrent(Projected(None)), call=call)


def test_cell_whose_class_a_parametrization_has_replaced():
    cell = Cell(lambda cell: cell.buffer * cell.default)
    module = recurrent(parametrize.register_parametrization(cell, "buffer", nn.Tanh()))
    assert_matches_loop(module)
    cell.scale = lambda cell: cell.mask
    assert_matches_loop(module, cell.mask)


def test_variants_are_kept_and_unread_attributes_do_not_count(traces):
    module = recurrent(Cell(lambda cell: 2 if cell.training else 1))
    module.cell.losses = []
    for turn in range(6):
        traces.clear()
        module.cell.losses.append(turn)
        assert_matches_loop(module.train(turn % 2 == 0))
        assert bool(traces) == (turn < 2)


def test_branch_on_the_batch_and_tracing_inside_a_checkpoint():
    class Branching(Cell):
        def forward(self, x, state):
            factor = 2 if len(x) == 1 else 1
            h = torch.tanh(x + self.linear(state[0]) * (factor * self.linear.bias))
            return h, [h]

    module = recurrent(Branching(None))
    for batch in (5, 1):
        call = functools.partial(checkpoint, use_reentrant=False)
        assert_matches_loop(module, batch=batch, call=call)


def test_mask_for_each_row():
    class Masked(Cell):
        def forward(self, x, state):
            return super().forward(x, [state[0] * self.mask])

    module = recurrent(Masked(lambda _: 1))
    for batch in (WIDTH, WIDTH, 13):
        module.cell.mask = torch.randn(batch, WIDTH, requires_grad=True)
        assert_matches_loop(module, module.cell.mask, batch=batch)
    with pytest.raises(rnnc.Error, match="a part for each row"):
        rnnc.torch.export(module)


def test_copy_has_its_own_tensors():
    module = recurrent(Cell(lambda cell: cell.mask))
    assert_matches_loop(module)
    other = copy.deepcopy(module)
    other.cell.mask = random_vector()
    assert_matches_loop(other, other.cell.mask)

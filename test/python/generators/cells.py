"""Seeded random cells for rnnc.torch.Recurrent, and the Python loop that they must match."""

import copy
import itertools
import math
import random
from dataclasses import dataclass

import torch
from torch import nn

from generators.cell_operations import OPERATIONS, SHAPED, SHAPED_WITH_WEIGHTS, WITH_WEIGHTS

WIDTHS = [1, 2, 3, 4, 5, 7, 9, 17]
EXTENTS = [1, 2, 3, 4, 5]
OPERATIONS_IN_A_CELL = 2


def _where(rows, new, old):
    return torch.where(rows.view(-1, *(1,) * (new.dim() - 1)), new, old)


def _draw_parameter(rng, shape):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    value = torch.randn(shape, generator=generator) / (shape[-1] ** 0.5 if shape[1:] else 1)
    return nn.Parameter(value, requires_grad=rng.random() < 0.75)


def loop(cell, xs, state, lengths=None):
    """Past its length, a row's y is zero and its state stays. The state is a list or a tuple."""
    ys = []
    for t, x in enumerate(xs):
        y, new = cell(x, state)
        if lengths is not None:
            y = _where(t < lengths, y, torch.zeros(()))
            new = [_where(t < lengths, *pair) for pair in zip(new, state, strict=True)]
        ys.append(y)
        state = new
    return torch.stack(ys), state


class RandomCell(nn.Module):
    """A chain of operations, whose further operands are any earlier values or parameters."""

    NAMES = (*OPERATIONS, *WITH_WEIGHTS)

    def __init__(self, rng, names):
        super().__init__()
        self.names = names
        width = rng.choice(WIDTHS)
        others = rng.choices([width, *rng.sample(WIDTHS, 2)], k=rng.choice([0, 0, 0, 1, 1, 2]))
        self.input_width, self.state_shapes = width, [(w,) for w in (width, *others)]
        self.tensors, self.steps = nn.ParameterList(), []
        self.widths = [width, width, *others]
        last = self._add("add", 0, 1)
        for name in names:
            last = self._add(name, last, *self._operands(rng, name, self.widths[last]))
        self.results = [last]
        for (width,) in self.state_shapes:
            terms = (self._fit(rng, last, width), self._any(rng, width))
            self.results.append(self._add("next state", *terms))

    def _tensor(self, rng, *shape):
        """Negative numbers stand for tensors."""
        self.tensors.append(_draw_parameter(rng, shape))
        return -len(self.tensors)

    def _operands(self, rng, name, width):
        if name in WITH_WEIGHTS:
            shapes = WITH_WEIGHTS[name][1](width, rng.choice(WIDTHS))
            return [self._tensor(rng, *shape) for shape in shapes]
        operands = []
        for _ in range(OPERATIONS[name].__code__.co_argcount - 1):
            wanted = 1 if rng.random() < 0.2 else width
            if rng.random() < 0.3:
                operands.append(self._tensor(rng, wanted))
            else:
                operands.append(self._any(rng, wanted))
        return operands

    def _any(self, rng, width):
        fitting = [i for i, own in enumerate(self.widths) if own == width]
        return self._fit(rng, rng.choice(fitting or range(len(self.widths))), width)

    def _fit(self, rng, value, width):
        if self.widths[value] == width:
            return value
        # Products are rare here, since they take most of a compile's time.
        if rng.random() < 0.95:
            return self._add("resize", value, width=width)
        shape = (width, self.widths[value])
        return self._add("linear", value, self._tensor(rng, *shape), self._tensor(rng, width))

    def _add(self, name, *operands, **keywords):
        self.steps.append((name, operands, keywords))
        with torch.no_grad():
            result = self._compute(self.steps[-1], [torch.ones(2, width) for width in self.widths])
        self.widths.append(result.shape[1])
        return len(self.widths) - 1

    def _compute(self, step, values):
        name, operands, keywords = step
        given = [values[i] if i >= 0 else self.tensors[-i - 1] for i in operands]
        if name == "resize":
            missing = keywords["width"] - given[0].shape[1]
            return nn.functional.pad(given[0], (missing, 0), value=0.3)
        if name == "next state":
            return torch.tanh(given[0] + 0.5 * given[1])
        return (OPERATIONS.get(name) or WITH_WEIGHTS[name][0])(*given)

    def forward(self, x, state):
        values = [x, *state]
        for step in self.steps:
            values.append(self._compute(step, values))
        return values[self.results[0]], [values[i] for i in self.results[1:]]


def _fitted(x, order, shape):
    """Permutes the axes beside the rows, then cuts or repeats each."""
    x = x.permute(0, *order)
    for axis, extent in enumerate(shape, 1):
        if x.shape[axis] < extent:
            x = x.repeat_interleave(-(-extent // x.shape[axis]), axis)
        x = x.narrow(axis, x.shape[axis] - extent, extent)
    return x


class RandomShapedCell(nn.Module):
    """A chain of operations on three axes, whose operands are random views of earlier values."""

    NAMES = (*SHAPED, *SHAPED_WITH_WEIGHTS)

    def __init__(self, rng, names):
        super().__init__()
        self.shape = tuple(rng.choices(EXTENTS, k=3))
        self.input_width, self.state_shapes = math.prod(self.shape), [self.shape]
        self.tensors, self.steps = nn.ModuleList(), []
        values = [torch.ones(2, *self.shape)] * 3
        for name in names:
            order = rng.sample([1, 2, 3], 3)
            shape = values[-1].permute(0, *order).shape[1:]
            count = SHAPED[name].__code__.co_argcount - 1 if name in SHAPED else 0
            others = [(rng.randrange(len(values)), rng.sample([1, 2, 3], 3)) for _ in range(count)]
            shapes = [] if name in SHAPED else SHAPED_WITH_WEIGHTS[name][1](*shape)
            self.tensors.append(nn.ParameterList(_draw_parameter(rng, one) for one in shapes))
            self.steps.append((name, shape, [(-1, order), *others]))
            values.append(self._compute(self.steps[-1], self.tensors[-1], values))
        self.last_order = rng.sample([1, 2, 3], 3)

    def _compute(self, step, weights, values):
        name, shape, operands = step
        given = [_fitted(values[i], order, shape) for i, order in operands]
        return (SHAPED.get(name) or SHAPED_WITH_WEIGHTS[name][0])(*given, *weights)

    def forward(self, x, state):
        x = x.unflatten(1, self.shape)
        values = [x, state[0], x + state[0]]
        for step, weights in zip(self.steps, self.tensors, strict=True):
            values.append(self._compute(step, weights, values))
        new = _fitted(values[-1], self.last_order, self.shape) + 0.5 * state[0]
        return values[-1].flatten(1), [new.tanh()]


@dataclass
class Case:
    """A cell, its arguments, and the weights of its results in a loss."""

    cell: nn.Module
    xs: torch.Tensor
    starts: list
    weights: list

    def trained(self):
        return [t for t in (self.xs, *self.starts, *self.cell.parameters()) if t.requires_grad]

    def loss(self, results):
        return sum((r * w).sum() for r, w in zip(results, self.weights, strict=True))

    def expected(self, lengths):
        """The loop's results, then its gradients."""
        ys, ends = loop(self.cell, self.xs, self.starts, lengths)
        return [ys, *ends, *gradients(self.loss([ys, *ends]), self.trained())]


def gradients(loss, tensors):
    if not loss.requires_grad:
        return [torch.zeros_like(tensor) for tensor in tensors]
    return torch.autograd.grad(loss, tensors, retain_graph=True, materialize_grads=True)


def _is_tame(case, lengths):
    """Whether rounding is too small to matter: no cancellation, and no value beside a jump."""
    expected = case.expected(lengths)
    for seed in range(3):
        generator, other = torch.Generator().manual_seed(seed), copy.deepcopy(case)
        other.cell.double()
        other.xs, *other.starts = (
            t.detach().double().requires_grad_(t.requires_grad) for t in (case.xs, *case.starts)
        )
        for tensor in (other.xs, *other.starts, *other.cell.parameters()):
            tensor.data *= 1 + 5e-7 * torch.randn(tensor.shape, generator=generator)
        for single, double in zip(expected, other.expected(lengths), strict=True):
            if not (single - double).abs().max() <= 1e-5 * double.abs().max():
                return False
    return True


def _draw_case(rng, kind, names, steps, batch, lengths):
    for _ in range(100):
        generator = torch.Generator().manual_seed(rng.getrandbits(32))
        cell = kind(rng, rng.sample(names, len(names)))
        xs = torch.randn(steps, batch, cell.input_width, generator=generator).requires_grad_()
        # A start of zeros puts many operators on their kinks.
        size = rng.choice([0, 1])
        starts = [size * torch.randn(batch, *s, generator=generator) for s in cell.state_shapes]
        starts = [start.requires_grad_(rng.random() < 0.7) for start in starts]
        shapes = [(steps, *cell(xs[0], starts)[0].shape), *(s.shape for s in starts)]
        case = Case(cell, xs, starts, [torch.randn(s, generator=generator) for s in shapes])
        if _is_tame(case, lengths):
            return case
    raise AssertionError(f"no tame cell is made of {names}")


def dealt_names(seed, kind, count):
    """The operations of `count` cells. Each is dealt once before any is dealt again."""
    rng, names = random.Random(seed), kind.NAMES
    deck = itertools.chain.from_iterable(rng.sample(names, len(names)) for _ in itertools.count())
    return [list(itertools.islice(deck, OPERATIONS_IN_A_CELL)) for _ in range(count)]


class Bundle(nn.Module):
    """Independent cells side by side, so that one compile serves all."""

    def __init__(self, cells):
        super().__init__()
        self.cells = nn.ModuleList(cells)

    def forward(self, x, states):
        xs = x.split([cell.input_width for cell in self.cells], 1)
        results = [cell(*given) for cell, *given in zip(self.cells, xs, states, strict=True)]
        return torch.cat([y for y, _ in results], 1), [state for _, state in results]


def draw_cases(seed, kind, hands):
    """A case for each list of operations, and the rows' lengths or None."""
    rng = random.Random(seed)
    steps, batch = rng.randint(2, 5), rng.choice([1, 2, 3, 5, 9])
    lengths = torch.tensor([steps, *(rng.randint(0, steps) for _ in range(batch - 1))])
    lengths = lengths.flip(0) if rng.random() < 0.5 else None
    return [_draw_case(rng, kind, names, steps, batch, lengths) for names in hands], lengths

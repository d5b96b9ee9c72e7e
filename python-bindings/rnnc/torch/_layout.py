"""Lays a step's tensors out as one value for each row, in the text of a .rnn cell.

A tensor that depends on the step's arguments has its rows along one axis. Any other tensor becomes
an operand, which PyTorch computes in each call. A view writes no text: it only notes which channel
each element is, so that a product or a reduction can read the value as it lies.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .._native import Error
from ._graph import Node, constant, substitute
from ._operators import REARRANGING
from ._values import Shape, Value, line_along, listed, repeats_along, strided_view, without_repeats

ACROSS_ROWS = "it works across the rows of the batch"
# Beyond this many, one gather is cheaper than the slices.
_MOST_SLICES = 16


class RowAxis(NamedTuple):
    """Where a tensor has its rows. They may share the axis with others, as in [N * heads, K]."""

    dim: int
    stride: int = 1  # from one row to the next, along the axis


@dataclass(frozen=True, eq=False)
class Rows:
    """A tensor of the step. In a batch of one it has no axis, since all of it is the row."""

    value: Value
    channels: Tensor  # of the value, for each element of one row
    axis: RowAxis | None
    # A sum over the rows, in a backward. It has no axis, and the value is one row's term.
    is_sum: bool = False

    @classmethod
    def whole(cls, value: Value, shape: Sequence[int], axis: RowAxis | None) -> "Rows":
        """All of the value, in order. The shape is that of one row."""
        return cls(value, torch.arange(value.width).view(tuple(shape)), axis)


@dataclass(frozen=True)
class Operand:
    """Elements of a tensor that no step changes: a parameter, or an input with one row for each."""

    node: Node
    shape: Shape
    places: Tensor | None = None  # in the flattened tensor; None for all, in order
    is_per_row: bool = False
    is_transposed: bool = False

    def take_from(self, value: Tensor) -> Tensor:
        if self.places is not None:
            value = value.reshape(-1)[self.places]
        if self.is_transposed:
            value = (value if value.dim() == 2 else value.reshape(self.shape[::-1])).t()
        value = value if value.shape == self.shape else value.reshape(self.shape)
        return value if value.dtype == torch.float32 else value.float()


def moved_by(node: Node, numbers: Sequence[Tensor]) -> Tensor:
    """Runs a rearranging operator on numbers in place of its sources."""
    assert node.function is not None
    each = iter(numbers)
    args, keywords = substitute((node.args, node.keywords), lambda _: next(each).contiguous())
    moved: Tensor = node.function(*args, **keywords)
    return moved


def _is_elementwise(node: Node) -> bool:
    return node.name in ("full", "detach", "_to_copy") or node.has_tag(torch.Tag.pointwise)


class Layout:
    """The lines of the cell that is being written, and the operands of all cells."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.lines: list[str] = []
        self.operands: dict[str, Operand] = {}
        self.shapes: dict[str, Shape] = {}  # of each name that only its own cell sees
        self._names: dict[object, str] = {}
        self._places: dict[Node, Tensor] = {}

    def one_row(self, shape: Sequence[int], axis: RowAxis | None) -> Shape:
        index = None if axis is None else axis.dim
        return tuple(size // self.batch if i == index else size for i, size in enumerate(shape))

    def by_row(self, tensor: Tensor, axis: RowAxis | None) -> Tensor:
        """Each row's part of the tensor, along a new first axis."""
        if axis is None:
            return tensor[None]
        apart: Tensor = tensor.unflatten(axis.dim, (-1, self.batch, axis.stride))
        return apart.movedim(axis.dim + 1, 0).flatten(axis.dim + 1, axis.dim + 2)

    def argument(self, name: str, shape: Shape) -> Value:
        self.shapes[name] = shape
        return Value(name, shape)

    def bind(self, text: str, shape: Shape) -> Value:
        if 0 in shape:
            raise Error("its result is empty")
        if re.search(r"\bnan\b", text):
            raise Error("one of its numbers is NaN")
        if text in self.shapes:
            return Value(text, shape)
        value = self.argument(f"v{len(self.shapes)}", shape)
        self.lines.append(f"  {value} = {text}")
        return value

    def note_repeats(self, node: Node) -> None:
        """Finds the elements of an operand that are equal by construction."""
        repeats = node.name in ("full", "expand", "repeat")
        repeats |= any(source in self._places for source in node.sources)
        if not repeats or node.dtype is None or 0 in node.shape:
            return
        places = self.places(node)
        if node.name in REARRANGING and [one.dtype for one in node.sources] == [node.dtype]:
            origins = moved_by(node, [self.places(node.sources[0])])
            firsts = torch.zeros(int(origins.max()) + 1, dtype=torch.int64)
            firsts.scatter_reduce_(
                0, origins.flatten(), places.flatten(), "amin", include_self=False
            )
            self._places[node] = firsts[origins]
        elif _is_elementwise(node):
            sources = [self.places(source).expand(node.shape) for source in node.sources]
            for axis in range(places.dim()):
                if all(repeats_along(source, axis) for source in sources):
                    places = places.narrow(axis, 0, 1)
            self._places[node] = places.expand(node.shape)

    def places(self, node: Node) -> Tensor:
        """For each element of an operand, the first place that is known to hold its value."""
        known = self._places.get(node)
        return torch.arange(math.prod(node.shape)).view(node.shape) if known is None else known

    def declare(self, node: Node, places: Tensor, is_per_row: bool = False) -> str:
        key = (node, is_per_row, places.shape, places.numpy().tobytes())
        if key not in self._names:
            name = self._names[key] = f"{'r' if is_per_row else 'b'}{len(self.operands)}"
            is_whole = places.reshape(-1).equal(torch.arange(math.prod(node.shape)))
            shape = tuple(places.shape)
            self.operands[name] = Operand(node, shape, None if is_whole else places, is_per_row)
            if is_per_row:
                self.shapes[name] = shape[1:]
        return self._names[key]

    def operand(self, node: Node, places: Tensor) -> Value:
        """A vector. `places` has a part for each row, or one for all."""
        if node.dtype is None or node.dtype.is_complex or not places.numel():
            raise Error("one of its operands is complex or empty")
        places, is_per_row = places.reshape(len(places), -1), not repeats_along(places, 0)
        name = self.declare(node, places if is_per_row else places[0], is_per_row)
        return Value(name, (places.shape[1],))

    def matrix(self, node: Node, shape: tuple[int, int], is_transposed: bool) -> str:
        key = (node, shape, is_transposed)
        if key not in self._names:
            self._names[key] = f"W{len(self.operands)}"
            self.operands[self._names[key]] = Operand(node, shape, is_transposed=is_transposed)
        return self._names[key]

    def spread(self, tensor: Rows | Node, shape: Sequence[int], axis: RowAxis | None) -> Rows:
        """Broadcasts to a shape, which has its rows along the axis."""
        if isinstance(tensor, Rows):
            channels = tensor.channels.expand(self.one_row(shape, axis))
            return Rows(tensor.value, channels, axis, tensor.is_sum)
        if 0 in shape:
            raise Error("one of its operands is complex or empty")
        places = without_repeats(self.by_row(self.places(tensor).expand(tuple(shape)), axis))
        rows = Rows.whole(self.operand(tensor, places), places.shape[1:], axis)
        return self.spread(rows, shape, axis)

    def concat(self, parts: Sequence[Value], axis: int = 0) -> Value:
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.bind(f"concat({listed(parts)}{f', axis={axis}' if axis else ''})", tuple(shape))

    def pick(self, value: Value, channels: Tensor) -> Value:
        """A vector of the value's channels, in any order and any number of times."""
        channels, value = channels.flatten(), value.flattened()
        if view := strided_view(value, channels):
            if view.text != value.text:
                view = self.bind(view.text, view.text_shape or view.shape)
            return view.flattened()
        breaks = [0, *(channels.diff().ne(1).nonzero().flatten() + 1).tolist(), len(channels)]
        if len(breaks) > _MOST_SLICES + 1:
            index = self.operand(constant(channels.float()), torch.arange(len(channels))[None])
            return self.bind(f"take({value}, {index})", index.shape)
        pairs = itertools.pairwise(breaks)
        return self.concat([value.sliced(0, int(channels[a]), b - a) for a, b in pairs])

    def flat(self, rows: Rows) -> Value:
        return self.pick(rows.value, rows.channels)

    def rearrange(self, node: Node, tensors: Sequence[Rows | Node]) -> tuple[Tensor, Tensor]:
        """Numbers the sources' elements, row after row, and runs the operator on the numbers.

        Gives what it returns, and each source's first number.
        """
        numbers, starts = [], [0]
        for tensor in tensors:
            if isinstance(tensor, Node):
                own, count = self.places(tensor), math.prod(tensor.shape)
            else:
                own, count = self._numbered(tensor), self.batch * tensor.value.width
            numbers.append(own + starts[-1])
            starts.append(starts[-1] + count)
        return moved_by(node, numbers), torch.tensor(starts)

    def _numbered(self, rows: Rows) -> Tensor:
        if rows.axis is None:
            return rows.channels
        index, stride = rows.axis
        apart: Tensor = rows.channels.unflatten(index, (-1, 1, stride))
        row = torch.arange(self.batch).view(-1, *(1,) * (apart.dim() - index - 2))
        return (apart + row * rows.value.width).flatten(index, index + 2)

    def assemble(self, numbers: Tensor, tensors: Sequence[Rows | Node], starts: Tensor) -> Rows:
        """The tensor whose elements are those with the given numbers."""
        if not numbers.numel():
            raise Error("its result is empty")
        owners = torch.bucketize(numbers.contiguous(), starts, right=True) - 1
        places = numbers - starts[owners]
        widths = torch.tensor([x.value.width if isinstance(x, Rows) else 0 for x in tensors])
        rows = torch.where(widths[owners] > 0, places // widths[owners].clamp(min=1), -1)
        some = next(tensor for tensor in tensors if isinstance(tensor, Rows))
        axis = None if some.axis is None else self._row_axis(rows, some)
        owners, rows, places = (self.by_row(table, axis) for table in (owners, rows, places))
        own = torch.arange(len(rows)).view(-1, *(1,) * numbers.dim())
        if not (repeats_along(owners, 0) and (rows.eq(own) | rows.lt(0)).all()):
            raise Error(ACROSS_ROWS)
        places = places - rows * widths[owners]
        if not (places.eq(places[0]) | rows.lt(0)).all():
            raise Error(ACROSS_ROWS)
        only = tensors[int(owners.min())]
        if isinstance(only, Rows) and owners.min() == owners.max():
            return Rows(only.value, places[0].clone(), axis, some.is_sum)
        value = self._join(tensors, owners[0], places)
        return Rows(value, torch.arange(value.width).view(owners.shape[1:]), axis, some.is_sum)

    def _row_axis(self, rows: Tensor, source: Rows) -> RowAxis | None:
        """The only axis that can hold the rows. `rows` has each element's, or -1 for an operand."""
        if rows.max() < 0 and self.one_row(rows.shape, source.axis) == source.channels.shape:
            return source.axis
        first = torch.unravel_index(rows.eq(0).byte().argmax(), rows.shape)
        onwards = rows[tuple(slice(int(index), None) for index in first)]
        for axis, size in enumerate(rows.shape):
            stride = int(line_along(onwards, axis).eq(1).byte().argmax())
            if stride and size % (stride * self.batch) == 0:
                return RowAxis(axis, stride)
        raise Error(ACROSS_ROWS)

    def _join(self, tensors: Sequence[Rows | Node], owners: Tensor, places: Tensor) -> Value:
        """A vector of several tensors' elements. `places` has a part for each row."""
        axis = next((i for i in range(owners.dim()) if not repeats_along(owners, i)), None)
        if axis is None:
            tensor = tensors[int(owners.min())]
            if isinstance(tensor, Node):
                return self.operand(tensor, places)
            return self.pick(tensor.value, places[0])
        slabs = owners.movedim(axis, 0).reshape(owners.shape[axis], -1)
        cuts = (slabs.diff(dim=0).any(1).nonzero().flatten() + 1).tolist()
        if len(cuts) >= max(_MOST_SLICES, len(tensors)):
            parts = [
                self._join(tensors, owners[owners == i], places[:, owners == i])
                for i in range(len(tensors))
                if i in owners
            ]
            return self.pick(self.concat(parts), owners.flatten().argsort(stable=True).argsort())
        pairs = zip(
            owners.tensor_split(cuts, axis), places.tensor_split(cuts, axis + 1), strict=True
        )
        parts, outer = (
            [self._join(tensors, *pair) for pair in pairs],
            math.prod(owners.shape[:axis]),
        )
        if outer == 1:
            return self.concat(parts)
        return self.concat([x.reshaped(outer, x.width // outer) for x in parts], 1).flattened()

"""Lays a step's tensors out as one vector for each row, in the text of a .rnn cell.

A tensor that depends on the step's arguments has its rows along one axis, and its other axes
make up the channels. Any other tensor becomes an operand, which PyTorch computes in each call.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._native import Error
from ._graph import Node, constant
from ._operators import Vector

ACROSS_ROWS = "it works across the rows of the batch"
# Beyond this many, one gather is cheaper than the slices.
_MOST_SLICES = 16


@dataclass(frozen=True)
class Rows:
    """A tensor of the step. In a batch of one it has no axis, since all of it is the row."""

    vector: Vector
    shape: tuple[int, ...]
    axis: int | None
    # A sum over the rows, in a backward. It has no axis, and the vector is one row's term.
    is_sum: bool = False

    def channels(self) -> Tensor:
        """Each element's channel, with one row along the axis."""
        return torch.arange(self.vector.width).view(one_row(self.shape, self.axis))


@dataclass(frozen=True)
class Operand:
    """Elements of a tensor that no step changes: a parameter, or an input with one row for each."""

    node: Node
    shape: tuple[int, ...]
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


def one_row(shape: Sequence[int], axis: int | None) -> tuple[int, ...]:
    return tuple(1 if i == axis else size for i, size in enumerate(shape))


def by_row(tensor: Tensor, axis: int | None) -> Tensor:
    if axis is None:
        return tensor.reshape(1, -1)
    return tensor.movedim(axis, 0).reshape(tensor.shape[axis], -1)


def _repeats_elementwise(node: Node) -> bool:
    names = ("full", "expand", "repeat", "detach", "clone", "_to_copy")
    return node.name in names or node.has_tag(torch.Tag.pointwise)


class Layout:
    """The lines of the cell that is being written, and the operands of all cells."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.lines: list[str] = []
        self.operands: dict[str, Operand] = {}
        self.widths: dict[str, int] = {}  # of each name that only its own cell sees
        self._names: dict[object, str] = {}
        self._uniform: dict[Node, set[int]] = {}

    def bind(self, text: str, width: int) -> Vector:
        if width == 0:
            raise Error("its result is empty")
        if re.search(r"\bnan\b", text):
            raise Error("one of its numbers is NaN")
        if text in self.widths:
            return Vector(text, width)
        name = f"v{len(self.widths)}"
        self.widths[name] = width
        self.lines.append(f"  {name} = {text}")
        return Vector(name, width)

    def note_uniform_axes(self, node: Node) -> None:
        """Finds the axes, counted from the end, along which the tensor is equal by construction."""
        if node.dtype is not None and _repeats_elementwise(node):
            self._uniform[node] = {
                axis
                for axis in range(-len(node.shape), 0)
                if all(
                    one.shape[axis:][:1] == (1,)
                    or -axis > len(one.shape)
                    or axis in self._uniform.get(one, ())
                    for one in node.sources
                )
            }

    def places(self, node: Node) -> Tensor:
        """For each element of an operand, the first place that is known to hold its value."""
        places = torch.arange(math.prod(node.shape)).view(node.shape)
        for axis in self._uniform.get(node, ()):
            places = places.narrow(axis, 0, min(1, node.shape[axis]))
        return places.expand(node.shape)

    def _declare(self, node: Node, places: Tensor, is_per_row: bool = False) -> str:
        key = (node, is_per_row, places.shape, places.numpy().tobytes())
        if key not in self._names:
            name = self._names[key] = f"{'r' if is_per_row else 'b'}{len(self.operands)}"
            is_whole = places.reshape(-1).equal(torch.arange(math.prod(node.shape)))
            shape = tuple(places.shape)
            self.operands[name] = Operand(node, shape, None if is_whole else places, is_per_row)
            if is_per_row:
                self.widths[name] = shape[1]
        return self._names[key]

    def operand(self, node: Node, places: Tensor) -> Vector:
        """`places` has a line for each row, or one for all."""
        if node.dtype is None or node.dtype.is_complex or not places.numel():
            raise Error("one of its operands is complex or empty")
        is_per_row = not places.eq(places[0]).all()
        name = self._declare(node, places if is_per_row else places[0], is_per_row)
        return Vector(name, places.shape[1])

    def matrix(self, node: Node, shape: tuple[int, int], is_transposed: bool) -> str:
        key = (node, shape, is_transposed)
        if key not in self._names:
            self._names[key] = f"W{len(self.operands)}"
            self.operands[self._names[key]] = Operand(node, shape, is_transposed=is_transposed)
        return self._names[key]

    def spread(self, value: Rows | Node, shape: Sequence[int], axis: int | None) -> Vector:
        """Broadcasts to a shape. A single channel stays one, since the language repeats it."""
        if isinstance(value, Rows):
            if value.vector.width in (1, math.prod(one_row(shape, axis))):
                return value.vector
            return self.pick(value.vector, value.channels().expand(one_row(shape, axis)).flatten())
        places = self.places(value)
        if axis is not None and (*(1,) * len(shape), *value.shape)[axis - len(shape)] == 1:
            shape = one_row(shape, axis)
        places = by_row(places.expand(tuple(shape)), axis)
        return self.operand(value, places[:, :1] if math.prod(value.shape) == 1 else places)

    def concat(self, parts: Sequence[Vector]) -> Vector:
        if len(parts) == 1:
            return parts[0]
        text = f"concat({', '.join(part.text for part in parts)})"
        return self.bind(text, sum(part.width for part in parts))

    def pick(self, vector: Vector, channels: Tensor) -> Vector:
        """The vector's channels, in any order and any number of times."""
        wanted, width = channels.tolist(), len(channels)
        if wanted == list(range(vector.width)):
            return vector
        if vector.width == 1:
            return self.bind(f"{vector} + 0 * range({width})", width)
        breaks = [i for i in range(width) if i == 0 or wanted[i] != wanted[i - 1] + 1]
        if len(breaks) > _MOST_SLICES:
            index = self.operand(constant(channels.float()), torch.arange(width)[None])
            return self.bind(f"take({vector}, {index})", width)
        slices = [
            f"slice({vector}, {wanted[first]}, {wanted[end - 1] + 1})"
            for first, end in itertools.pairwise([*breaks, width])
        ]
        return self.bind(slices[0] if len(slices) == 1 else f"concat({', '.join(slices)})", width)

    def numbered(self, values: Sequence[Rows | Node]) -> tuple[list[Tensor], Tensor]:
        """Numbers all elements, row after row. Gives each value's numbers, and where they start."""
        sizes = [math.prod(value.shape) for value in values]
        starts = torch.tensor([0, *itertools.accumulate(sizes)])
        numbers = []
        for value, start in zip(values, starts, strict=False):
            own = self.places(value) if isinstance(value, Node) else value.channels()
            if isinstance(value, Rows) and value.axis is not None:
                shape = [self.batch if i == value.axis else 1 for i in range(own.dim())]
                own = own + value.vector.width * torch.arange(self.batch).view(shape)
            numbers.append((own + start).contiguous())
        return numbers, starts

    def assemble(self, numbers: Tensor, values: Sequence[Rows | Node], starts: Tensor) -> Rows:
        """The tensor whose elements are those with the given numbers."""
        if not numbers.numel():
            raise Error("its result is empty")
        is_sum = any(isinstance(value, Rows) and value.is_sum for value in values)
        axes = [i for i, size in enumerate(numbers.shape) if size == self.batch]
        for axis in [None] if self.batch == 1 or is_sum else axes:
            table = by_row(numbers, axis).contiguous()
            owners = torch.bucketize(table, starts, right=True) - 1
            parts = [(values[i], table[:, owners[0] == i] - starts[i]) for i in owners[0].unique()]
            if owners.eq(owners[0]).all() and all(_stays_in_rows(*part) for part in parts):
                whole = self.concat([self._part(*part) for part in parts])
                vector = self.pick(whole, owners[0].argsort(stable=True).argsort())
                return Rows(vector, tuple(numbers.shape), axis, is_sum)
        raise Error(ACROSS_ROWS)

    def _part(self, value: Rows | Node, places: Tensor) -> Vector:
        if isinstance(value, Node):
            return self.operand(value, places)
        return self.pick(value.vector, places[0])


def _stays_in_rows(value: Rows | Node, places: Tensor) -> bool:
    if isinstance(value, Node):
        return True
    width = value.vector.width
    return places.equal(places[0] % width + width * torch.arange(len(places))[:, None])

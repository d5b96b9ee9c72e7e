"""Values of the .rnn language, and the views that pick their elements.

An element's channel is its place in the flattened value.
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .._native import Error

MOST_AXES = 6
Shape = tuple[int, ...]


def listed(items: Iterable[object]) -> str:
    return ", ".join(f"{item}" for item in items)


@dataclass(frozen=True)
class Value:
    """An expression for one row, seen in a shape. The language reshapes at no cost."""

    text: str
    shape: Shape
    text_shape: Shape | None = None  # where it is another

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def reshaped(self, *shape: int) -> "Value":
        if len(shape) > MOST_AXES:
            raise Error(f"it needs more than {MOST_AXES} axes beside the rows")
        return Value(self.text, shape or (1,), self.text_shape or self.shape)

    def flattened(self) -> "Value":
        return self.reshaped(self.width)

    def sliced(self, axis: int, first: int, count: int) -> "Value":
        if count == self.shape[axis]:
            return self
        shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        along = f", axis={axis}" if axis else ""
        return Value(f"slice({self}, {first}, {first + count}{along})", shape)

    def __format__(self, _: str) -> str:
        if self.text_shape in (None, self.shape):
            return self.text
        return f"reshape({self.text}, {listed(self.shape)})"


@dataclass(frozen=True)
class Groups:
    """A value, with the axes that a reduction or a normalisation works along."""

    value: Value
    axes: list[int]

    @property
    def count(self) -> int:
        """Of the elements in a group."""
        return math.prod(self.value.shape[axis] for axis in self.axes)

    def reduce(self, function: str, terms: str | None = None) -> str:
        """The terms have the value's shape, and are the value itself by default."""
        along = f", axis={self.axes}, keepdims=1" if self.value.shape[1:] else ""
        return f"{function}({terms or self}{along})"

    def places(self) -> Value:
        """Each element's index along the one axis."""
        ones = (1,) * (len(self.value.shape) - self.axes[0] - 1)
        return Value(f"range({self.count})", (self.count,)).reshaped(self.count, *ones)

    def __format__(self, _: str) -> str:
        return f"{self.value}"


class Loop(NamedTuple):
    extent: int
    stride: int


def loops_of(channels: Tensor) -> list[Loop] | None:
    """The fewest nested loops that walk the channels in order, from the outermost."""
    loops: list[Loop] = []
    rest = channels.flatten() - channels.flatten()[0]
    while len(rest) > 1:
        differing = rest.ne(rest[1] * torch.arange(len(rest))).nonzero()
        extent = int(differing[0]) if len(differing) else len(rest)
        loops.insert(0, Loop(extent, int(rest[1])))
        if not rest.equal((rest[::extent, None] + rest[:extent]).flatten()):
            return None
        rest = rest[::extent]
    return loops


def line_along(channels: Tensor, axis: int) -> Tensor:
    return channels[tuple(slice(None) if i == axis else 0 for i in range(channels.dim()))]


def memory_order(channels: Tensor) -> list[int]:
    """The axes, by falling stride. In this order a permuted value needs no copy."""
    lines = [line_along(channels, axis) for axis in range(channels.dim())]
    strides = {i: abs(int(line[1] - line[0])) for i, line in enumerate(lines) if len(line) > 1}
    falling = iter(sorted(strides, key=lambda axis: -strides[axis]))
    return [next(falling) if axis in strides else axis for axis in range(channels.dim())]


def stored_in(order: Sequence[int], shape: Sequence[int]) -> Tensor:
    """The channels of a tensor whose value has the axes in that order."""
    channels = torch.arange(math.prod(shape)).view([shape[axis] for axis in order])
    return channels.permute([order.index(axis) for axis in range(len(order))])


def repeats_along(channels: Tensor, axis: int) -> bool:
    return bool(channels.eq(channels.narrow(axis, 0, 1)).all())


def without_repeats(channels: Tensor) -> Tensor:
    """Leaves one element along each axis that only broadcasts."""
    for axis in range(channels.dim()):
        channels = channels.narrow(axis, 0, 1) if repeats_along(channels, axis) else channels
    return channels


def runs(kinds: dict[int, Hashable]) -> list[list[int]]:
    """Neighbouring axes of one kind, which can merge into one."""
    return [list(axes) for _, axes in itertools.groupby(kinds, kinds.get)]


def merged(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> Shape:
    return tuple(math.prod(shape[axis] for axis in axes) for axes in groups) or (1,)


def _box(value: Value, offset: int, loops: Sequence[Loop]) -> Value | None:
    """What the loops walk from the offset on. Their strides fall."""
    strides = [loop.stride for loop in loops]
    if strides[-1] < 0 or any(outer % inner for outer, inner in itertools.pairwise(strides)):
        return None
    loops = loops if strides[-1] == 1 else [*loops, Loop(1, 1)]
    shape = [loops[0].extent, *(a.stride // b.stride for a, b in itertools.pairwise(loops))]
    span = math.prod(shape)
    for start in (offset - offset % strides[0], min(offset, value.width - span)):
        firsts, rest = [], offset - start
        for loop in loops:
            first, rest = divmod(rest, loop.stride)
            firsts.append(first)
        fits = all(a + loop.extent <= b for a, loop, b in zip(firsts, loops, shape, strict=True))
        if fits and 0 <= start <= value.width - span:
            box = value.flattened().sliced(0, start, span).reshaped(*shape)
            for axis, loop in enumerate(loops):
                box = box.sliced(axis, firsts[axis], loop.extent)
            return box
    return None


def strided_view(value: Value, channels: Tensor) -> Value | None:
    """The channels in their order, if slices, a transposition and a broadcast can give them."""
    loops = loops_of(channels)
    if loops is None or len(loops) >= MOST_AXES:
        return None
    moving = [i for i, loop in enumerate(loops) if loop.stride]
    stored = sorted(moving, key=lambda i: -loops[i].stride)
    view = _box(value, int(channels.flatten()[0]), [loops[i] for i in stored] or [Loop(1, 1)])
    if view is not None and stored != moving:
        view = view.reshaped(*(loops[i].extent for i in stored))
        text = f"transpose({view}, {listed(map(stored.index, moving))})"
        view = Value(text, tuple(loops[i].extent for i in moving))
    if view is not None and len(moving) < len(loops):
        view = view.reshaped(*(loop.extent if loop.stride else 1 for loop in loops))
        shape = tuple(loop.extent for loop in loops)
        view = Value(f"broadcast({view}, {listed(shape)})", shape)
    return view

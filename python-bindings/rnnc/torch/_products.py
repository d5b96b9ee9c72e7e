"""Matrix products and convolutions of a step's tensors."""

import itertools
import math
import string
from collections.abc import Sequence

import torch
from torch import Tensor

from .._native import Error
from ._graph import Node
from ._layout import ACROSS_ROWS, Layout, RowAxis, Rows
from ._values import Value, line_along, loops_of, memory_order, repeats_along, stored_in

# A letter for each axis of the left side, the right side and the result.
PRODUCTS = {"mm": ("ik", "kj", "ij"), "bmm": ("bik", "bkj", "bij"), "mv": ("ik", "k", "i")}


def _factors(lines: Sequence[Tensor]) -> list[int]:
    """The axes that PyTorch has merged into one, as each side's channels along it show them."""
    size, cuts = len(lines[0]), {1}
    for line in lines:
        extents = [loop.extent for loop in loops_of(line) or []]
        cuts |= {math.prod(extents[i:]) for i in range(len(extents))}
    pairs = list(itertools.pairwise(sorted(cuts | {size}, reverse=True)))
    return [size] if any(a % b for a, b in pairs) else [a // b for a, b in pairs]


def _einsum(layout: Layout, sides: Sequence[Rows], letters: Sequence[str]) -> Value:
    """Reads each side as it lies: its permutation and its broadcasts go into the labels."""
    unused, extents, labels_of = iter(string.ascii_letters), dict[str, int](), {}
    for letter in dict.fromkeys(letters[2] + "k"):
        pairs = zip(sides, letters, strict=False)
        lines = [line_along(x.channels, own.index(letter)) for x, own in pairs if letter in own]
        factors = {next(unused): extent for extent in _factors(lines)}
        extents |= factors
        labels_of[letter] = "".join(factors)
    labels = ["".join(labels_of[letter] for letter in own) for own in letters]
    terms = []
    for i, side in enumerate(sides):
        channels = side.channels.reshape([extents[label] for label in labels[i]])
        for label in labels[i]:
            axis = labels[i].index(label)
            if label in labels[1 - i] and repeats_along(channels, axis):
                channels, labels[i] = channels.select(axis, 0), labels[i].replace(label, "")
        order = memory_order(channels)
        channels, labels[i] = channels.permute(order), "".join(labels[i][axis] for axis in order)
        terms.append(layout.pick(side.value, channels).reshaped(*channels.shape))
    text = f'einsum("{labels[0]},{labels[1]}->{labels[2]}", {terms[0]}, {terms[1]})'
    return layout.bind(text, tuple(extents[label] for label in labels[2]) or (1,))


def _matrix_times_vector(
    layout: Layout, matrix: Node, axis: RowAxis | None, is_right: bool, x: Rows
) -> Value | None:
    """`W @ v`, which has the fastest kernels, unless the matrix differs from row to row."""
    depth = x.channels.numel()
    shape = (math.prod(layout.one_row(matrix.shape, axis)) // depth, depth)
    if axis is None:
        name = layout.matrix(matrix, shape, is_right)
    else:
        places = layout.by_row(layout.places(matrix), axis)
        if not repeats_along(places, 0):
            return None
        name = layout.declare(matrix, (places[0].mT if is_right else places[0]).reshape(shape))
    return layout.bind(f"{name} @ {layout.flat(x)}", shape[:1])


def multiply(layout: Layout, node: Node, sides: Sequence[Rows | Node], may_sum: bool) -> Rows:
    """With `may_sum`, the product may sum over the rows."""
    letters = PRODUCTS[node.name]
    found = {
        (own[x.axis.dim], x.axis.stride) if x.axis else ("", 1)
        for x, own in zip(sides, letters, strict=False)
        if isinstance(x, Rows)
    }
    letter, stride = found.pop()
    # Where both sides have rows, each row must meet only itself.
    if found or (letter == "k" and not may_sum):
        raise Error(ACROSS_ROWS)
    axes = [RowAxis(own.index(letter), stride) if letter in set(own) else None for own in letters]
    for i, (x, matrix) in enumerate((sides, sides[::-1])):
        if isinstance(x, Node) or isinstance(matrix, Rows) or letter == "k":
            continue
        is_vector = x.channels.numel() == x.channels.shape[letters[i].index("k")]
        if is_vector and (value := _matrix_times_vector(layout, matrix, axes[1 - i], i == 0, x)):
            return Rows.whole(value, layout.one_row(node.shape, axes[2]), axes[2])
    spread = [
        layout.spread(x, source.shape, axis)
        for x, source, axis in zip(sides, node.args, axes, strict=False)
    ]
    value = _einsum(layout, spread, letters)
    channels = torch.arange(value.width).view(layout.one_row(node.shape, axes[2]))
    return Rows(value, channels, axes[2], letter == "k")


def convolve(layout: Layout, node: Node, x: Rows | Node, kernel: Rows | Node) -> Rows:
    _, _, _, stride, padding, dilation, is_transposed, _, groups = node.args
    if isinstance(x, Node) or isinstance(kernel, Rows):
        raise Error("its weights are not parameters")
    if is_transposed:
        raise Error("it is transposed")
    if x.axis and x.axis.dim:
        raise Error(ACROSS_ROWS)
    # A row's several images lie along one more axis, on which the kernel has one element.
    more = [1] if len(x.channels) > 1 else []
    images = x.channels.transpose(0, 1) if more else x.channels[0]
    image = layout.pick(x.value, images).reshaped(*images.shape)
    weights = layout.operand(kernel, layout.places(kernel)[None])
    weights = weights.reshaped(*kernel.shape[:2], *more, *kernel.shape[2:])

    def for_each_axis(numbers: list[int], neutral: int) -> list[int]:
        return [neutral] * len(more) + numbers * ((len(node.shape) - 2) // len(numbers))

    text = f"conv({image}, {weights}, stride={for_each_axis(stride, 1)}, groups={groups}"
    text += f", pad={for_each_axis(padding, 0)}, dilation={for_each_axis(dilation, 1)})"
    count, outputs, *extents = shape = layout.one_row(node.shape, x.axis)
    value = layout.bind(text, (outputs, *[count] * len(more), *extents))
    return Rows(value, stored_in([1, 0, *range(2, len(shape))], shape), x.axis)

"""Writes some of ATen's operators in terms of simpler ones, as they are recorded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._graph import Node, filled, part_of

aten = torch.ops.aten


def _like(model: Node, overload: Any, *args: Any, shape: Sequence[int] | None = None) -> Node:
    shape = model.shape if shape is None else tuple(shape)
    return Node(overload._opname, overload, args, {}, shape, model.dtype, overload)


def _reshaped(node: Node, shape: Sequence[int]) -> Node:
    return Node("view", torch.reshape, (node, shape), {}, tuple(shape), node.dtype)


def _copied(old: Tensor, new: Tensor) -> Tensor:
    """ATen's `copy` has a derivative only in place."""
    return old.clone().copy_(new)


def _fill(node: Node) -> Node:
    value = node.args[1] if node.name == "fill" else 0
    if isinstance(value, Node):
        args = (filled(node.shape, 0, node.dtype), value)
        return Node("copy", _copied, args, {}, node.shape, node.dtype)
    return filled(node.shape, value, node.dtype)


def _put(node: Node) -> Node:
    """`x[mask] = value` and `x[:, mask] = value`, for a single value."""
    x, (*skipped, mask), value, *accumulates = node.args
    if (
        any(skipped)
        or mask.dtype != torch.bool
        or value.shape not in ((), (1,))
        or any(accumulates)
    ):
        return node
    shape = (1,) * len(skipped) + mask.shape
    mask = _reshaped(mask, shape + (1,) * (len(x.shape) - len(shape)))
    return _like(node, aten.where.self, mask, value, x)


def _logical(node: Node) -> Node:
    if node.dtype != torch.bool or not all(isinstance(one, Node) for one in node.args):
        return node
    return _like(node, getattr(aten, node.name.replace("bitwise", "logical")).default, *node.args)


def _padded(widths: Sequence[int], x: Tensor, value: Tensor) -> Tensor:
    is_inside = aten.constant_pad_nd(torch.ones_like(x, dtype=torch.bool), widths)
    return torch.where(is_inside, aten.constant_pad_nd(x, widths), value)


def _pad(node: Node) -> Node:
    x, widths, *value = node.args
    args = (x, filled((), value[0] if value else 0, node.dtype))
    return Node("overwrite", partial(_padded, widths), args, {}, node.shape, node.dtype)


def _add_product(node: Node) -> Node:
    """Keeps the bias out of the product's rule."""
    bias, a, b = node.args
    product = _like(node, (aten.mm if node.name == "addmm" else aten.bmm).default, a, b)
    alpha, beta = node.keywords.get("alpha", 1), node.keywords.get("beta", 1)
    product = product if alpha == 1 else _like(node, aten.mul.Tensor, product, alpha)
    bias = bias if beta == 1 else _like(bias, aten.mul.Tensor, bias, beta)
    return _like(node, aten.add.Tensor, product, bias) if beta else product


def _scaled_and_shifted(x: Node, scale: Node | None, shift: Node | None) -> Node:
    """Each has one number for each index of the second axis."""
    shape = (x.shape[1], *(1,) * (len(x.shape) - 2))
    x = x if scale is None else _like(x, aten.mul.Tensor, x, _reshaped(scale, shape))
    return x if shift is None else _like(x, aten.add.Tensor, x, _reshaped(shift, shape))


def _convolution(node: Node) -> Node:
    x, weight, bias, *options = node.args
    return _scaled_and_shifted(_like(node, node.overload, x, weight, None, *options), None, bias)


def _group_norm(node: Node) -> Node:
    x, weight, bias, count, channels, area, groups, eps = node.args
    x_in_groups = _reshaped(x, (count, groups, channels // groups * area))
    overload, args = (
        aten.native_layer_norm.default,
        (x_in_groups, x_in_groups.shape[2:], None, None),
    )
    results = Node("native_layer_norm", overload, (*args, eps), overload=overload)
    normalised = part_of(results, 0, x_in_groups.shape, x.dtype)
    return _scaled_and_shifted(_reshaped(normalised, x.shape), weight, bias)


def _batch_norm(node: Node) -> Node:
    """In evaluation."""
    x, weight, bias, mean, variance, _, _, eps = node.args
    shape = (x.shape[1], *(1,) * (len(x.shape) - 2))
    scale = _like(mean, aten.rsqrt.default, _like(mean, aten.add.Tensor, variance, eps))
    scale = scale if weight is None else _like(mean, aten.mul.Tensor, scale, weight)
    centred = _like(x, aten.sub.Tensor, x, _reshaped(mean, shape))
    return _scaled_and_shifted(centred, scale, bias)


LOWERINGS: dict[str, Callable[[Node], Node]] = {
    **dict.fromkeys(("fill", "zero"), _fill),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"), _logical),
    "index_put": _put,
    "constant_pad_nd": _pad,
    **dict.fromkeys(("addmm", "baddbmm"), _add_product),
    "convolution": _convolution,
}
# These give the first of the operator's results.
FIRST_RESULTS = {"native_batch_norm": _batch_norm, "native_group_norm": _group_norm}

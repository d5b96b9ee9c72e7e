"""Refuses a custom backward that would mean something else in compiled code than in a loop."""

import inspect
from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from ._graph import CustomCall, Node, dependents, evaluate, evaluate_backward, in_order
from ._operators import REARRANGING

_ADDITIVE = {*REARRANGING, "add", "sub", "rsub", "neg", "sum", "mean", "detach", "getitem"}
_ADDITIVE |= {"where", "masked_fill", "_to_copy", "tril", "triu", "diagonal", "diag_embed"}
_PRODUCTS = {"mul", "mm", "bmm", "mv", "dot"}


def _is_affine(node: Node, varying: Container[Node]) -> bool:
    varies = [source in varying for source in node.sources]
    if node.dtype is not None and not node.dtype.is_floating_point:
        return False
    if node.name == "div":
        return not any(varies[1:]) and node.keywords.get("rounding_mode") is None
    return node.name in _ADDITIVE or (node.name in _PRODUCTS and sum(varies) == 1)


def check_absent_gradients(context: Any, numbers: Sequence[int]) -> None:
    """With `set_materialize_grads(False)`, a loop passes None where compiled code passes zeros."""
    # The context does not tell its setting, so the code that would change it must.
    methods = (context._forward_cls.forward, context._forward_cls.setup_context)
    codes = [getattr(inspect.unwrap(method), "__code__", None) for method in methods]
    outputs = context._input_metadata
    if len(outputs) < 2 or not any(c and "set_materialize_grads" in c.co_names for c in codes):
        return

    def backward(unused: int, is_absent: bool) -> list[Tensor]:
        given = [
            None
            if is_absent and (i == unused or i not in numbers)
            else torch.full(one.shape, i != unused and i in numbers, dtype=one.dtype)
            for i, one in enumerate(outputs)
        ]
        with torch.no_grad():
            found = context.apply(*given)
        found = found if isinstance(found, tuple) else (found,)
        return [torch.zeros(()) if one is None else one for one in found]

    for unused in range(len(outputs)):
        try:
            with_none = backward(unused, is_absent=True)
        except (TypeError, AttributeError, RuntimeError):
            continue  # A loop would fail too, so it cannot give another result.
        pairs = zip(with_none, backward(unused, is_absent=False), strict=False)
        if not all((a.isclose(b.to(a.dtype), 1e-4, 1e-6) | b.isnan()).all() for a, b in pairs):
            raise Error("it tells a gradient of None from one of zeros")


def check_backward(call: CustomCall, is_on_rows: bool, examples: Mapping[Node, Tensor]) -> None:
    # A loop runs it once a step. On parameters alone, it here runs once, on the sum of all steps.
    nodes = call.backward_nodes()
    varying = dependents(nodes, call.arriving)
    for node in [] if is_on_rows else nodes:
        if not _is_affine(node, varying):
            raise Error(
                f"'{call.name}' is applied to parameters alone, where its backward must be linear"
                f" in the gradient, and '{node.name}' is not; apply it outside the cell"
            )
    # A loop skips it where no gradient arrives, and compiled code passes it zeros.
    with torch.no_grad():
        values = evaluate(in_order(call.args[2]), dict(examples))
        saved = [values[node] for node in call.args[2]]
        at_zero, at_one = (
            evaluate_backward(
                call, saved, [torch.full(one.shape, size, dtype=one.dtype) for one in call.arriving]
            )
            for size in (0, 1)
        )
    for zero, one in zip(at_zero, at_one, strict=True):
        if (zero.ne(0) & one.isfinite()).any():
            raise Error(f"the backward of '{call.name}' does not give zero for a zero gradient")

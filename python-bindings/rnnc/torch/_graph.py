"""One step of a cell as a graph of PyTorch's operators, and its evaluation by PyTorch."""

import operator
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .._native import Error


@dataclass(eq=False, repr=False)
class Node:
    """A tensor, or an operator's several results. The graph changes nothing in place."""

    name: str
    function: Callable[..., Any] | None = None  # None where the value comes from outside
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None  # None for several results
    overload: Any = None  # the ATen operator that was called
    has_gradient: bool = False
    sources: list["Node"] = field(init=False)  # the nodes among its arguments, in order

    def __post_init__(self) -> None:
        self.sources = []
        substitute((self.args, self.keywords), self.sources.append)
        if self.name != "detach" and (self.dtype is None or self.dtype.is_floating_point):
            self.has_gradient |= any(source.has_gradient for source in self.sources)

    def has_tag(self, tag: torch.Tag) -> bool:
        return tag in getattr(self.overload, "tags", ())


@dataclass(eq=False, repr=False)
class CustomCall(Node):
    """An application of an autograd.Function. Its args are (outputs, inputs, saved).

    The outputs are what its forward computed, and the saved nodes are what its backward reads.
    """

    numbers: list[int] = field(default_factory=list)  # the outputs' places among its results
    # For each output, the gradient that reaches it, and for each input, the one that it is given.
    arriving: list[Node] = field(default_factory=list)
    leaving: list[Node] = field(default_factory=list)

    def backward_nodes(self) -> list[Node]:
        return in_order(self.leaving, known={*self.args[2], *self.arriving})


def substitute(nest: Any, replace: Callable[[Any], Any], kind: Any = Node) -> Any:
    if isinstance(nest, kind):
        return replace(nest)
    if isinstance(nest, dict):
        return {key: substitute(part, replace, kind) for key, part in nest.items()}
    if isinstance(nest, (list, tuple)):
        return [substitute(part, replace, kind) for part in nest]
    return nest


def constant(tensor: Tensor) -> Node:
    return Node("constant", tensor.clone, shape=tuple(tensor.shape), dtype=tensor.dtype)


def filled(shape: Sequence[int], value: float, dtype: torch.dtype | None) -> Node:
    keywords = {"dtype": dtype, "device": "cpu"}
    return Node("full", torch.full, (shape, value), keywords, tuple(shape), dtype)


def part_of(results: Node, index: int, shape: Sequence[int], dtype: torch.dtype | None) -> Node:
    return Node("getitem", operator.getitem, (results, index), {}, tuple(shape), dtype)


def straight_through(value: Node, receiver: Node) -> Node:
    """The value, whose gradient goes to the receiver."""
    gradient = Node("outside", shape=value.shape, dtype=value.dtype)
    call = CustomCall("in-place change", args=([value], [receiver], []))
    call.arriving = call.leaving = [gradient]
    return part_of(call, 0, value.shape, value.dtype)


def in_order(results: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that the results need beside the known ones, each after its sources."""
    done: dict[Node, None] = {}
    entered: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(results))]
    while stack:
        user, sources = stack[-1]
        source = next((one for one in sources if one not in done and one not in known), None)
        if source is None:
            stack.pop()
            done.update({} if user is None else {user: None})
        elif source in entered:
            raise Error("the cell changes in place a tensor that an autograd.Function has kept")
        else:
            entered.add(source)
            stack.append((source, iter(source.sources)))
    return list(done)


def dependents(nodes: Iterable[Node], origins: Iterable[Node]) -> set[Node]:
    """The origins, and those of the ordered nodes that they lead to."""
    found = set(origins)
    for node in nodes:
        if not found.isdisjoint(node.sources):
            found.add(node)
    return found


def evaluate(nodes: Iterable[Node], values: dict[Node, Any]) -> dict[Node, Any]:
    """Adds the ordered nodes' values to those of what they read from outside."""
    for node in nodes:
        args = substitute(node.args, values.__getitem__)
        if isinstance(node, CustomCall):
            outputs, inputs, saved = args
            values[node] = _Replayed.apply(node, outputs, saved, *inputs) if inputs else outputs
        elif node.function is not None:
            keywords = node.keywords and substitute(node.keywords, values.__getitem__)
            values[node] = value = node.function(*args, **keywords)
            if node.dtype is not None and value.shape != node.shape:
                raise Error(f"the shape of the cell's '{node.name}' depends on a tensor's values")
    return values


def evaluate_backward(
    call: CustomCall, saved: Sequence[Any], gradients: Sequence[Tensor]
) -> list[Tensor]:
    known = zip([*call.args[2], *call.arriving], [*saved, *gradients], strict=True)
    values = evaluate(call.backward_nodes(), dict(known))
    return [values[node] for node in call.leaving]


class _Replayed(torch.autograd.Function):
    """Gives outputs that are already computed the backward that was recorded for them."""

    @staticmethod
    def forward(
        ctx: Any, call: CustomCall, outputs: list[Tensor], saved: list[Any], *_: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.call, ctx.saved = call, saved
        return tuple(output.clone() for output in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        dense = [gradient.contiguous() for gradient in gradients]
        return (None, None, None, *evaluate_backward(ctx.call, ctx.saved, dense))

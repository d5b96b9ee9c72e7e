"""Traces a cell module into the .rnn language.

What depends on the step's input or state becomes the cell. What depends on parameters alone stays
with PyTorch, which computes it once a call and differentiates it.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from .._native import Error
from ._operators import RULES, Vector

# Two primes, so that no width is mistaken for the batch and no batch size is baked in.
_BATCHES = (13, 17)


def tensors_of(cell: nn.Module) -> dict[str, Tensor]:
    return {**dict(cell.named_parameters()), **dict(cell.named_buffers())}


def _record(cell: nn.Module, widths: Sequence[int], structure: Any, batch: int) -> fx.GraphModule:
    owned = tensors_of(cell)

    def step(x: Tensor, *rest: Tensor) -> list[Tensor]:
        state = pytree.tree_unflatten(rest[: len(widths) - 1], structure)
        tensors = dict(zip(owned, rest[len(widths) - 1 :], strict=True))
        result = torch.func.functional_call(cell, tensors, (x, state))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor)):
            raise Error("a cell must return (y, state)")
        return [result[0], *pytree.tree_leaves(result[1])]

    examples = [torch.zeros(batch, width) for width in widths]
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.no_grad():
        copies = [tensor.clone() for tensor in owned.values()]
        try:
            # The first pass opens up composite operators, which may work in place.
            graph: fx.GraphModule = make_fx(step)(*examples, *copies)
            graph = make_fx(torch.func.functionalize(graph))(*examples, *copies)
        except RuntimeError as error:
            raise Error(f"the cell cannot be traced: {error}") from error
    graph.graph.eliminate_dead_code()
    return graph


class _Translation:
    def __init__(self, graph: fx.GraphModule, widths: Sequence[int], batch: int) -> None:
        self.graph, self.batch = graph, batch
        self.lines: list[str] = []
        # By name: the node that gives it, and whether it is a matrix.
        self.parameters: dict[str, tuple[fx.Node, bool]] = {}
        nodes = list(graph.graph.nodes)
        self.values: dict[fx.Node, Any] = {
            node: Vector(f"a{i}", width)
            for i, (node, width) in enumerate(zip(nodes, widths))  # noqa: B905
        }
        names = {node: getattr(node.target, "_opname", str(node.target)) for node in nodes[:-1]}
        for node, name in names.items():
            if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
                raise Error(f"the cell's '{name}' draws random numbers, which is not supported")
            if name.endswith("_"):
                raise Error("the cell changes its arguments or buffers in place")
        for node, name in names.items():
            if any(source in self.values for source in node.all_input_nodes):
                try:
                    self.values[node] = self._translate(node, name)
                except (Error, TypeError) as error:
                    raise Error(f"the cell's '{name}' cannot be compiled: {error}") from error
        self.results = [self._operand(node) for node in nodes[-1].args[0]]

    def _operand(self, node: fx.Node, is_matrix: bool = False) -> Any:
        if node in self.values and not is_matrix:
            return self.values[node]
        shape = node.meta["val"].shape
        if node in self.values or not (is_matrix or shape[:-1].numel() == 1):
            raise Error(f"an operand of shape {list(shape)} is neither a row's nor a parameter")
        name = f"{'W' if is_matrix else 'b'}_{node.name}"
        self.parameters[name] = (node, is_matrix)
        return Vector(name, shape[-1] if shape else 1)

    def _bind(self, text: str, example: Tensor) -> Vector:
        if (
            example.shape[:1] != (self.batch,)
            or example.dim() > 2
            or example.dtype != torch.float32
        ):
            raise Error("its result is not one float32 vector for each row")
        self.lines.append(f"  v{len(self.lines)} = {text}")
        return Vector(f"v{len(self.lines) - 1}", example.numel() // self.batch)

    def _translate(self, node: fx.Node, name: str) -> Any:
        if node.target is operator.getitem:
            source, index = node.args
            assert isinstance(source, fx.Node) and isinstance(index, int)
            if index >= len(self.values[source]):
                raise Error("only its first result is supported")
            return self.values[source][index]
        if name not in RULES:
            raise Error("rnnc does not support this operator in a cell")
        has_matrix = name in ("mm", "addmm")
        args: list[Any] = list(fx.map_arg(node.args[: -1 if has_matrix else None], self._operand))
        if has_matrix:
            args.append(fx.map_arg(node.args[-1], partial(self._operand, is_matrix=True)))
        text = RULES[name](*args, **fx.map_arg(node.kwargs, self._operand))
        if isinstance(text, str):
            return self._bind(text, node.meta["val"])
        return [self._bind(*pair) for pair in zip(text, node.meta["val"], strict=False)]

    def cell(self, widths: Sequence[int]) -> list[str]:
        declared = []
        for name, (node, is_matrix) in self.parameters.items():
            shape = node.meta["val"].shape
            declared.append(f"param {name}: {list(shape[::-1]) if is_matrix else [shape.numel()]}")
        arguments = ", ".join(f"a{i}: [{width}]" for i, width in enumerate(widths))
        returned = ", ".join(result.text for result in self.results)
        return [*declared, f"cell step({arguments}) {{", *self.lines, f"  return {returned}", "}"]


class Trace:
    """A cell's equations, for an input and states of the given widths."""

    def __init__(self, cell: nn.Module, widths: Sequence[int], structure: Any) -> None:
        first, second = (
            _Translation(_record(cell, widths, structure, batch), widths, batch)
            for batch in _BATCHES
        )
        if first.cell(widths) != second.cell(widths):
            raise Error("the cell's arithmetic depends on the size of the batch")
        given, needed = [result.width for result in first.results[1:]], list(widths[1:])
        if given != needed:
            raise Error(f"the cell takes states of widths {needed}, and gives {given}")
        self._translation, self._widths = first, widths

    def source(self, has_lengths: bool) -> bytes:
        lines = ["rnn 1", "axis t: T", f"input x[t]: [{self._widths[0]}]"]
        lines += ["lengths lengths"] if has_lengths else []
        lines += self._translation.cell(self._widths)
        states = "".join(f", s{i}[t]" for i in range(len(self._widths) - 1))
        lines += [f"h[t]{states} = step(x[t]{states.replace('[t]', '[t-1]')})", "output y = h[t]"]
        for i, width in enumerate(self._widths[1:]):
            lines += [f"input start{i}: [{width}]", f"init s{i} = start{i}"]
            lines.append(f"output end{i} = last(s{i})")
        return "\n".join(lines).encode()

    def parameters(self, cell: nn.Module) -> dict[str, Tensor]:
        """Computes them from the cell's tensors as they are now."""
        translation = self._translation
        owned, found = iter(tensors_of(cell).values()), dict[fx.Node, Any]()
        for node in translation.graph.graph.nodes:
            if node in translation.values or node.op == "output":
                continue
            if node.op == "placeholder":
                found[node] = next(owned)
            elif node.op == "get_attr":
                found[node] = getattr(translation.graph, node.target)
            else:
                args, keywords = fx.map_arg((node.args, node.kwargs), found.__getitem__)
                found[node] = node.target(*args, **keywords)
        return {
            name: found[node].t() if is_matrix else found[node].reshape(-1)
            for name, (node, is_matrix) in translation.parameters.items()
        }

"""Translates the nodes of a step that depend on its arguments into .rnn cells."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._native import Error
from ._graph import CustomCall, Node, constant, in_order, substitute
from ._layout import ACROSS_ROWS, Layout, Rows, by_row, one_row
from ._operators import ALONG_CHANNELS, ELEMENTWISE, REARRANGING, TESTS, Vector

PRODUCTS = {"mm", "bmm", "mv"}
INDEXING = {"index", "index_select"}
_TYPES = (torch.float32, torch.bool, torch.int32, torch.int64)
_LARGEST = torch.finfo(torch.float32).max
_MOST_GROUPS = 64
# The result with the given index, of an operator that has several.
Results = Callable[[int, Node], Rows]


def _number(value: int | float) -> int | float:
    """As float32 would hold it, where that is not left to the compiler."""
    if abs(value) > _LARGEST:
        return torch.tensor(value, dtype=torch.float32).item()
    return int(value) if isinstance(value, bool) else value


def _first_only(result: Callable[[Node], Rows]) -> Results:
    def part(index: int, node: Node) -> Rows:
        if index:
            raise Error("only its first result is supported")
        return result(node)

    return part


def _named_arguments(node: Node) -> dict[str, Any]:
    declared = node.overload._schema.arguments
    named = {one.name: one.default_value for one in declared}
    return named | dict(zip(named, node.args, strict=False)) | node.keywords


class Translation:
    def __init__(self, arguments: Sequence[Node], results: Sequence[Node], batch: int) -> None:
        self.layout = layout = Layout(batch)
        self.cells: list[str] = []
        self._axis = None if batch == 1 else 0
        self._values: dict[Node, Rows] = {}
        self._several: dict[Node, Results] = {}
        self._is_in_backward = False
        for i, node in enumerate(arguments):
            layout.widths[f"a{i}"] = node.shape[1]
            self._values[node] = Rows(Vector(f"a{i}", node.shape[1]), node.shape, self._axis)
        self._translate_all(in_order(results))
        try:
            returned = [self._whole(node, node.shape, self._axis) for node in results]
        except Error as error:
            raise Error(f"a result of the cell is not [N, ...], so {ACROSS_ROWS}") from error
        per_row = [name for name, operand in layout.operands.items() if operand.is_per_row]
        self._add_cell("step", [*(f"a{i}" for i in range(len(arguments))), *per_row], returned)

    def _add_cell(self, name: str, arguments: Sequence[str], returned: Sequence[Vector]) -> None:
        declared = ", ".join(f"{one}: [{self.layout.widths[one]}]" for one in arguments)
        ending = f"  return {', '.join(one.text for one in returned)}"
        self.cells += [f"cell {name}({declared}) {{", *self.layout.lines, ending, "}"]

    def _translate_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if not any(one in self._values or one in self._several for one in node.sources):
                self.layout.note_uniform_axes(node)
                continue
            try:
                result = self._translate(node)
            except (Error, TypeError) as error:
                name = node.args[0].name if node.name == "getitem" else node.name
                owner = "its backward's" if self._is_in_backward else "the cell's"
                raise Error(f"{owner} '{name}' cannot be compiled: {error}") from error
            if isinstance(result, Rows):
                self._values[node] = result
            else:
                self._several[node] = result

    def _translate(self, node: Node) -> Rows | Results:
        if node.dtype is not None and node.dtype not in _TYPES:
            raise Error(f"its result has type {node.dtype}, and rnnc computes in float32")
        if isinstance(node, CustomCall):
            return self._custom(node)
        if node.name == "getitem":
            return self._several[node.args[0]](node.args[1], node)
        self._check_sums(node)
        if node.name in ELEMENTWISE and node.dtype is None:
            return _first_only(lambda result: self._elementwise(node, result))
        if node.name in ELEMENTWISE:
            return self._elementwise(node, node)
        if node.name in ALONG_CHANNELS:
            along = self._along_channels(node)
            return along if node.dtype is None else along(0, node)
        if node.name in REARRANGING:
            return self._rearranged(node)
        if node.name in PRODUCTS:
            return self._product(node)
        if node.name in INDEXING:
            return self._indexed(node)
        raise Error("rnnc does not support this operator in a cell")

    def _value(self, node: Node) -> Rows | Node:
        return self._values.get(node, node)

    def _rows_in(self, node: Node) -> list[Rows]:
        return [self._values[source] for source in node.sources if source in self._values]

    def _whole(self, node: Node, shape: Sequence[int], axis: int | None) -> Vector:
        """All the channels of a tensor that must have the given layout."""
        value = self._value(node)
        if isinstance(value, Rows) and value.axis != axis:
            raise Error(ACROSS_ROWS)
        if axis is not None and tuple(shape[axis:][:1]) != (self.layout.batch,):
            raise Error(ACROSS_ROWS)
        return self.layout.spread(value, shape, axis)

    def _check_sums(self, node: Node) -> None:
        """A sum over the rows is kept as its terms, which only linear operators can work on."""
        sums = [one in self._values and self._values[one].is_sum for one in node.sources]
        is_linear = node.name in ("add", "sub") and sums == [True, True]
        is_linear |= all(sums) and node.name in (*REARRANGING, "neg", "detach", "sum", "mean")
        is_scaled = node.name == "mul" or (node.name == "div" and sums[0])
        if any(sums) and not (is_linear or (is_scaled and len(self._rows_in(node)) == 1)):
            raise Error(ACROSS_ROWS)

    def _elementwise(self, node: Node, result: Node) -> Rows:
        operands, shape = self._rows_in(node), result.shape
        axes = {None if x.axis is None else x.axis + len(shape) - len(x.shape) for x in operands}
        if len(axes) > 1:
            raise Error(f"{ACROSS_ROWS}, as broadcasting [N, 1] against [N] does")
        axis = axes.pop()
        args, keywords = substitute(
            substitute((node.args, node.keywords), _number, int | float),
            lambda source: self.layout.spread(self._value(source), shape, axis),
        )
        is_truth = node.name == "_to_copy" and node.args[0].dtype != torch.float32
        text = f"{args[0]}" if is_truth else ELEMENTWISE[node.name](*args, **keywords)
        if result.dtype == torch.bool and node.name not in TESTS:
            text = f"1 - (({text}) == 0)"
        vector = self.layout.bind(text, math.prod(one_row(shape, axis)))
        return Rows(vector, shape, axis, operands[0].is_sum)

    def _along_channels(self, node: Node) -> Results:
        named, layout = _named_arguments(node), self.layout
        x = self._value(named.pop(next(iter(named))))
        if isinstance(x, Node) or len(self._rows_in(node)) > 1:
            raise Error("its weights are not parameters")
        rank = len(x.shape)
        dims = named.get("dim")
        dims = range(-len(named["normalized_shape"]), 0) if "normalized_shape" in named else dims
        dims = [dims] if isinstance(dims, int) else dims or range(rank)
        dims = sorted(dim % rank for dim in dims) if rank else []
        is_sum = x.is_sum or x.axis in dims
        if x.axis in dims and not (self._is_in_backward and node.name == "sum"):
            raise Error(ACROSS_ROWS)
        for name in ("dim", "normalized_shape", "keepdim", "dtype", "half_to_float"):
            named.pop(name, None)
        named |= {"has_index": node.dtype is None} if node.name in ("max", "min") else {}
        named = substitute(named, lambda one: layout.spread(one, one.shape, None))

        def grouped(channels: torch.Tensor) -> torch.Tensor:
            last = channels.movedim(dims, list(range(-len(dims), 0))) if dims else channels
            return last.reshape(math.prod(last.shape[: rank - len(dims)]), -1)

        def result(index: int, part: Node) -> Rows:
            is_kept = len(part.shape) == rank
            axis = None if is_sum else x.axis
            axis = axis if is_kept or axis is None else axis - sum(dim < axis for dim in dims)
            shape = one_row(part.shape, axis)
            groups, width = grouped(x.channels()), math.prod(shape)
            if node.name in ("sum", "mean") and groups.shape[1] < min(len(groups), _MOST_GROUPS):
                terms = " + ".join(layout.pick(x.vector, term).text for term in groups.t())
                text = terms if node.name == "sum" else f"({terms}) / {groups.shape[1]}"
                return Rows(layout.bind(text, width), part.shape, axis, is_sum)
            if len(groups) > _MOST_GROUPS:
                raise Error(f"it works on more than {_MOST_GROUPS} groups of channels")
            parts = []
            for group in groups:
                texts = ALONG_CHANNELS[node.name](layout.pick(x.vector, group), **named)
                texts = [texts] if isinstance(texts, str) else texts
                if index >= len(texts):
                    raise Error("only its first result is supported")
                parts.append(layout.bind(texts[index], width // len(groups)))
            vector = layout.concat(parts)
            if is_kept:
                order = grouped(torch.arange(width).view(shape)).reshape(-1)
                vector = layout.pick(vector, order.argsort())
            return Rows(vector, part.shape, axis, is_sum)

        return result

    def _rearranged(self, node: Node) -> Rows | Results:
        converts = any(source.dtype != (node.dtype or source.dtype) for source in node.sources)
        if converts and (node.dtype != torch.float32 or node.name == "view"):
            raise Error("it changes the type of the elements")
        assert node.function is not None
        values = [self._value(source) for source in node.sources]
        numbers, starts = self.layout.numbered(values)
        each = iter(numbers)
        args, keywords = substitute((node.args, node.keywords), lambda _: next(each))
        moved = node.function(*args, **keywords)
        if node.dtype is None:
            return lambda index, _: self.layout.assemble(moved[index], values, starts)
        return self.layout.assemble(moved, values, starts)

    def _product(self, node: Node) -> Rows:
        (left, right), layout = node.args, self.layout
        if left in self._values and right in self._values:
            if self._values[left].axis == len(left.shape) - 1:
                raise Error(ACROSS_ROWS)
            a, b = self._values[left], self._values[right]
            if node.shape == (layout.batch, 1, 1) and a.axis == b.axis == self._axis:
                return Rows(layout.bind(f"sum({a.vector} * {b.vector})", 1), node.shape, a.axis)
            raise Error("one of its sides must be a parameter")
        is_left = left in self._values
        x, matrix = (self._values[left], right) if is_left else (self._values[right], left)
        summed = len(x.shape) - 1 if is_left else max(len(x.shape) - 2, 0)
        if x.axis == summed:
            raise Error(ACROSS_ROWS)
        if x.vector.width != x.shape[summed] or matrix.shape[:-2] not in ((), (1,)):
            raise Error("it must multiply one vector of each row by one matrix")
        shape = (math.prod(matrix.shape) // x.vector.width, x.vector.width)
        vector = layout.bind(f"{layout.matrix(matrix, shape, is_left)} @ {x.vector}", shape[0])
        axis = x.axis if is_left or x.axis is None else len(node.shape) - 1
        return Rows(vector, node.shape, axis)

    def _indexed(self, node: Node) -> Rows:
        """PyTorch turns the index into channels in each call, and checks its range."""
        source, *indices = node.sources
        x = self._value(source)
        if isinstance(x, Node) or len(self._rows_in(node)) > 1:
            raise Error("its index depends on the input or the state")
        if len(indices) > 1 or indices[0].dtype in (torch.bool, torch.uint8):
            raise Error("it takes several indices, or a mask")
        dim = len(node.args[1]) - 1 if node.name == "index" else node.args[1] % len(x.shape)
        if dim == x.axis:
            raise Error(ACROSS_ROWS)
        axis = x.axis
        axis = axis if axis is None or axis < dim else axis + len(node.shape) - len(x.shape)
        args, shape = (constant(x.channels()), *node.args[1:]), one_row(node.shape, axis)
        channels = Node(node.name, node.function, args, {}, shape, torch.int64)
        index = self.layout.operand(channels, by_row(self.layout.places(channels), None))
        return Rows(self.layout.bind(f"take({x.vector}, {index})", index.width), node.shape, axis)

    def _as_rows(self, node: Node) -> Rows:
        if node in self._values:
            return self._values[node]
        return Rows(self._whole(node, node.shape, self._axis), node.shape, self._axis)

    def _custom(self, call: CustomCall) -> Results:
        outputs, layout = [self._as_rows(node) for node in call.args[0]], self.layout
        if not call.leaving:
            return lambda index, _: outputs[index]
        widths = [output.vector.width for output in outputs]
        channels = torch.arange(sum(widths)).split(widths)
        pairs = [
            self._backward(call, outputs, target, gradient)
            for target, gradient in zip(call.args[1], call.leaving, strict=True)
        ]
        computed = layout.concat([output.vector for output in outputs])
        whole = layout.bind(f"with_gradient({computed}, {', '.join(pairs)})", computed.width)
        return lambda index, _: Rows(
            layout.pick(whole, channels[index]), outputs[index].shape, outputs[index].axis
        )

    def _backward(
        self, call: CustomCall, outputs: Sequence[Rows], target: Node, gradient: Node
    ) -> str:
        """Two arguments of `with_gradient`. The second calls a cell that this adds."""
        layout, value = self.layout, self._value(target)
        if isinstance(value, Node) and (factors := self._outer_product(call, gradient)):
            # A product with the matrix gives it the same gradient: one vector times the other.
            is_transposed, gradient, other = factors
            text, rows = self._backward_cell(call, outputs, gradient)
            if rows is None or rows.axis != self._axis:
                raise Error(ACROSS_ROWS)
            shape = (rows.vector.width, other.width)
            return f"{layout.matrix(target, shape, is_transposed)} @ detach({other}), {text}"
        text, rows = self._backward_cell(call, outputs, gradient)
        if isinstance(value, Rows) and rows is None:
            return f"{value.vector}, {self._whole(gradient, value.shape, value.axis)}"
        if rows is None:
            if any(node.name == "outside" for node in in_order([gradient])):
                raise Error("its backward gives a parameter a gradient that no row has a part in")
            return f"{outputs[0].vector}, 0 * range({outputs[0].vector.width})"
        if isinstance(value, Node):
            return f"{layout.operand(target, by_row(layout.places(target), rows.axis))}, {text}"
        if rows.axis != value.axis:
            raise Error(ACROSS_ROWS)
        return f"{value.vector}, {text}"

    def _outer_product(self, call: CustomCall, gradient: Node) -> tuple[bool, Node, Vector] | None:
        """For a sum of outer products, the side that holds the gradient and the saved side."""
        is_transposed = False
        while gradient.name in ("t", "clone", "detach") and len(gradient.shape) == 2:
            is_transposed ^= gradient.name == "t"
            gradient = gradient.args[0]
        if gradient.name != "mm":
            return None
        left, right = gradient.args
        for side, axis in ((right, 0), (left, 1)):
            saved = self._values.get(side) if side in call.args[2] else None
            if saved and side.shape[axis] == self.layout.batch and saved.axis in (axis, None):
                rest = right if axis else _transposed(left)
                return is_transposed != bool(axis), rest, saved.vector
        return None

    def _backward_cell(
        self, call: CustomCall, outputs: Sequence[Rows], gradient: Node
    ) -> tuple[str, Rows | None]:
        """Gives a call of the new cell, and the gradient as that cell has it."""
        layout, widths = self.layout, [output.vector.width for output in outputs]
        outer, layout.lines, self._is_in_backward = layout.lines, [], True
        arriving = Vector(f"g{len(layout.widths)}", sum(widths))
        layout.widths[arriving.text] = arriving.width
        each = torch.arange(arriving.width).split(widths)
        for node, output, channels in zip(call.arriving, outputs, each, strict=True):
            self._values[node] = Rows(layout.pick(arriving, channels), output.shape, output.axis)
        self._translate_all(in_order([gradient], known={*call.args[2], *call.arriving}))
        rows, name, given = self._values.get(gradient), f"back{len(self.cells)}", []
        if rows is not None:
            body = "\n".join([*layout.lines, rows.vector.text])
            used = dict.fromkeys([arriving.text, *re.findall(r"\b[arv]\d+\b", body)])
            given = [one for one in used if f"  {one} = " not in body]
            self._add_cell(name, given, [rows.vector])
        layout.lines, self._is_in_backward = outer, False
        return f"{name}({', '.join(['gradient', *given[1:]])})", rows


def _transposed(node: Node) -> Node:
    return Node("t", torch.t, (node,), {}, node.shape[::-1], node.dtype)

"""Translates the nodes of a step that depend on its arguments into .rnn cells."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._native import Error
from ._graph import CustomCall, Node, constant, in_order, substitute
from ._layout import ACROSS_ROWS, Layout, RowAxis, Rows
from ._operators import ALONG_CHANNELS, ELEMENTWISE, REARRANGING, TESTS
from ._products import PRODUCTS, convolve, multiply
from ._values import (
    MOST_AXES,
    Groups,
    Shape,
    Value,
    listed,
    memory_order,
    merged,
    runs,
    stored_in,
    without_repeats,
)

INDEXING = {"index", "index_select"}
_TYPES = (torch.float32, torch.bool, torch.int32, torch.int64)
_LARGEST = torch.finfo(torch.float32).max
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


def _declared_shape(node: Node) -> Shape:
    """Of an argument or a result, in the source."""
    shape = node.shape[1:]
    return shape if 0 < len(shape) <= MOST_AXES else (math.prod(shape),)


def _cheapest_order(tables: Sequence[torch.Tensor], shape: Sequence[int]) -> list[int]:
    """Of an elementwise result's axes: that of an operand as large, which then needs no copy."""
    orders = [memory_order(table) for table in tables if table.shape == tuple(shape)]
    return min(orders, default=list(range(len(shape))))


class Translation:
    """`shapes` are those of x and the states in the source."""

    def __init__(self, arguments: Sequence[Node], results: Sequence[Node], batch: int) -> None:
        self.layout = layout = Layout(batch)
        self.cells: list[str] = []
        self.shapes = [_declared_shape(node) for node in arguments]
        self._axis = None if batch == 1 else RowAxis(0)
        self._values: dict[Node, Rows] = {}
        self._several: dict[Node, Results] = {}
        self._is_in_backward = False
        for i, node in enumerate(arguments):
            value = layout.argument(f"a{i}", self.shapes[i])
            self._values[node] = Rows.whole(value, (1, *node.shape[1:]), self._axis)
        self._translate_all(in_order(results))
        try:
            y, *states = (layout.flat(self._one_for_each_row(node)) for node in results)
        except Error as error:
            raise Error(f"a result of the cell is not [N, ...], so {ACROSS_ROWS}") from error
        # A library that takes only vectors also gives vectors.
        if any(shape[1:] for shape in self.shapes):
            y = y.reshaped(*_declared_shape(results[0]))
        states = [x.reshaped(*shape) for x, shape in zip(states, self.shapes[1:], strict=True)]
        per_row = [name for name, operand in layout.operands.items() if operand.is_per_row]
        self._add_cell("step", [*(f"a{i}" for i in range(len(arguments))), *per_row], [y, *states])

    def _add_cell(self, name: str, arguments: Sequence[str], returned: Sequence[Value]) -> None:
        declared = listed(f"{one}: {list(self.layout.shapes[one])}" for one in arguments)
        ending = f"  return {listed(returned)}"
        self.cells += [f"cell {name}({declared}) {{", *self.layout.lines, ending, "}"]

    def _translate_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if not any(one in self._values or one in self._several for one in node.sources):
                self.layout.note_repeats(node)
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
            sides = [self._value(side) for side in node.args]
            return multiply(self.layout, node, sides, may_sum=self._is_in_backward)
        if node.name == "convolution":
            return convolve(self.layout, node, *map(self._value, node.args[:2]))
        if node.name in INDEXING:
            return self._indexed(node)
        raise Error("rnnc does not support this operator in a cell")

    def _value(self, node: Node) -> Rows | Node:
        return self._values.get(node, node)

    def _rows_in(self, node: Node) -> list[Rows]:
        return [self._values[source] for source in node.sources if source in self._values]

    def _one_for_each_row(self, node: Node) -> Rows:
        """A tensor that must be [N, ...]."""
        value = self._value(node)
        if isinstance(value, Rows) and value.axis != self._axis:
            raise Error(ACROSS_ROWS)
        if self._axis and node.shape[:1] != (self.layout.batch,):
            raise Error(ACROSS_ROWS)
        return self.layout.spread(value, node.shape, self._axis)

    def _check_sums(self, node: Node) -> None:
        """A sum over the rows is kept as its terms, which only linear operators can work on."""
        sums = [one in self._values and self._values[one].is_sum for one in node.sources]
        is_linear = node.name in ("add", "sub") and sums == [True, True]
        is_linear |= all(sums) and node.name in (*REARRANGING, "neg", "detach", "sum", "mean")
        is_scaled = node.name == "mul" or (node.name == "div" and sums[0])
        if any(sums) and not (is_linear or (is_scaled and len(self._rows_in(node)) == 1)):
            raise Error(ACROSS_ROWS)

    def _elementwise(self, node: Node, result: Node) -> Rows:
        layout, operands, rank = self.layout, self._rows_in(node), len(result.shape)
        axes = {
            x.axis and RowAxis(x.axis.dim + rank - x.channels.dim(), x.axis.stride)
            for x in operands
        }
        if len(axes) > 1:
            raise Error(f"{ACROSS_ROWS}, as broadcasting [N, 1] against [N] does")
        if 0 in result.shape:
            raise Error("its result is empty")
        axis = axes.pop()
        spread = [layout.spread(self._value(one), result.shape, axis) for one in node.sources]
        # The rule for `pow` gives each operand a gradient of the result's shape.
        tables = [x.channels if node.name == "pow" else without_repeats(x.channels) for x in spread]
        shape = [max(sizes) for sizes in zip(*(table.shape for table in tables), strict=True)]
        order = _cheapest_order(tables, shape)
        groups = runs({i: tuple(x.shape[i] == 1 for x in tables) for i in order if shape[i] > 1})
        values = (
            layout.pick(x.value, table.permute(order)).reshaped(*merged(table.shape, groups))
            for x, table in zip(spread, tables, strict=True)
        )
        args, keywords = substitute(
            substitute((node.args, node.keywords), _number, int | float), lambda _: next(values)
        )
        is_truth = node.name == "_to_copy" and node.args[0].dtype != torch.float32
        text = f"{args[0]}" if is_truth else ELEMENTWISE[node.name](*args, **keywords)
        if result.dtype == torch.bool and node.name not in TESTS:
            text = f"1 - (({text}) == 0)"
        channels = stored_in(order, shape).expand(layout.one_row(result.shape, axis))
        return Rows(layout.bind(text, merged(shape, groups)), channels, axis, operands[0].is_sum)

    def _along_channels(self, node: Node) -> Results:
        named, layout = _named_arguments(node), self.layout
        source = named.pop(next(iter(named)))
        x = self._value(source)
        if isinstance(x, Node) or len(self._rows_in(node)) > 1:
            raise Error("its weights are not parameters")
        table = torch.atleast_1d(x.channels)
        dims = named.get("dim")
        dims = range(-len(named["normalized_shape"]), 0) if "normalized_shape" in named else dims
        dims = [dims] if isinstance(dims, int) else dims or range(table.dim())
        dims = sorted(dim % table.dim() for dim in dims)
        sums_rows = x.axis is not None and x.axis.dim in dims
        if sums_rows and not (self._is_in_backward and node.name == "sum"):
            raise Error(ACROSS_ROWS)
        for name in ("dim", "normalized_shape", "keepdim", "dtype", "half_to_float"):
            named.pop(name, None)
        named |= {"has_index": node.dtype is None} if node.name in ("max", "min") else {}
        # An index into several axes counts in PyTorch's order.
        order = dims if node.name in ("argmax", "argmin") and dims[1:] else memory_order(table)
        longest = max(dims, key=table.size)
        groups = runs({i: i in dims for i in order if table.shape[i] > 1 or i == longest})

        def arranged(rows: Rows) -> Value:
            channels = rows.channels.reshape(table.shape).permute(order)
            return layout.pick(rows.value, channels).reshaped(*merged(table.shape, groups))

        named = substitute(named, lambda one: arranged(layout.spread(one, source.shape, x.axis)))
        along = Groups(arranged(x), [i for i, axes in enumerate(groups) if axes[0] in dims])
        texts = ALONG_CHANNELS[node.name](along, **named)
        texts = [texts] if isinstance(texts, str) else texts

        def result(index: int, part: Node) -> Rows:
            if index >= len(texts):
                raise Error("only its first result is supported")
            axis = None if sums_rows else x.axis
            if len(part.shape) == table.dim():
                kept = layout.one_row(part.shape, axis)
            else:
                kept = tuple(1 if i in dims else size for i, size in enumerate(table.shape))
                axis = axis and RowAxis(axis.dim - sum(i < axis.dim for i in dims), axis.stride)
            channels = stored_in(order, kept).reshape(layout.one_row(part.shape, axis))
            value = layout.bind(texts[index], merged(kept, groups))
            return Rows(value, channels, axis, x.is_sum or sums_rows)

        return result

    def _rearranged(self, node: Node) -> Rows | Results:
        converts = any(source.dtype != (node.dtype or source.dtype) for source in node.sources)
        if converts and (node.dtype != torch.float32 or node.name == "view"):
            raise Error("it changes the type of the elements")
        tensors = [self._value(source) for source in node.sources]
        moved, starts = self.layout.rearrange(node, tensors)
        if node.dtype is None:
            return lambda index, _: self.layout.assemble(moved[index], tensors, starts)
        return self.layout.assemble(moved, tensors, starts)

    def _indexed(self, node: Node) -> Rows:
        """PyTorch turns the index into channels in each call, and checks its range."""
        source, *indices = node.sources
        x = self._value(source)
        if isinstance(x, Node) or len(self._rows_in(node)) > 1:
            raise Error("its index depends on the input or the state")
        if len(indices) > 1 or indices[0].dtype in (torch.bool, torch.uint8):
            raise Error("it takes several indices, or a mask")
        rank, axis, layout = len(source.shape), x.axis, self.layout
        dim = len(node.args[1]) - 1 if node.name == "index" else node.args[1] % rank
        if axis and dim == axis.dim:
            raise Error(ACROSS_ROWS)
        if axis and dim < axis.dim:
            axis = RowAxis(axis.dim + len(node.shape) - rank, axis.stride)
        args, shape = (constant(x.channels), *node.args[1:]), layout.one_row(node.shape, axis)
        channels = Node(node.name, node.function, args, {}, shape, torch.int64)
        index = layout.operand(channels, layout.places(channels)[None])
        taken = layout.bind(f"take({x.value.flattened()}, {index})", index.shape)
        return Rows.whole(taken, shape, axis)

    def _custom(self, call: CustomCall) -> Results:
        outputs = [self._values.get(one) or self._one_for_each_row(one) for one in call.args[0]]
        if not call.leaving:
            return lambda index, _: outputs[index]
        computed = self.layout.concat([self.layout.flat(output) for output in outputs])
        pairs = [
            self._backward(call, outputs, target, gradient)
            or f"{computed}, 0 * range({computed.width})"
            for target, gradient in zip(call.args[1], call.leaving, strict=True)
        ]
        whole = self.layout.bind(f"with_gradient({computed}, {listed(pairs)})", computed.shape)
        return lambda index, _: _parts_like(outputs, whole)[index]

    def _backward(
        self, call: CustomCall, outputs: Sequence[Rows], target: Node, gradient: Node
    ) -> str | None:
        """Two arguments of `with_gradient`. The second calls a cell that this adds."""
        layout, value = self.layout, self._value(target)
        if isinstance(value, Node) and (factors := self._outer_product(call, gradient)):
            # A product with the matrix gives it the same gradient: one vector times the other.
            is_transposed, gradient, other = factors
            text, rows = self._backward_cell(call, outputs, gradient)
            if rows is None or rows.axis != self._axis:
                raise Error(ACROSS_ROWS)
            shape = (rows.channels.numel(), other.width)
            return f"{layout.matrix(target, shape, is_transposed)} @ detach({other}), {text}"
        text, rows = self._backward_cell(call, outputs, gradient)
        if isinstance(value, Rows) and rows is None:
            fixed = layout.spread(gradient, target.shape, value.axis)
            return f"{layout.flat(value)}, {layout.flat(fixed)}"
        if rows is None:
            if any(node.name == "outside" for node in in_order([gradient])):
                raise Error("its backward gives a parameter a gradient that no row has a part in")
            return None
        if isinstance(value, Node):
            places = layout.by_row(layout.places(target), rows.axis)
            return f"{layout.operand(target, places)}, {text}"
        if rows.axis != value.axis:
            raise Error(ACROSS_ROWS)
        return f"{layout.flat(value)}, {text}"

    def _outer_product(self, call: CustomCall, gradient: Node) -> tuple[bool, Node, Value] | None:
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
            is_vector = side.shape[axis] == self.layout.batch
            if saved and is_vector and saved.axis in (RowAxis(axis), None):
                rest = right if axis else _transposed(left)
                return is_transposed != bool(axis), rest, self.layout.flat(saved)
        return None

    def _backward_cell(
        self, call: CustomCall, outputs: Sequence[Rows], gradient: Node
    ) -> tuple[str, Rows | None]:
        """Gives a call of the new cell, and the gradient as that cell has it."""
        layout, width = self.layout, sum(output.channels.numel() for output in outputs)
        outer, layout.lines, self._is_in_backward = layout.lines, [], True
        arriving = layout.argument(f"g{len(layout.shapes)}", (width,))
        self._values.update(zip(call.arriving, _parts_like(outputs, arriving), strict=True))
        self._translate_all(in_order([gradient], known={*call.args[2], *call.arriving}))
        rows, name, given = self._values.get(gradient), f"back{len(self.cells)}", []
        if rows is not None:
            returned = layout.flat(rows)
            body = "\n".join([*layout.lines, returned.text])
            used = dict.fromkeys([arriving.text, *re.findall(r"\b[arv]\d+\b", body)])
            given = [one for one in used if f"  {one} = " not in body]
            self._add_cell(name, given, [returned])
        layout.lines, self._is_in_backward = outer, False
        return f"{name}({', '.join(['gradient', *given[1:]])})", rows


def _parts_like(tensors: Sequence[Rows], whole: Value) -> list[Rows]:
    """Takes apart a vector in which such tensors lie end to end."""
    parts = torch.arange(whole.width).split([x.channels.numel() for x in tensors])
    pairs = zip(parts, tensors, strict=True)
    return [Rows(whole, part.view(x.channels.shape), x.axis) for part, x in pairs]


def _transposed(node: Node) -> Node:
    return Node("t", torch.t, (node,), {}, node.shape[::-1], node.dtype)

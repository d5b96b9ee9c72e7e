"""Writes ONNX graphs as Python expressions."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Shape = Sequence[int | str]


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    def op(self, kind: str, *others: "Operand", **attributes: Any) -> "Value":
        return self.graph.node(kind, [self, *others], **attributes)[0]

    def __add__(self, other: "Operand") -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.op("MatMul", other)

    def unsqueeze(self, axis: int) -> "Value":
        return self.op("Unsqueeze", [axis])

    def squeeze(self, axis: int) -> "Value":
        return self.op("Squeeze", [axis])

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def sum(self) -> "Value":
        """Along the last axis, which stays."""
        return self.op("ReduceSum", [-1])

    def split(self, sizes: list[int], axis: int = -1) -> list["Value"]:
        return self.graph.node("Split", [self, sizes], len(sizes), axis=axis)


# A list stands for an int64 vector, and a number for a float32 scalar.
Operand = Value | NDArray[Any] | list[int] | float
Body = Callable[..., Sequence[Value]]


class Graph:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._proto = onnx.GraphProto(name="model")

    def input(self, name: str, shape: Shape, kind: int = TensorProto.FLOAT) -> Value:
        self._proto.input.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand, np.int64 if isinstance(operand, list) else np.float32)
        name = self._name("constant")
        self._proto.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def node(
        self, kind: str, inputs: Sequence[Operand], results: int = 1, **attributes: Any
    ) -> list[Value]:
        names = [self.value(operand).name for operand in inputs]
        outputs = [self._name(kind) for _ in range(results)]
        self._proto.node.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return [Value(self, name) for name in outputs]

    def scan(self, body: Body, states: Sequence[Shape], sequences: Sequence[Value]) -> Value:
        """Runs `body` along axis 0, from zero states of the given shapes.

        It takes the states and a step of each sequence, and returns the new states and one output.
        """
        outer, self._proto = self._proto, onnx.GraphProto(name=self._name("body"))
        arguments = [self.input(self._name("state"), shape) for shape in states]
        for _ in sequences:
            arguments.append(Value(self, self._name("step")))
            self._proto.input.append(_untold(arguments[-1]))
        self._proto.output.extend(_untold(result) for result in body(*arguments))
        inner, self._proto = self._proto, outer
        zeros = [np.zeros([int(extent) for extent in shape]) for shape in states]
        return self.node(
            "Scan",
            [*zeros, *sequences],
            len(states) + 1,
            body=inner,
            num_scan_inputs=len(sequences),
        )[-1]

    def finish(self, **outputs: tuple[Value, Shape]) -> onnx.ModelProto:
        names = {value.name: name for name, (value, _) in outputs.items()}
        for node in self._proto.node:
            for values in (node.input, node.output):
                values[:] = [names.get(name, name) for name in values]
        for name, (_, shape) in outputs.items():
            self._proto.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        domains = sorted({node.domain for node in self._proto.node} | {""})
        opsets = [helper.make_opsetid(domain, 1 if domain else 17) for domain in domains]
        return helper.make_model(self._proto, opset_imports=opsets, ir_version=8)

    def _name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"


def _untold(value: Value) -> onnx.ValueInfoProto:
    """A float tensor whose shape is left to inference."""
    return helper.make_tensor_value_info(value.name, TensorProto.FLOAT, None)

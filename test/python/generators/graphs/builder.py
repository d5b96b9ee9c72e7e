"""Collects the nodes of one graph, and what the generator knows of each value."""

import itertools
import math
import random
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper

from .extents import is_open, most_elements, same
from .plans import SIZE_NAMES, plan_for

FLOAT, BOOL, INT32, INT64 = map(np.dtype, ("float32", "bool", "int32", "int64"))
MOST_ELEMENTS = 20_000
MOST_AXES = 5
DEEPEST = 2  # of nested subgraphs
# Operands stay below this, so that rounding errors stay far below the tolerance.
TAME = 6


class Unfit(Exception):
    """The step drawn would not be valid on this operand at every size. Another is drawn."""


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    shape: tuple
    dtype: np.dtype = FLOAT
    scale: float = 2.0  # roughly the largest magnitude
    exact: bool = False  # free of rounding, so a comparison or Floor of it has one right result
    distinct: bool = False  # exact, and without ties

    @property
    def rank(self):
        return len(self.shape)


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    def __init__(self, seed):
        self.seed, self.plan = seed, plan_for(seed)
        self.opset = self.plan.opset
        self.rng = random.Random(seed)
        self.sizes = dict(zip(SIZE_NAMES, np.array(self.plan.points).T, strict=True))
        self.inputs, self.initializers, self.nodes = [], [], []
        self.values = []  # all that are in scope
        self.operands = []  # those on which later steps may build
        self.results = []  # outputs on which they may not
        self.reached = np.ones(len(self.plan.points), bool)  # the points at which the scope runs
        self.depth = 0
        self.in_cell = False  # whether the scope is a body that must not work across an open batch
        self._numbers = itertools.count()

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, options):
        options = list(options)
        self.require(bool(options))
        return self.rng.choice(options)

    def some(self, options, most=MOST_AXES):
        """At least one of the options, in random order."""
        options = list(options)
        self.require(bool(options))
        return self.rng.sample(options, self.rng.randint(1, min(most, len(options))))

    def width(self):
        """Mostly small, but some fill a vector register or leave a remainder."""
        return self.choose((1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8, self.choose((7, 12, 16, 17))))

    def holds(self, condition):
        return bool(np.all(condition | ~self.reached))

    def require(self, condition):
        if not self.holds(condition):
            raise Unfit

    def require_elements(self, value):
        self.require(math.prod(value.shape) > 0)

    def least(self, extent):
        return int(np.min(extent[self.reached])) if is_open(extent) else int(extent)

    def is_time(self, extent):
        return self.plan.stream and same(extent, self.sizes["T"])

    def axes(self, value):
        """The axes along which a step may work: in a stream, any open one might be time."""
        only_static = self.plan.stream or self.in_cell
        return [a for a, e in enumerate(value.shape) if not (only_static and is_open(e))]

    def spell(self, axis, rank):
        return axis - rank if self.chance(0.3) else axis

    def dimension(self, extent):
        """How a type states the extent: a number, a size's name, or None."""
        if not is_open(extent):
            return int(extent)
        return next((name for name, size in self.sizes.items() if same(size, extent)), None)

    def declare(self, value):
        dimensions = [self.dimension(extent) for extent in value.shape]
        return helper.make_tensor_value_info(value.name, onnx_type(value.dtype), dimensions)

    def name(self, suffix=""):
        return f"g{self.seed}_{next(self._numbers)}{suffix}"

    def value(self, shape, dtype=FLOAT, suffix="", **facts):
        """A new value in scope, for a node or a subgraph's signature to define."""
        self.require(len(shape) <= MOST_AXES and most_elements(shape) <= MOST_ELEMENTS)
        for extent in shape:
            self.require(extent >= 0 if is_open(extent) else extent > 0)
        shape = tuple(extent if is_open(extent) else int(extent) for extent in shape)
        self.values.append(Value(self.name(suffix), shape, np.dtype(dtype), **facts))
        return self.values[-1]

    def input(self, shape, dtype=FLOAT, suffix=""):
        """See `feeds` for the data, and for the suffixes that bound integers."""
        self.require(all(self.dimension(extent) is not None for extent in shape))
        floats = dtype == FLOAT
        value = self.value(
            shape, dtype, suffix, scale=2 if floats else 9, exact=True, distinct=floats
        )
        self.inputs.append(value)
        return value

    def constant(self, data, dtype=INT64):
        array = np.asarray(data, dtype)
        tensor = numpy_helper.from_array(array, self.name())
        if self.chance(0.15):
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
        else:
            self.initializers.append(tensor)
        scale = float(np.abs(array.astype(float)).max(initial=0))
        return Value(tensor.name, array.shape, array.dtype, scale, exact=True)

    def weights(self, shape, fan_in=1, low=-1.0):
        self.require(math.prod(shape) <= MOST_ELEMENTS)
        noise = np.random.default_rng(self.rng.getrandbits(32)).uniform(low, 1, shape)
        return self.constant(np.round(noise / math.sqrt(fan_in), 2), FLOAT)

    def node(self, op, inputs, outputs, **attributes):
        """None skips an input, an output or an attribute."""

        def names(values):
            listed = [value.name if value else "" for value in values]
            while listed and not listed[-1]:
                listed.pop()
            return listed

        self.nodes.append(helper.make_node(op, names(inputs), names(outputs), **attributes))

    def emit(self, op, inputs, shape=None, dtype=None, scale=None, exact=False, **attributes):
        """A node with one result, by default of its first input's shape, type and scale."""
        first = inputs[0]
        result = self.value(
            first.shape if shape is None else shape,
            first.dtype if dtype is None else dtype,
            scale=first.scale if scale is None else scale,
            exact=exact,
        )
        self.node(op, inputs, [result], **attributes)
        return result

    def move(self, op, inputs, shape, **attributes):
        """A node that only moves the elements of its first input."""
        first = inputs[0]
        result = self.emit(op, inputs, shape, exact=first.exact, **attributes)
        copies = op in ("Expand", "Gather", "GatherElements", "Pad", "Tile")
        self.values[-1] = replace(result, distinct=first.distinct and not copies)
        return self.values[-1]

    def cast(self, value, dtype):
        exact = value.exact or value.dtype != FLOAT
        return self.emit("Cast", [value], dtype=dtype, exact=exact, to=onnx_type(dtype))

    def tame(self, value):
        """The value as floats of modest size."""
        if value.dtype != FLOAT:
            value = self.cast(value, FLOAT)
        if value.scale <= TAME:
            return value
        factor = 2.0 ** -math.ceil(math.log2(value.scale / 2))
        operands = [value, self.constant(factor, FLOAT)]
        return self.emit("Mul", operands, scale=value.scale * factor, exact=value.exact)

    def axes_input(self, axes, since):
        """The inputs and attributes that give `axes`, which became an input in opset `since`."""
        if axes is None:
            return [], {}
        return ([self.constant(axes)], {}) if self.opset >= since else ([], {"axes": axes})

    def unsqueeze(self, value, axis):
        inputs, attributes = self.axes_input([self.spell(axis, value.rank + 1)], 13)
        shape = (*value.shape[:axis], 1, *value.shape[axis:])
        return self.move("Unsqueeze", [value, *inputs], shape, **attributes)

    def squeeze(self, value, axis):
        self.require(value.shape[axis] == 1)
        inputs, attributes = self.axes_input([self.spell(axis, value.rank)], 13)
        shape = value.shape[:axis] + value.shape[axis + 1 :]
        return self.move("Squeeze", [value, *inputs], shape, **attributes)

    def transpose(self, value, order):
        return self.move("Transpose", [value], [value.shape[axis] for axis in order], perm=order)

    def attempt(self, step, *arguments):
        """The step's result, or None if it is unfit. Nothing uses the nodes that it then leaves."""
        lists = (self.values, self.operands, self.results)
        lengths = [len(values) for values in lists]
        try:
            return step(self, *arguments)
        except Unfit:
            for values, length in zip(lists, lengths, strict=True):
                del values[length:]
            return None

    @contextmanager
    def scope(self, taken=True):
        """A subgraph's nodes. They need only be valid at the points where it is taken."""
        outer = (self.nodes, self.values, self.operands, self.results, self.reached)
        in_cell = self.in_cell
        self.nodes, self.results = [], []
        self.values, self.operands = list(self.values), list(self.operands)
        if np.any(self.reached & taken):
            self.reached = self.reached & taken
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            self.in_cell = in_cell
            self.nodes, self.values, self.operands, self.results, self.reached = outer

    def subgraph(self, inputs, outputs):
        """The current scope as a graph. ONNX wants a node of its own behind each output."""
        own = {name for node in self.nodes for name in node.output}
        results = []
        for value in outputs:
            results.append(value if value.name in own else self.emit("Identity", [value]))
            own.discard(value.name)
        inputs, results = ([self.declare(v) for v in values] for values in (inputs, results))
        return helper.make_graph(self.nodes, self.name(), inputs, results)

"""Grows the graph of a seed."""

from dataclasses import dataclass

import onnx
from onnx import helper

from . import (
    branches,
    causal,
    elementwise,
    indexing,
    integers,
    layout,
    loops,
    models,
    recurrent,
    reductions,
    shaped_loops,
    windows,
)
from .builder import FLOAT, INT64, Builder, Unfit

# Steps with their weights. These keep to `Builder.axes`, so they also serve streams.
PER_STEP = {
    layout.merge: 4,
    layout.divide: 5,
    layout.regroup: 2,
    layout.squeeze: 4,
    layout.unsqueeze: 3,
    layout.transpose: 5,
    layout.identity: 0.5,
    layout.concat: 7,
    layout.split: 3,
    layout.slice_: 7,
    layout.end_of_axis: 1,
    layout.tile: 2,
    layout.pad: 6,
    indexing.gather: 4,
    indexing.top_k: 1.5,
    indexing.arg_extreme: 2,
    elementwise.unary: 7,
    elementwise.stepped: 1.5,
    elementwise.binary: 8,
    elementwise.logic: 1,
    elementwise.where: 2,
    reductions.dense: 7,
    reductions.reduce: 4,
    reductions.softmax: 2,
    reductions.layer_norm: 2,
}
WHOLE = PER_STEP | {
    layout.frames: 1.5,
    layout.flatten: 1.5,
    layout.expand: 3,
    windows.conv: 6,
    windows.conv_transpose: 2,
    windows.pool: 3,
    indexing.embed: 0.5,
    indexing.gather_elements: 2,
    indexing.scatter_elements: 3,
    indexing.scatter_nd: 2,
    reductions.product: 3,
    reductions.einsum: 1,
    reductions.channel_norm: 2,
    integers.size_as_data: 4,
    integers.constant_of_shape: 1,
    integers.size_range: 2,
    integers.fractional_range: 0.7,
    integers.positions: 1.5,
    integers.integer_arithmetic: 1.5,
    integers.many_digits: 2.5,
    integers.saturating_cast: 0.7,
    recurrent.recurrent: 5,
    lambda g, x: branches.branch(g, x, grow): 4,
    branches.guard_by_size: 2.5,
    branches.guard_index: 0.5,
    branches.guard_divisor: 0.3,
    branches.guard_lengths: 0.5,
    loops.loop_on_rows: 6,
    loops.unrolled_loop: 1.5,
    loops.scan: 2,
    shaped_loops.scan: 6,
    shaped_loops.loop: 6,
    shaped_loops.block: 3,
    shaped_loops.linear_attention: 1.5,
    shaped_loops.causal_conv: 1.5,
}
STREAMED = PER_STEP | {
    causal.conv: 14,
    causal.recurrence: 14,
    causal.delay: 4,
    shaped_loops.scan: 8,
    shaped_loops.block: 4,
    shaped_loops.linear_attention: 3,
    shaped_loops.causal_conv: 3,
}
# They assume a layout in memory, so they show whether an operand that is also padded has kept it.
READERS = (
    reductions.dense,
    reductions.dense,
    reductions.product,
    windows.conv,
    recurrent.recurrent,
)
# C stands for a random static extent.
INPUT_SHAPES = (
    *("NTC", "NTC", "NCT", "NCT", "TNC", "TNC", "NT", "NT1", "N1T", "1TC", "NTCC", "NCTC"),
    *("NTM", "NCTM", "N1TM", "NTMC", "T", "TC", "TM", "NC", "CC", "C", "CCC"),
)
STREAM_SHAPES = ("NTC", "NCT", "TNC", "N1T", "NT", "1TC", "N2TC", "NCTC", "NTCC", "NMTC")
ATTEMPTS = 30


@dataclass(frozen=True)
class Graph:
    seed: int
    model: onnx.ModelProto
    values: dict  # the types of the outer graph's values, by name


def _weighted(g, steps):
    return g.rng.choices(list(steps), steps.values())[0]


def grow(g, x, steps=None):
    """Applies some step that fits, and offers its result to later steps."""
    for _ in range(ATTEMPTS):
        y = g.attempt(_weighted(g, steps or (STREAMED if g.plan.stream else WHOLE)), x)
        if y:
            g.operands.append(y)
            return y
    raise Unfit


def _add_input(g):
    letters = g.choose(STREAM_SHAPES if g.plan.stream else INPUT_SHAPES)
    shape = [g.width() if c == "C" else int(c) if c.isdigit() else g.sizes[c] for c in letters]
    g.operands.append(g.input(shape, INT64 if g.chance(0.05) else FLOAT))
    return g.operands[-1]


def _grow_all(g):
    x = g.attempt(_add_input)
    g.require(x is not None)
    if g.chance(0.3):
        g.attempt(_add_input)
    if g.chance(0.4):
        x = grow(g, x, {elementwise.unary: 1})
    count = g.rng.randint(2, 5)
    # A stream needs a step that shows the compiler which size is time.
    anchor = g.rng.randrange(count) if g.plan.stream else None
    for number in range(count):
        y = grow(g, x, {causal.conv: 1, causal.recurrence: 1} if number == anchor else None)
        if not g.plan.stream and g.chance(0.2) and (read := g.attempt(g.choose(READERS), x)):
            g.operands.append(read)
        x = g.rng.choices((y, x, g.choose(g.operands)), (6, 1.5, 2.5))[0]


def _outputs(g):
    """Whatever nothing else uses, and some values that are used."""
    inputs = {value.name for value in g.inputs}
    outputs, needed = [], set()
    for value in dict.fromkeys(reversed(g.operands + g.results)):
        if value.name not in inputs and (value.name not in needed or g.chance(0.2)):
            outputs.append(value)
            needed |= models.needed_names(g.nodes, [value.name])
    return outputs


def random_graph(seed):
    g = Builder(seed)
    while not (outputs := _outputs(g)):
        g.attempt(_grow_all)
    graph = helper.make_graph(
        g.nodes,
        f"seed_{seed}",
        [g.declare(value) for value in g.inputs],
        [g.declare(value) for value in outputs],
        g.initializers,
    )
    model = models.prune(models.wrap(graph, g.opset))
    return Graph(seed, model, {value.name: g.declare(value) for value in g.values})

"""The inputs of a call. They follow from the names, so a graph gets the same alone as in a batch.

An integer input whose name ends in `_index_E` holds indices into an extent E, and one that ends in
`_length0_E` or `_length1_E` holds lengths from 0 or 1 to E. E is a number or a size's name.
"""

import itertools
import math
import re
import zlib

import numpy as np
from onnx import helper

from .models import dimensions
from .plans import SIZE_NAMES


def _data(name, dtype, shape, sizes):
    rng = np.random.default_rng([zlib.crc32(name.encode()), *sizes.values()])
    if dtype.kind == "f":
        # Well apart, so that no two tie.
        count = math.prod(shape)
        spread = (rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / max(count, 1)
        return (4 * spread - 2).reshape(shape).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (-9, 9)
    if bounded := re.search(r"_(index|length([01]))_(\w+)$", name):
        kind, least, extent = bounded.groups()
        extent = sizes[extent] if extent in sizes else int(extent)
        low, high = (-extent, extent - 1) if kind == "index" else (int(least), extent)
    # An input of a branch that is not taken may have no valid data.
    return np.array(rng.integers(low, max(low, high), shape, endpoint=True), dtype)


def inputs_at(model, point):
    sizes, inputs = dict(zip(SIZE_NAMES, point, strict=True)), {}
    for value in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [sizes.get(dimension, dimension) for dimension in dimensions(value)]
        inputs[value.name] = _data(value.name, dtype, shape, sizes)
    return inputs


def time_axes(values):
    return {v.name: dimensions(v).index("T") for v in values if "T" in dimensions(v)}


def in_chunks(model, inputs, lengths):
    axes = time_axes(model.graph.input)
    return [
        inputs | {name: inputs[name].take(range(*span), axis) for name, axis in axes.items()}
        for span in itertools.pairwise(itertools.accumulate(lengths, initial=0))
    ]

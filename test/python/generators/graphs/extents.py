"""Extents of axes. A static one is an integer; an open one is an array, with its value at each of
the plan's points. NumPy's arithmetic serves both, so the generator needs no algebra of its own.
"""

import math

import numpy as np


def is_open(extent):
    return np.ndim(extent) > 0


def is_one(extent):
    return not is_open(extent) and extent == 1


def same(a, b):
    return is_open(a) == is_open(b) and bool(np.all(a == b))


def same_shape(a, b):
    return len(a) == len(b) and all(map(same, a, b))


def most_elements(shape):
    return int(np.max(math.prod(shape)))


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def broadcast(a, b):
    """The common shape, or None. An open extent never broadcasts as 1."""
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if all(is_one(p) or is_one(q) or same(p, q) for p, q in pairs):
        return tuple(q if is_one(p) else p for p, q in pairs)
    return None


def ceil_div(a, b):
    return -(-a // b)


def sliced(extent, start, end, step):
    """What Slice leaves of an axis, by the specification's rules for clamping."""
    start, end = (bound + (bound < 0) * extent for bound in (start, end))
    if step > 0:
        start, end = np.clip(start, 0, extent), np.clip(end, 0, extent)
    else:
        start, end = np.clip(start, 0, extent - 1), np.clip(end, -1, extent - 1)
    return np.maximum(ceil_div(end - start, step), 0)

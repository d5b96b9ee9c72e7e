"""Memory for large outputs."""

import math
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64


def empty_aligned(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """No vector store then straddles two cache lines, and no two threads write to one."""
    room = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.__array_interface__["data"][0] % CACHE_LINE)


def empty_untouched(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Only the pages that get written take memory, which is not so in a heap that is reused."""
    room = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, flags=mmap.MAP_PRIVATE)
    return np.ndarray(shape, dtype, room)

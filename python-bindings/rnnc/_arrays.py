"""The slow path for inputs that a library cannot read in place."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error


def convert(name: str, value: ArrayLike, dtype: str) -> NDArray[Any]:
    """Copy `value` to a dense array of `dtype`. Floats may round; integers must fit."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"input '{name}': not an array: {error}") from error
    wanted = np.dtype(dtype)
    kinds = "iu" if wanted.kind in "iu" else wanted.kind
    if array.dtype.kind not in kinds:
        raise Error(f"input '{name}': has type {array.dtype}, the model expects {wanted}")
    converted = np.array(array, dtype=wanted, order="C")
    if wanted.kind != "f" and not np.array_equal(converted, array):
        raise Error(f"input '{name}': has {array.dtype} values that do not fit in {wanted}")
    return converted

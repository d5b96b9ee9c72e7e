"""The slow path for inputs that are not dense NumPy arrays of the right type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error


def convert(what: str, value: Any, dtype: str) -> NDArray[Any]:
    """Give `value` as a dense array of `dtype`. Floats may round; integers must fit."""
    try:
        is_foreign = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if is_foreign else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Error(f"{what}: not an array: {error}") from error
    wanted = np.dtype(dtype)
    kinds = "iu" if wanted.kind in "iu" else wanted.kind
    if array.dtype.kind not in kinds:
        raise Error(f"{what}: has type {array.dtype}, the model expects {wanted}")
    converted = np.require(array, wanted, ["C", "ALIGNED"])
    if wanted.kind != "f" and not np.array_equal(converted, array):
        raise Error(f"{what}: has {array.dtype} values that do not fit in {wanted}")
    return converted

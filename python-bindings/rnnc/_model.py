"""A loaded library."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ._arrays import convert
from ._native import Library, State


class Model:
    """A compiled model with its workspace and state. Calls from several threads take turns."""

    def __init__(self, path: str | os.PathLike[str], threads: int | None = None) -> None:
        self.path = Path(path).absolute()
        self._library = Library(str(self.path), threads or 0)
        self.inputs = self._library.input_names()
        self.outputs = self._library.output_names()
        self.weights = self._library.weight_shapes()

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        sizes: Mapping[str, int] | None = None,
        states: Iterable[State] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Return the outputs by name. Constants and carried state are not passed.

        `sizes` has those that no input shows, such as the most steps to generate. With
        `states`, row i continues `states[i]` in place, and the model's own state stays as it is.
        """
        streams = None if states is None else tuple(states)
        return self._library.run(dict(inputs), dict(sizes or ()), streams)

    def new_state(self, saved: bytes | bytearray | memoryview | State | None = None) -> State:
        """One stream's state: at its start, or as `bytes(state)` saved it."""
        return self._library.new_state(saved)

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """For a library from `runtime_weights=True`: copy and pack all that `weights` names.

        The state stays. If this fails, so do the old weights.
        """
        self._library.set_weights(
            {name: convert(f"weight '{name}'", one, "float32") for name, one in weights.items()}
        )

    def backward(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """For a library from `train=True`: return `grad/NAME` for each input that has one.

        It takes a call's inputs, its `saved/...` outputs, and `grad/NAME` for each other output.
        A lookup adds `values/K/NAME` to the rows `rows/K/NAME` of its table's gradient.
        """
        return self._library.backward(dict(inputs))

    def reset(self) -> None:
        """Forget the carried state."""
        self._library.reset()


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Load a compiled library. `threads` lowers the count that it was compiled for."""
    return Model(path, threads)

"""Modules for a user's own cell, written in PyTorch or in the .rnn language."""

import os
import tempfile
from operator import attrgetter
from pathlib import Path
from typing import Any

from safetensors.torch import load
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._compile import run_compiler
from .._native import Error
from ._autograd import check_tensor, run
from ._tracing import Trace, tensors_of


class Recurrent(nn.Module):
    """Runs `cell(x, state) -> (y, state)` over a sequence: `(xs, state) -> (ys, state)`.

    `xs` is [T, N, I]. A state is a tensor of [N, H], or a tuple or other nest of them.
    """

    schedule = "auto"

    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell
        self._traces: dict[Any, Trace] = {}
        self._layout: tuple[tuple[int, ...], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_traces": {}, "_layout": None}  # type: ignore[no-untyped-call]

    def trace(self) -> Trace:
        """For the widths of the latest call, and the cell's settings as they are now."""
        if self._layout is None:
            raise Error("call the module once, so that it learns its input's and states' widths")
        settings = [
            (name, value)
            for module in self.cell.modules()
            for name, value in vars(module).items()
            if isinstance(value, int | float | str)
        ]
        shapes = [(name, tensor.shape) for name, tensor in tensors_of(self.cell).items()]
        key = (self._layout, *self.cell.modules(), *settings, *shapes)
        if key not in self._traces:
            self._traces[key] = Trace(self.cell, *self._layout)
        return self._traces[key]

    def forward(self, xs: Tensor, state: Any, lengths: Tensor | None = None) -> tuple[Tensor, Any]:
        starts, structure = pytree.tree_flatten(state)
        if xs.dim() != 3 or not all(isinstance(s, Tensor) and s.dim() == 2 for s in starts):
            raise Error("xs must be [T, N, I], and each part of the state a tensor of [N, H]")
        inputs = {"x": xs, **{f"start{i}": start for i, start in enumerate(starts)}}
        for name, tensor in (inputs | tensors_of(self.cell)).items():
            check_tensor(name, tensor)
        self._layout = (tuple(tensor.shape[-1] for tensor in inputs.values()), structure)
        trace = self.trace()
        inputs |= trace.parameters(self.cell) | ({} if lengths is None else {"lengths": lengths})
        outputs = run(trace.source(lengths is not None), inputs, self.schedule)
        ends = [outputs[f"end{i}"] for i in range(len(starts))]
        return outputs["y"], pytree.tree_unflatten(ends, structure)


class Source(nn.Module):
    """Takes a .rnn model's inputs as keywords, and gives its outputs by name."""

    schedule = "auto"

    def __init__(self, source: bytes, parameters: dict[str, Tensor], sparse: bool) -> None:
        super().__init__()
        self._source, self._names, self._sparse = source, sorted(parameters), sparse
        for name in self._names:
            # Nested, so that the state_dict's keys are the names in a weights file.
            owner: nn.Module = self
            *path, leaf = name.split(".")
            try:
                for part in path:
                    if not isinstance(getattr(owner, part, None), nn.Module):
                        owner.add_module(part, nn.Module())
                    owner = owner.get_submodule(part)
                owner.register_parameter(leaf, nn.Parameter(parameters[name].clone()))
            except KeyError as error:
                raise Error(f"'{name}' takes a name that every module has; rename it") from error

    def _weights(self) -> dict[str, Tensor]:
        return {name: attrgetter(name)(self) for name in self._names}

    def forward(self, **inputs: Tensor) -> dict[str, Tensor]:
        return run(self._source, inputs | self._weights(), self.schedule, self._sparse)


def from_source(
    path: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    seed: int = 0,
    sparse: bool = False,
) -> Source:
    """A trainable module for a .rnn file. Its parameters start from `weights`, or else `seed`.

    With `sparse`, a table that is only looked up gets sparse gradients, as in nn.Embedding.
    """
    start = f"--seed={seed}" if weights is None else f"--weights={weights}"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.safetensors")
        run_compiler(path, file, ["--emit=weights", start])
        return Source(Path(path).read_bytes(), load(file.read_bytes()), sparse)

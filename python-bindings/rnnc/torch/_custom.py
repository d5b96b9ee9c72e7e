"""Modules for a user's own cell, written in PyTorch or in the .rnn language."""

import os
import tempfile
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from .._compile import run_compiler
from .._native import Error
from ._autograd import Equations, check_tensor, run
from ._modes import active_tracer, outside_dynamo, tracks_modules
from ._tracing import PROBES, Signature, Trace, Traces
from ._values import Shape

_MOST_VARIANTS = 8


def _with_rows_of(shape: Shape, tensor: Tensor, leading: int) -> Tensor:
    """Gives the shape to what follows the leading axes."""
    is_alike = tensor.shape[leading:] == shape
    return tensor if is_alike else tensor.reshape(*tensor.shape[:leading], *shape)


class Recurrent(nn.Module):
    """Runs `cell(x, state) -> (y, state)` over a sequence: `(xs, state) -> (ys, state)`.

    `xs` is [T, N, ...]. A state is a tensor of [N, ...], or a tuple or other nest of them.
    """

    schedule = "auto"

    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell
        # For each recent variant of the cell, such as in training and in evaluation.
        self._traces: list[Traces] = []
        self._layout: tuple[tuple[Shape, ...], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_traces": [], "_layout": None}  # type: ignore[no-untyped-call]

    def _current(self) -> tuple[Traces, list[Tensor]]:
        """The traces of the cell as it is now, and the tensors that it holds."""
        for traces in self._traces:
            if (held := traces.watch.tensors(self.cell)) is not None:
                if traces is not self._traces[0]:
                    self._traces = [traces, *(one for one in self._traces if one is not traces)]
                return traces, held
        for name, parameter in self.cell.named_parameters():
            check_tensor(name, parameter)
        traces = Traces(self.cell)
        if (held := traces.watch.tensors(self.cell)) is None:
            raise Error("the cell holds a value that is another each time it is read")
        self._traces = [traces, *self._traces][:_MOST_VARIANTS]
        return traces, held

    def trace(self) -> Trace:
        """For inference on any batch: the shapes of the latest call, and the cell as it is now."""
        if self._layout is None:
            raise Error("call the module once, so that it learns its input's and states' shapes")
        traces, held = self._current()
        trace = traces.find(self.cell, held, Signature(*self._layout, PROBES[0]))
        if trace.has_rows_of_its_own:
            raise Error("the cell has a tensor with a part for each row; pass it in the state")
        return trace

    def forward(self, xs: Tensor, state: Any, lengths: Tensor | None = None) -> tuple[Tensor, Any]:
        return outside_dynamo(self._run, xs, state, lengths)

    def _run(self, xs: Tensor, state: Any, lengths: Tensor | None) -> tuple[Tensor, Any]:
        starts, structure = pytree.tree_flatten(state)
        is_symbolic = any(isinstance(one, fx.Proxy) for one in (xs, *starts, lengths))
        if tracer := "torch.fx.symbolic_trace" if is_symbolic else active_tracer():
            raise Error(
                f"{tracer} cannot see into the compiled code of Recurrent; call the module outside"
                " it, or make a library with rnnc.torch.export"
            )
        if tracks_modules():
            raise Error(
                "FlopCounterMode and ModuleTracker cannot see into the compiled code of Recurrent;"
                " run a Python loop over its cell under them"
            )
        if not all(isinstance(one, Tensor) and one.dim() for one in (xs, *starts)) or xs.dim() < 2:
            raise Error("xs must be [T, N, ...], and each part of the state a tensor of [N, ...]")
        inputs = {"x": xs, **{f"start{i}": start for i, start in enumerate(starts)}}
        for name, tensor in inputs.items():
            check_tensor(name, tensor)
        shapes = (tuple(xs.shape[2:]), *(tuple(start.shape[1:]) for start in starts))
        if empty := [list(shape) for shape in shapes if 0 in shape]:
            raise Error(f"a row of xs or of the state has the shape {empty[0]}, which is empty")
        self._layout = (shapes, structure)
        traces, held = self._current()
        is_recorded = torch.is_grad_enabled()
        trains = is_recorded and any(t.requires_grad for t in (xs, *starts, *held))
        batch = xs.shape[1] or PROBES[0]
        signature = Signature(
            *self._layout, batch, is_recorded, trains and xs.requires_grad, trains
        )
        trace = traces.find(self.cell, held, signature)
        inputs["x"] = _with_rows_of(trace.shapes[0], xs if trace.reaches_input else xs.detach(), 2)
        for i, start in enumerate(starts):
            inputs[f"start{i}"] = _with_rows_of(trace.shapes[i + 1], start, 1)
        inputs |= trace.operands(held) | ({} if lengths is None else {"lengths": lengths})
        outputs = run(Equations(trace.source(lengths is not None)), inputs, self.schedule)
        ends = [_with_rows_of(shape, outputs[f"end{i}"], 1) for i, shape in enumerate(shapes[1:])]
        return _with_rows_of(trace.y_shape, outputs["y"], 2), pytree.tree_unflatten(ends, structure)


class Source(nn.Module):
    """Takes a model's inputs as keywords, and gives its outputs by name."""

    schedule = "auto"
    # A module that was pickled without one of its own is from a .rnn file.
    _suffix = ".rnn"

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
        equations = Equations(self._source, self._suffix)
        return run(equations, inputs | self._weights(), self.schedule, self._sparse)


def from_source(
    path: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    seed: int = 0,
    sparse: bool = False,
) -> Source:
    """A trainable module for a .rnn or .onnx file.

    Its parameters start from `weights`, or else from `seed` or the ONNX file's initializers.
    With `sparse`, a .rnn table that is only looked up gets sparse gradients, as in nn.Embedding.
    """
    suffix = Path(path).suffix.lower()
    start = [f"--seed={seed}"] if suffix == ".rnn" else []
    start = start if weights is None else [f"--weights={weights}"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.safetensors")
        run_compiler(path, file, ["--emit=weights", *start], users_flags=False)
        module = Source(Path(path).read_bytes(), load(file.read_bytes()), sparse)
    module._suffix = suffix
    return module

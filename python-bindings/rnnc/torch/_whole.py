"""Exports any module: traces it into an ONNX graph, and checks the library against it."""

import inspect
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._compile import compile
from .._model import Model
from .._native import Error
from ._embedding import as_equations
from ._packing import exact_padding
from ._trial import OpenAxes, try_out

Shapes = Mapping[str, Sequence[int | str | None]]


def _named_tensors(name: str, nest: Any) -> dict[str, Tensor]:
    tensors = [leaf for leaf in pytree.tree_leaves(nest) if isinstance(leaf, Tensor)]
    if isinstance(nest, Tensor):
        return {name: nest}
    return {f"{name}{index}": tensor for index, tensor in enumerate(tensors)}


def _name_parts(parts: Mapping[str, Any]) -> dict[str, Tensor]:
    named = [item for name, part in parts.items() for item in _named_tensors(name, part).items()]
    if len(dict(named)) < len(named):
        raise Error(f"two tensors would have one name, among {[name for name, _ in named]}")
    return dict(named)


class _Flat(nn.Module):
    """Takes the example's tensors in a row. Its other arguments stay as they are."""

    def __init__(self, module: nn.Module, example: Any) -> None:
        super().__init__()
        self.module = module
        args, kwargs = (
            ((), example)
            if isinstance(example, Mapping)
            else (example if isinstance(example, tuple | list) else (example,), {})
        )
        try:
            self._bound = inspect.signature(module.forward).bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"the example does not fit the module's forward: {error}") from error
        parts: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            is_keywords = (
                self._bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            )
            parts |= value if is_keywords else {name: value}
        self.example = _name_parts(parts)

    def results(self, *tensors: Tensor) -> dict[str, Tensor]:
        given = iter(tensors)
        arguments = pytree.tree_map_only(Tensor, lambda _: next(given), self._bound.arguments)
        call = inspect.BoundArguments(self._bound.signature, arguments)
        returned = self.module(*call.args, **call.kwargs)
        parts = returned._asdict() if hasattr(returned, "_asdict") else returned
        default = "output" if self.example.keys() & _named_tensors("y", parts) else "y"
        return _name_parts(parts if isinstance(parts, Mapping) else {default: parts})

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.results(*tensors).values())


def _open_axes(example: Mapping[str, Tensor], shapes: Shapes) -> OpenAxes:
    axes: OpenAxes = {}
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in example:
            raise Error(f"shapes names '{name}', but the inputs are: {', '.join(example)}")
        actual = list(example[name].shape)
        if len(shape) != len(actual):
            raise Error(f"shapes gives '{name}' {len(shape)} axes, and its example is {actual}")
        for axis, (given, extent) in enumerate(zip(shape, actual, strict=True)):
            if given is None or isinstance(given, str):
                size = f"{name}_{axis}" if given in (None, "?") else str(given)
                axes.setdefault(name, {})[axis] = size
                given = sizes.setdefault(size, extent)
            if given != extent or extent == 0:
                raise Error(
                    f"the example of '{name}' is {actual}, which does not fit {list(shape)}"
                )
    return axes


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    # Attention's fused form cannot be exported.
    is_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(is_fused)
        for layer, mode in modes.items():
            layer.training = mode


def _write_graph(flat: _Flat, axes: OpenAxes, path: Path) -> None:
    results: dict[str, Tensor] = {}
    tensors = tuple(tensor.detach().clone() for tensor in flat.example.values())
    with as_equations(flat, lambda: results.update(flat.results(*map(torch.clone, tensors)))):
        if shared := results.keys() & flat.example.keys():
            raise Error(f"'{shared.pop()}' names an input and an output; rename one")
        with exact_padding(), warnings.catch_warnings():
            # These are about PyTorch's exporter, or about sizes, which the trial checks.
            for category in (DeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", category)
            warnings.filterwarnings("ignore", module=r"torch\.")
            try:
                torch.onnx.export(
                    flat,
                    tensors,
                    path,
                    dynamo=False,
                    opset_version=20,
                    input_names=list(flat.example),
                    output_names=list(results),
                    dynamic_axes=axes,
                )
            except (RuntimeError, IndexError) as error:
                raise Error(f"the module cannot be traced: {str(error).splitlines()[0]}") from error


def export_whole(
    module: nn.Module,
    output: str | os.PathLike[str] | None,
    example: Any,
    shapes: Shapes,
    options: Mapping[str, Any],
) -> Model:
    flat = _Flat(module, example)
    axes = _open_axes(flat.example, shapes)
    with _evaluating(flat), tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.onnx")
        _write_graph(flat, axes, graph)
        # The user's options may round, carry state or be for another CPU, so the trial has none.
        try:
            with warnings.catch_warnings(action="ignore"):
                trial = compile(graph, threads=1, constants=options.get("constants"))
        except Error as error:
            cause = str(error).split("\nrnnc: note")[0].removeprefix(f"{graph}: error: ")
            raise Error(f"in the traced module, {cause.replace('--shape', 'shapes')}") from None
        try_out(trial, flat.results, flat.example, axes)
        return compile(graph, output, **options)

"""Checks a traced module's library on other inputs than the one that was traced."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from .._model import Model
from .._native import Error

Tensors = Mapping[str, Tensor]
# For each input, the name of each open axis.
OpenAxes = dict[str, dict[int, str]]
# Well above rounding, and well below what a wrong graph gives. A share of the largest element.
_TOLERANCE = 1e-3
_ADVICE = (
    "A trace keeps Python's numbers, loops and branches as they were for the example. Take sizes"
    " from x.shape, without int(), len() or tolist(), and write a loop over steps with Recurrent."
    " If a library's layer fixes a size, as nn.MultiheadAttention does, give that axis a number"
)


def _enlarged(example: Tensors, axes: OpenAxes, extra: int) -> Tensors:
    """Repeats neighbours, so that indices, lengths and their order stay valid."""
    larger = dict(example)
    for name, tensor in example.items():
        for axis in axes.get(name, ()):
            old = tensor.shape[axis]
            new = 2 * old + extra
            larger[name] = larger[name].index_select(axis, torch.arange(new) * old // new)
    return larger


def _varied(inputs: Tensors) -> Tensors:
    """Floats keep their signs and their zeros. Integers shrink, and the later ones more."""
    generator = torch.Generator().manual_seed(0)

    def vary(tensor: Tensor) -> Tensor:
        if tensor.is_floating_point():
            return tensor * torch.empty_like(tensor).uniform_(0.25, 1, generator=generator)
        if tensor.dtype == torch.bool or tensor.dim() == 0:
            return tensor
        is_late = 2 * torch.arange(tensor.numel()).view(tensor.shape) >= tensor.numel()
        return torch.where(tensor > 1, (tensor - 1 - is_late.to(tensor.dtype)).clamp(min=1), tensor)

    return {name: vary(tensor) for name, tensor in inputs.items()}


def _compare(model: Model, inputs: Tensors, expected: Tensors) -> None:
    shapes = ", ".join(f"{name} of {list(tensor.shape)}" for name, tensor in inputs.items())
    try:
        actual = model.run({name: inputs[name].detach().numpy() for name in model.inputs})
    except Error as error:
        raise Error(f"the traced module does not take {shapes}: {error}. {_ADVICE}") from error
    for name, tensor in expected.items():
        wanted = tensor.double().numpy()
        bound = _TOLERANCE * np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-2)
        if actual[name].shape != wanted.shape or not np.allclose(
            actual[name], wanted, rtol=0, atol=bound, equal_nan=True
        ):
            raise Error(f"the traced module gives another '{name}' for {shapes}. {_ADVICE}")


def try_out(model: Model, module: Callable[..., Tensors], example: Tensors, axes: OpenAxes) -> None:
    def accepts(inputs: Tensors) -> bool:
        try:
            expected = module(*map(torch.clone, inputs.values()))
        except (RuntimeError, ValueError, IndexError, AssertionError):
            return False
        _compare(model, inputs, expected)
        return True

    _compare(model, example, module(*map(torch.clone, example.values())))
    accepts(_varied(example))
    # A module with strides may take only multiples of the example's sizes.
    larger = [_enlarged(example, axes, extra) for extra in (1, 0) if axes]
    if larger and not any(map(accepts, [*map(_varied, larger), *larger])):
        warnings.warn("the open sizes were not tried: the module takes no larger", stacklevel=4)

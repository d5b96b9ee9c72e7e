"""From a trained module straight to an inference library."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from .._compile import compile
from .._model import Model
from .._native import Error
from ._custom import Recurrent, Source
from ._equations import Stack, source_of
from ._whole import Shapes, export_whole


def _current_weights(layer: nn.RNNBase) -> dict[str, Tensor]:
    # These hooks derive a weight before each call, so an optimiser's last step has not reached it.
    for hook in layer._forward_pre_hooks.values():
        if isinstance(hook, BasePruningMethod | SpectralNorm | WeightNorm):
            hook(layer, ())
    names = [name for name, _ in Stack.of(layer).shapes]
    return {name: getattr(layer, name).to("cpu", torch.float32) for name in names}


def export(
    module: nn.Module,
    output: str | os.PathLike[str] | None = None,
    *,
    example: Any = None,
    shapes: Shapes | None = None,
    lengths: bool = False,
    initial_state: bool = False,
    **options: Any,
) -> Model:
    """Compile `module` with its weights built in. Further keywords go to `rnnc.compile`.

    `example` has arguments for `forward`, and `shapes` names the axes of them that stay open.
    A recurrent layer alone needs neither. Then `lengths` adds that input to a stock layer or a
    `Recurrent`, and `initial_state` adds the states to a stock layer.
    """
    if example is not None and (lengths or initial_state):
        raise Error("with an example, pass lengths and initial states among its arguments")
    if example is not None:
        return export_whole(module, output, example, shapes or {}, options)
    if isinstance(module, nn.RNNBase):
        source = source_of(Stack.of(module), initial_state, lengths, has_dropout=False)
        tensors = _current_weights(module)
    elif isinstance(module, Recurrent):
        source, tensors = module.trace().source(lengths), module.trace().parameters(module.cell)
    elif isinstance(module, Source) and not (lengths or initial_state):
        source, tensors = module._source, module._weights()
    elif isinstance(module, Source):
        raise Error("a .rnn file declares its own lengths and initial states")
    else:
        raise Error(
            f"{type(module).__name__} is no single recurrent layer, so it needs an example, as in"
            ' export(module, output, example=(x,), shapes={"x": ("N", "T", 8)})'
        )
    with tempfile.TemporaryDirectory() as folder:
        model, weights = (
            Path(folder, "model" + getattr(module, "_suffix", ".rnn")),
            Path(folder, "weights.safetensors"),
        )
        model.write_bytes(source)
        dense = torch.contiguous_format
        save_file({k: v.detach().clone(memory_format=dense) for k, v in tensors.items()}, weights)
        return compile(
            model, output, weights=weights if tensors else None, shapes=shapes, **options
        )

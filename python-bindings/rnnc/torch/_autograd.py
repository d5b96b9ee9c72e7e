"""Runs a .rnn source on tensors, as one node of PyTorch's graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._cache import load_cached
from .._model import Model
from .._native import Error

SAVED, GRAD = "saved/", "grad/"


def _arrays(names: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, Any]:
    return {name: tensor.detach().numpy() for name, tensor in zip(names, tensors, strict=True)}


def _results(model: Model) -> list[str]:
    return [name for name in model.outputs if not name.startswith(SAVED)]


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, model: Model, names: list[str], *inputs: Tensor) -> tuple[Tensor, ...]:
        dense = [tensor.contiguous() for tensor in inputs]
        outputs = {k: torch.from_numpy(v) for k, v in model.run(_arrays(names, dense)).items()}
        results = tuple(outputs.pop(name) for name in _results(model))
        ctx.model, ctx.inputs, ctx.saved_names = model, names, [*names, *outputs]
        ctx.save_for_backward(*dense, *outputs.values())
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("rnnc's layers do not support double backward (create_graph=True)")
        given = _arrays([GRAD + name for name in _results(ctx.model)], gradients)
        found = ctx.model.backward(given | _arrays(ctx.saved_names, ctx.saved_tensors))
        arrays = [found.get(GRAD + name) for name in ctx.inputs]
        return (None, None, *(None if a is None else torch.from_numpy(a) for a in arrays))


def check_tensor(name: str, tensor: Tensor) -> None:
    if tensor.device.type != "cpu":
        raise Error(f"'{name}' is on {tensor.device}, and rnnc runs on the CPU")
    if tensor.dtype not in (torch.float32, torch.int32, torch.int64):
        raise Error(f"'{name}' has type {tensor.dtype}, and rnnc computes in float32")


def run(source: bytes, inputs: Mapping[str, Tensor], schedule: str) -> dict[str, Tensor]:
    """`inputs` include the parameters, which are read anew in every call."""
    flags = ["--train", f"--threads={torch.get_num_threads()}", f"--schedule={schedule}"]
    # PyTorch's own threads do the work, so that no second pool competes with them.
    flags += [] if schedule == "tasks" else ["--openmp=gnu"]
    for name, tensor in inputs.items():
        check_tensor(name, tensor)
        if not (tensor.requires_grad and torch.is_grad_enabled()):
            flags.append(f"--freeze={name}")
    model = load_cached(source, tuple(flags))
    results = _Network.apply(model, list(inputs), *inputs.values())
    return dict(zip(_results(model), results, strict=True))

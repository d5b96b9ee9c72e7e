"""Runs a .rnn source on tensors, as one node of PyTorch's graph."""

from collections.abc import Mapping, Sequence
from itertools import compress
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


def _gradient(name: str, like: Tensor, found: dict[str, Tensor], sparse: bool) -> Tensor | None:
    dense, values = found.get(GRAD + name), []
    rows: list[Tensor] = []
    while f"rows/{len(rows)}/{name}" in found:
        key = f"{len(rows)}/{name}"
        exists = found[f"rows/{key}"] >= 0
        rows.append(found[f"rows/{key}"][exists].long())
        values.append(found[f"values/{key}"][exists])
    if not rows:
        return dense
    if sparse and dense is None:
        parts = (torch.cat(rows)[None], torch.cat(values))
        return torch.sparse_coo_tensor(*parts, like.shape, check_invariants=False)
    dense = torch.zeros_like(like) if dense is None else dense
    return dense.index_add_(0, torch.cat(rows), torch.cat(values))


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, model: Model, names: list[str], sparse: bool, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        dense = [tensor.contiguous() for tensor in inputs]
        outputs = {k: torch.from_numpy(v) for k, v in model.run(_arrays(names, dense)).items()}
        results = tuple(outputs.pop(name) for name in _results(model))
        ctx.model, ctx.inputs, ctx.saved_names = model, names, [*names, *outputs]
        ctx.sparse, ctx.is_real = sparse, [result.is_floating_point() for result in results]
        ctx.save_for_backward(*dense, *outputs.values())
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("rnnc's layers do not support double backward (create_graph=True)")
        names = [GRAD + name for name in compress(_results(ctx.model), ctx.is_real)]
        saved = ctx.saved_tensors
        given = _arrays([*names, *ctx.saved_names], [*compress(gradients, ctx.is_real), *saved])
        found = {k: torch.from_numpy(v) for k, v in ctx.model.backward(given).items()}
        pairs = zip(ctx.inputs, saved, strict=False)
        return (None, None, None, *(_gradient(*pair, found, ctx.sparse) for pair in pairs))


def check_tensor(name: str, tensor: Tensor) -> None:
    if tensor.device.type != "cpu":
        raise Error(f"'{name}' is on {tensor.device}, and rnnc runs on the CPU")
    if tensor.dtype not in (torch.float32, torch.int32, torch.int64):
        raise Error(f"'{name}' has type {tensor.dtype}, and rnnc computes in float32")


def run(
    source: bytes, inputs: Mapping[str, Tensor], schedule: str, sparse: bool = False
) -> dict[str, Tensor]:
    """`inputs` include the parameters, which are read anew in every call."""
    flags = ["--train", f"--threads={torch.get_num_threads()}", f"--schedule={schedule}"]
    # PyTorch's own threads do the work, so that no second pool competes with them.
    flags += [] if schedule == "tasks" else ["--openmp=gnu"]
    for name, tensor in inputs.items():
        check_tensor(name, tensor)
        if not (tensor.requires_grad and torch.is_grad_enabled()):
            flags.append(f"--freeze={name}")
    model = load_cached(source, tuple(flags))
    results = _Network.apply(model, list(inputs), sparse, *inputs.values())
    return dict(zip(_results(model), results, strict=True))

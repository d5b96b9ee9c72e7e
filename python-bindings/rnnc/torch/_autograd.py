"""Runs a model on tensors, as one node of PyTorch's graph."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from .._cache import load_cached
from .._model import Model
from .._native import Error
from ._modes import active_tracer, has_memory, is_unobserved, outside_dynamo

SAVED, GRAD = "saved/", "grad/"
_NO_TANGENTS = "Recurrent and from_source do not support forward-mode differentiation"
Reference = Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]


class Equations(NamedTuple):
    """A model file's contents."""

    source: bytes
    suffix: str = ".rnn"


# The latest library that each model was trained with, by its schedule and threads.
_trained: WeakValueDictionary[tuple[Equations, str, int], Model] = WeakValueDictionary()


class _Program(NamedTuple):
    model: Model
    inputs: list[str]
    results: list[str]
    sparse: bool
    reference: Reference | None
    trains: bool


class _Lent:
    """Lends a tensor's memory to NumPy. `Tensor.numpy` would forbid resizing it ever after."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **_: object) -> Any:
        return torch._C._to_dlpack(self.tensor)


def _arrays(names: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, Any]:
    # PyTorch keeps some negations and zeros as flags, which the memory does not show.
    stored = (t.clone() if t.is_neg() or t._is_zerotensor() else t for t in tensors)
    return {name: np.from_dlpack(_Lent(t)) for name, t in zip(names, stored, strict=True)}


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


def _compiled_gradients(ctx: Any, gradients: Sequence[Tensor]) -> list[Tensor | None]:
    program, saved = ctx.program, ctx.saved_tensors
    names = [GRAD + name for name in compress(program.results, ctx.is_real)]
    dense = [gradient.to_dense() for gradient in compress(gradients, ctx.is_real)]
    given = _arrays([*names, *ctx.saved_names], [*dense, *saved])
    found = {k: torch.from_numpy(v) for k, v in program.model.backward(given).items()}
    pairs = zip(program.inputs, saved, strict=False)
    return [_gradient(*pair, found, program.sparse) for pair in pairs]


def _reference_gradients(ctx: Any, gradients: Sequence[Tensor]) -> list[Tensor | None]:
    """Runs the forward pass again in PyTorch's operators, and lets autograd differentiate that."""
    program, needed = ctx.program, ctx.needs_input_grad[1:]
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # Views keep apart the inputs that are one tensor, or that come from one another.
        inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors[: len(needed)]]
        outputs = program.reference(dict(zip(program.inputs, inputs, strict=True)))
    results = [outputs[name] for name in program.results]
    is_reached = [result.requires_grad for result in results]
    found = iter(
        torch.autograd.grad(
            list(compress(results, is_reached)),
            list(compress(inputs, needed)),
            list(compress(gradients, is_reached)),
            create_graph=torch.is_grad_enabled(),
        )
    )
    return [next(found) if is_needed else None for is_needed in needed]


def _check_untraced() -> None:
    if tracer := active_tracer():
        raise Error(
            f"{tracer} cannot see into the compiled code of Recurrent and from_source; call the"
            " module outside it, or make a library with rnnc.torch.export"
        )


def _check_gradients(gradients: Sequence[Tensor]) -> None:
    _check_untraced()
    if torch.is_grad_enabled():
        raise Error("Recurrent and from_source do not support double backward (create_graph=True)")
    if not all(gradient.is_sparse or has_memory(gradient) for gradient in gradients):
        raise Error("Recurrent and from_source do not support batched gradients (vectorize=True)")
    if any(torch.autograd.forward_ad.unpack_dual(g).tangent is not None for g in gradients):
        raise Error(_NO_TANGENTS)


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> list[Tensor | None]:
    is_ordinary = not torch.is_grad_enabled() and is_unobserved()
    if not (is_ordinary and all(map(has_memory, gradients))):
        if ctx.program.reference is not None:
            return _reference_gradients(ctx, gradients)
        _check_gradients(gradients)
    return _compiled_gradients(ctx, gradients)


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: _Program, *inputs: Tensor) -> tuple[Tensor, ...]:
        call = program.model.run if program.trains else program.model._library.evaluate
        arrays = call(_arrays(program.inputs, inputs))
        outputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
        results = tuple(outputs.pop(name) for name in program.results)
        ctx.program, ctx.saved_names = program, [*program.inputs, *outputs]
        ctx.is_real = [result.is_floating_point() for result in results]
        ctx.save_for_backward(*inputs, *outputs.values())
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return (None, *outside_dynamo(_backward, ctx, gradients))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        raise Error(_NO_TANGENTS)


def check_tensor(name: str, tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise Error(f"'{name}' is on {tensor.device}, and rnnc runs on the CPU")
    if tensor.dtype not in (torch.float32, torch.int32, torch.int64):
        raise Error(f"'{name}' has type {tensor.dtype}, and rnnc computes in float32")


def _threads_for(schedule: str) -> int:
    return 1 if schedule == "sequential" else torch.get_num_threads()


def was_trained(equations: Equations, schedule: str) -> bool:
    return (equations, schedule, _threads_for(schedule)) in _trained


def _load(equations: Equations, schedule: str, frozen: Sequence[str], trains: bool) -> Model:
    """A library for training also serves the calls that need no gradient."""
    threads = _threads_for(schedule)
    key = (equations, schedule, threads)
    if not trains and (model := _trained.get(key)):
        return model
    # PyTorch's own threads do the work, so that no second pool competes with them.
    flags = [] if threads == 1 or schedule == "tasks" else ["--openmp=gnu"]
    flags += ["--train", "--with-evaluation", f"--schedule={schedule}"]
    flags += [f"--freeze={name}" for name in frozen]
    model = load_cached(equations.source, tuple(flags), threads, equations.suffix)
    if trains:
        _trained[key] = model
    return model


def run_compiled(
    equations: Equations,
    inputs: Mapping[str, Tensor],
    schedule: str,
    sparse: bool = False,
    reference: Reference | None = None,
) -> dict[str, Tensor]:
    """`run` without its checks.

    `reference` computes the same in PyTorch's operators. It serves each backward pass that is
    itself differentiated, batched or traced; without it, those are refused.
    """
    is_recorded = torch.is_grad_enabled()
    reals = {name: tensor for name, tensor in inputs.items() if tensor.is_floating_point()}
    frozen = [name for name, tensor in reals.items() if not (is_recorded and tensor.requires_grad)]
    model = _load(equations, schedule, frozen, trains=len(frozen) < len(reals))
    names = [name for name in model.outputs if not name.startswith(SAVED)]
    program = _Program(model, list(inputs), names, sparse, reference, len(frozen) < len(reals))
    results = _Network.apply(program, *(tensor.contiguous() for tensor in inputs.values()))
    return dict(zip(names, results, strict=True))


def _check_and_run(
    equations: Equations, inputs: Mapping[str, Tensor], schedule: str, sparse: bool
) -> dict[str, Tensor]:
    _check_untraced()
    for name, tensor in inputs.items():
        if not isinstance(tensor, Tensor):
            raise Error(f"'{name}' is a {type(tensor).__name__}, and rnnc needs a tensor")
        check_tensor(name, tensor)
        if tensor.is_nested or not has_memory(tensor):
            raise Error(f"'{name}' is a {type(tensor).__name__} without dense memory of its own")
    return run_compiled(equations, inputs, schedule, sparse)


def run(
    equations: Equations, inputs: Mapping[str, Tensor], schedule: str, sparse: bool = False
) -> dict[str, Tensor]:
    """`inputs` include the parameters, which are read anew in every call."""
    return outside_dynamo(_check_and_run, equations, inputs, schedule, sparse)

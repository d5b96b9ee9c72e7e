"""torch.nn.functional.ctc_loss, on the equations in ctc_loss.rnn."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ._autograd import Equations, run
from ._modes import are_plain, is_unobserved

Integers = NDArray[np.integer[Any]]
# Above this, a loss stands for infinity.
_IMPOSSIBLE = 1e29
_LEAST_ROOM = 16


@functools.lru_cache(maxsize=64)
def _equations(classes: int, room: int, blank: int) -> Equations:
    text = Path(__file__).with_name("ctc_loss.rnn").read_text(encoding="utf-8")
    sizes = f"size C = {classes}, S = {room}, BLANK = {blank}"
    return Equations(re.sub(r"(?m)^size .*", sizes, text).encode())


def _room_for(count: int) -> int:
    """Above `count`, and one of 16, 32, 48, 64, 96, 128 and so on, so that few are compiled."""
    unit = max(_LEAST_ROOM, 1 << max(count.bit_length() - 2, 0))
    return (count // unit + 1) * unit


class _WithInfinity(torch.autograd.Function):
    """A row without a path has an infinite loss and a gradient of NaN, or else zero for both."""

    @staticmethod
    def forward(ctx: Any, losses: Tensor, is_impossible: Tensor, zeroes: bool) -> Tensor:
        ctx.is_impossible, ctx.slope = is_impossible, 0 if zeroes else torch.nan
        return losses.masked_fill(is_impossible, 0 if zeroes else torch.inf)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.masked_fill(ctx.is_impossible, ctx.slope), None, None


def _padded(targets: Integers, counts: Integers, classes: int, blank: int) -> Tensor | None:
    """Each row's labels. None for targets that are wrong, or that hold the blank."""
    most = int(counts.max())
    if targets.ndim == 2 and len(targets) == len(counts) and targets.shape[1] >= most:
        targets = targets[np.arange(targets.shape[1]) < counts[:, None]]
    if targets.shape != (counts.sum(),):
        return None
    if ((targets < 0) | (targets >= classes) | (targets == blank)).any():
        return None
    labels = np.zeros((len(counts), _room_for(most)), np.float32)
    labels[np.arange(labels.shape[1]) < counts[:, None]] = targets
    return torch.from_numpy(labels)


def _try_compiled(
    log_probs: Tensor, integers: Sequence[Tensor], blank: int, zeroes: bool
) -> Tensor | None:
    """Each row's loss, or None if the call is one for PyTorch's own code."""
    steps, rows, classes = log_probs.shape
    if not (0 <= blank < classes and steps and rows):
        return None
    if any(not one.is_cpu or one.dtype not in (torch.int32, torch.int64) for one in integers):
        return None
    # NumPy's calls cost a fraction of PyTorch's, which counts beside a small loss.
    targets, lengths, counts = (one.clone().numpy() for one in integers)
    if any(sizes.shape != (rows,) or sizes.min() < 0 for sizes in (lengths, counts)):
        return None
    if lengths.max() > steps or (labels := _padded(targets, counts, classes, blank)) is None:
        return None
    inputs = {"x": log_probs, "labels": labels, "count": integers[2], "len": integers[1]}
    losses = run(_equations(classes, labels.shape[1], blank), inputs, "auto")["losses"].view(rows)
    is_impossible = (losses > _IMPOSSIBLE) | torch.from_numpy(counts > lengths)
    result: Tensor = _WithInfinity.apply(losses, is_impossible, zeroes)
    return result


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Has the arguments and results of torch.nn.functional.ctc_loss.

    Other types and devices than float32 on the CPU, tracers and bad arguments go to that function.
    """
    is_single = isinstance(log_probs, Tensor) and log_probs.dim() == 2
    if (
        not torch.compiler.is_compiling()
        and is_unobserved()
        and are_plain([log_probs])
        and log_probs.dim() in (2, 3)
        and reduction in ("none", "mean", "sum")
    ):
        lengths, counts = (
            torch.as_tensor(one).cpu().ravel() for one in (input_lengths, target_lengths)
        )
        batch = log_probs[:, None] if is_single else log_probs
        losses = _try_compiled(batch, (targets, lengths, counts), blank, zero_infinity)
        if losses is not None and reduction == "none":
            return losses[0] if is_single else losses
        if losses is not None:
            return losses.sum() if reduction == "sum" else (losses / counts.clamp(min=1)).mean()
    given: Any = (input_lengths, target_lengths)
    return nn.functional.ctc_loss(
        log_probs, targets, given[0], given[1], blank, reduction, zero_infinity
    )

"""Runs a stock layer's call on compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ._autograd import Equations, run_compiled, was_trained
from ._equations import Stack, source_of
from ._reference import evaluate


class _Packing:
    """Moves between a PackedSequence's data and [T, N, C] with the longest rows first."""

    def __init__(self, batch_sizes: Tensor) -> None:
        self.shape = steps, rows = len(batch_sizes), int(batch_sizes[0])
        exists = torch.arange(rows, device="cpu") < batch_sizes.view(steps, 1)
        self.lengths = exists.sum(0, dtype=torch.int32)
        self.places = exists.flatten().nonzero().flatten()

    def pad(self, data: Tensor) -> Tensor:
        # The padding is never read.
        room = data.new_empty(self.shape[0] * self.shape[1], data.shape[1])
        return room.index_copy_(0, self.places, data).view(*self.shape, -1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)


def _reorder(states: Sequence[Tensor], rows: Tensor | None) -> list[Tensor]:
    return [state if rows is None else state.index_select(1, rows) for state in states]


def _dropout(rate: float, packing: _Packing | None) -> Callable[[Tensor], Tensor]:
    """It draws only for the steps that exist, so that a seed gives the stock layer's masks."""
    if packing is None:
        return lambda x: nn.functional.dropout(x, rate)
    return lambda x: packing.pad(nn.functional.dropout(packing.pack(x), rate))


@dataclass
class Call:
    """A stock layer's settings and weights, as they are in one call."""

    stack: Stack
    weights: Sequence[Tensor]
    schedule: str
    dropout: float

    def dense(
        self, x: Tensor, states: Sequence[Tensor], batch_first: bool
    ) -> tuple[Tensor, list[Tensor]]:
        # The stock kernels save their input only for the gradient of the weights that meet it,
        # so a frozen layer's may be changed in place, as in `x += layer(x)[0]`.
        if x.requires_grad and not self.weights[0].requires_grad and x.is_contiguous():
            x = x.clone()
        if x.dim() == 2:
            y, finals = self._padded(x[:, None], None, [state[:, None] for state in states])
            return y[:, 0], [final[:, 0] for final in finals]
        y, finals = self._padded(x.transpose(0, 1) if batch_first else x, None, states)
        return y.transpose(0, 1) if batch_first else y, finals

    def packed(
        self, x: PackedSequence, states: Sequence[Tensor]
    ) -> tuple[PackedSequence, list[Tensor]]:
        packing = _Packing(x.batch_sizes)
        y, finals = self._padded(packing.pad(x.data), packing, _reorder(states, x.sorted_indices))
        return x._replace(data=packing.pack(y)), _reorder(finals, x.unsorted_indices)

    def _was_only(self, trained: Equations, other: Equations) -> bool:
        """Whether an evaluation can spare a compile by taking the first form."""
        return (
            not torch.is_grad_enabled()
            and was_trained(trained, self.schedule)
            and not was_trained(other, self.schedule)
        )

    def _padded(
        self, x: Tensor, packing: _Packing | None, states: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Takes [T, N, I], and states of [cells, N, H] or none."""
        stack, drop = self.stack, _dropout(self.dropout, packing)
        inputs = {
            name: weight for (name, _), weight in zip(stack.shapes, self.weights, strict=True)
        }
        inputs["x"] = x
        inputs |= {} if packing is None else {"lengths": packing.lengths}
        # Zeros are given like any state, so that one library serves the calls with and without.
        states = states or [
            x.new_zeros(x.shape[1], width).expand(len(stack.cells), -1, -1)
            for width in stack.state_widths.values()
        ]
        for kind, state in zip(stack.state_widths, states, strict=True):
            inputs |= {f"{kind}0_{name}": one for name, one in zip(stack.cells, state, strict=True)}
        plain, masked = (
            Equations(source_of(stack, True, packing is not None, has_masks))
            for has_masks in (False, True)
        )
        has_masks = stack.num_layers > 1 and (self.dropout > 0 or self._was_only(masked, plain))
        for above in range(1, stack.num_layers if has_masks else 0):
            inputs[f"mask{above}"] = drop(x.new_ones(*x.shape[:2], stack.output_size))
        outputs = run_compiled(
            masked if has_masks else plain,
            inputs,
            self.schedule,
            reference=partial(evaluate, stack),
        )
        return outputs["y"], [
            torch.stack([outputs[f"{kind}n_{name}"] for name in stack.cells])
            for kind in stack.state_widths
        ]

"""torch.nn's recurrent layers with another forward. All else is inherited."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .._native import Error
from ._autograd import check_tensor, run
from ._equations import Stack, parameters_of, source_of

AnyModule = TypeVar("AnyModule", bound=nn.Module)
# From here on, dealing out rows keeps the threads as busy as a wavefront would.
ROWS_FOR_A_THREAD = 4


def _unpack(packed: PackedSequence) -> tuple[Tensor, Tensor, Tensor]:
    """Gives [T, N, I] with the longest rows first, their lengths, and each step's place."""
    data, batch_sizes, _, _ = packed
    rows = int(batch_sizes[0])
    step, row = (torch.arange(rows) < batch_sizes[:, None]).nonzero(as_tuple=True)
    places = step * rows + row
    # The padding is never read.
    padded = data.new_empty(len(batch_sizes) * rows, data.shape[1]).index_copy_(0, places, data)
    return padded.view(len(batch_sizes), rows, -1), row.bincount().int(), places


def _reorder(states: Sequence[Tensor], rows: Tensor | None) -> list[Tensor]:
    return [state if rows is None else state.index_select(1, rows) for state in states]


def _check_states(stack: Stack, states: Sequence[Tensor], batch: tuple[int, ...]) -> None:
    if len(states) != len(stack.state_widths):
        raise Error(f"the state has {len(states)} tensors, and needs {len(stack.state_widths)}")
    for (kind, width), state in zip(stack.state_widths.items(), states, strict=True):
        expected = (len(stack.cells), *batch, width)
        if state.shape != expected:
            raise RuntimeError(f"Expected {kind}_0 of size {expected}, got {list(state.shape)}")


def _parts(layer: "LSTM | GRU | RNN", stack: Stack, rows: int) -> list[Stack]:
    """The whole stack, or each layer alone where a wavefront has nothing to add.

    Only one layer's gate gradients and packed weights then exist at a time.
    """
    is_parallel = stack.bidirectional or rows >= ROWS_FOR_A_THREAD * torch.get_num_threads()
    if is_parallel and layer.schedule == "auto":
        return [stack.layer(index) for index in range(stack.num_layers)]
    return [stack]


def _run_stack(
    layer: "LSTM | GRU | RNN", x: Tensor, lengths: Tensor | None, states: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """Takes [T, N, I], and states of [cells, N, H] or none."""
    stack, weights = Stack.of(layer), iter(parameters_of(layer).values())
    dropout = layer.dropout if layer.training else 0
    starts = dict(zip(stack.state_widths, map(iter, states), strict=False))
    finals: dict[str, list[Tensor]] = {kind: [] for kind in stack.state_widths}
    for index, part in enumerate(_parts(layer, stack, x.shape[1])):
        inputs = {name: next(weights) for name, _ in part.shapes}
        inputs["x"] = nn.functional.dropout(x, dropout) if index else x
        inputs |= {} if lengths is None else {"lengths": lengths}
        inputs |= {f"{kind}0_{name}": next(starts[kind]) for kind in starts for name in part.cells}
        has_masks = dropout > 0 and part.num_layers > 1
        for above in range(1, part.num_layers if has_masks else 0):
            ones = x.new_ones(*x.shape[:2], stack.output_size)
            inputs[f"mask{above}"] = nn.functional.dropout(ones, dropout)
        source = source_of(part, bool(starts), lengths is not None, has_masks)
        outputs = run(source, inputs, layer.schedule)
        x = outputs["y"]
        for kind, known in finals.items():
            known += [outputs[f"{kind}n_{name}"] for name in part.cells]
    return x, [torch.stack(known) for known in finals.values()]


def _forward(
    layer: "LSTM | GRU | RNN", given: Tensor | PackedSequence, states: Sequence[Tensor] | None
) -> tuple[Tensor | PackedSequence, list[Tensor]]:
    data = given.data if isinstance(given, PackedSequence) else given
    check_tensor("input", data)
    if data.dim() not in (2, 3):
        raise ValueError(f"Expected input to be 2D or 3D, got {data.dim()}D instead")
    if data.shape[-1] != layer.input_size:
        raise RuntimeError(f"Expected input.size(-1) of {layer.input_size}, got {data.shape[-1]}")

    def starts(*batch: int) -> Sequence[Tensor]:
        if states is not None:
            _check_states(Stack.of(layer), states, batch)
        return states or ()

    if isinstance(given, PackedSequence):
        x, lengths, places = _unpack(given)
        ordered = _reorder(starts(len(lengths)), given.sorted_indices)
        y, finals = _run_stack(layer, x, lengths, ordered)
        packed = given._replace(data=y.flatten(0, 1).index_select(0, places))
        return packed, _reorder(finals, given.unsorted_indices)
    if data.dim() == 2:
        y, finals = _run_stack(layer, data[:, None], None, [state[:, None] for state in starts()])
        return y[:, 0], [final[:, 0] for final in finals]
    x = data.transpose(0, 1) if layer.batch_first else data
    y, finals = _run_stack(layer, x, None, starts(x.shape[1]))
    return y.transpose(0, 1) if layer.batch_first else y, finals


class LSTM(nn.LSTM):
    schedule = "auto"

    def forward(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        y, (h, c) = _forward(self, input, hx)
        return y, (h, c)


class GRU(nn.GRU):
    schedule = "auto"

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        y, (h,) = _forward(self, input, None if hx is None else [hx])
        return y, h


class RNN(nn.RNN):
    schedule = "auto"

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        y, (h,) = _forward(self, input, None if hx is None else [hx])
        return y, h


def convert(module: AnyModule) -> AnyModule:
    """Turn every nn.LSTM, nn.GRU and nn.RNN in `module`, or `module` itself, into rnnc's.

    It works in place, so that parameters, hooks and optimisers stay as they are. A subclass may
    have its own forward, and is left alone.
    """
    compiled: dict[type, type[nn.Module]] = {nn.LSTM: LSTM, nn.GRU: GRU, nn.RNN: RNN}
    for layer in module.modules():
        layer.__class__ = compiled.get(type(layer), type(layer))
    return module

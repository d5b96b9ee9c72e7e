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


def _unpack(packed: PackedSequence) -> tuple[Tensor, Tensor, Tensor]:
    """Gives [T, N, I] in the caller's order of rows, the lengths, and each step's place."""
    data, batch_sizes, order, _ = packed
    rows = int(batch_sizes[0])
    step, rank = (torch.arange(rows) < batch_sizes[:, None]).nonzero(as_tuple=True)
    row = rank if order is None else order[rank]
    places = step * rows + row
    # The padding is never read.
    padded = data.new_empty(len(batch_sizes) * rows, data.shape[1]).index_copy_(0, places, data)
    return padded.view(len(batch_sizes), rows, -1), row.bincount().int(), places


def _name_states(stack: Stack, states: Sequence[Tensor], batch: tuple[int, ...]) -> dict[str, Any]:
    if len(states) != len(stack.state_widths):
        raise Error(f"the state has {len(states)} tensors, and needs {len(stack.state_widths)}")
    named = {}
    for (kind, width), state in zip(stack.state_widths.items(), states, strict=True):
        expected = (len(stack.cells), *batch, width)
        if state.shape != expected:
            raise RuntimeError(f"Expected {kind}_0 of size {expected}, got {list(state.shape)}")
        for name, part in zip(stack.cells, state.unbind(), strict=True):
            named[f"{kind}0_{name}"] = part if batch else part[None]
    return named


def _forward(
    layer: "LSTM | GRU | RNN", given: Tensor | PackedSequence, states: Sequence[Tensor] | None
) -> tuple[Tensor | PackedSequence, list[Tensor]]:
    stack, inputs = Stack.of(layer), parameters_of(layer)
    data = given.data if isinstance(given, PackedSequence) else given
    check_tensor("input", data)
    if data.dim() not in (2, 3):
        raise ValueError(f"Expected input to be 2D or 3D, got {data.dim()}D instead")
    if data.shape[-1] != layer.input_size:
        raise RuntimeError(f"Expected input.size(-1) of {layer.input_size}, got {data.shape[-1]}")
    is_batched = isinstance(given, PackedSequence) or data.dim() == 3
    if isinstance(given, PackedSequence):
        x, inputs["lengths"], places = _unpack(given)
    else:
        x = data[:, None] if not is_batched else data.transpose(0, 1) if layer.batch_first else data
    inputs["x"] = x
    if states is not None:
        inputs |= _name_states(stack, states, (x.shape[1],) if is_batched else ())
    has_dropout = layer.training and layer.dropout > 0
    for index in range(1, layer.num_layers if has_dropout else 0):
        ones = x.new_ones(*x.shape[:2], stack.output_size)
        inputs[f"mask{index}"] = nn.functional.dropout(ones, layer.dropout)

    source = source_of(stack, states is not None, "lengths" in inputs, has_dropout)
    outputs = run(source, inputs, layer.schedule)
    y = outputs["y"]
    finals = [
        torch.stack([outputs[f"{kind}n_{name}"] for name in stack.cells])
        for kind in stack.state_widths
    ]
    if isinstance(given, PackedSequence):
        return given._replace(data=y.flatten(0, 1).index_select(0, places)), finals
    if not is_batched:
        return y[:, 0], [final[:, 0] for final in finals]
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

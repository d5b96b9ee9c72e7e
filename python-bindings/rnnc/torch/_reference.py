"""What a Stack's source computes, on PyTorch's own kernels.

Autograd can differentiate these again, or batch their gradients, which it cannot do with a
compiled backward pass.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ._equations import Stack


def _layer(
    stack: Stack, x: Tensor, lengths: Tensor | None, states: list[Tensor], weights: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """Takes [T, N, I] with the longest rows first."""
    kernel: Any = getattr(torch, stack.mode.lower())
    start = states if stack.mode == "LSTM" else states[0]
    # One layer, without dropout, in training mode.
    options = (stack.bias, 1, 0.0, True, stack.bidirectional)
    if lengths is None:
        y, *finals = kernel(x, start, weights, *options, False)
        return y, finals
    data, batch_sizes, _, _ = pack_padded_sequence(x, lengths)
    y, *finals = kernel(data, batch_sizes, start, weights, *options)
    return pad_packed_sequence(PackedSequence(y, batch_sizes))[0], finals


def evaluate(stack: Stack, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Takes and gives tensors under the names that `source_of` uses."""
    x = inputs["x"]
    outputs: dict[str, Tensor] = {}
    weights = [inputs[name] for name, _ in stack.shapes]
    count = len(weights) // stack.num_layers
    for layer in range(stack.num_layers):
        cells = stack.directions(layer)
        states = [
            torch.stack([inputs[f"{kind}0_{cell}"] for cell in cells])
            for kind in stack.state_widths
        ]
        if f"mask{layer}" in inputs:
            x = x * inputs[f"mask{layer}"]
        own = weights[layer * count : (layer + 1) * count]
        x, finals = _layer(stack, x, inputs.get("lengths"), states, own)
        for kind, final in zip(stack.state_widths, finals, strict=True):
            outputs |= {f"{kind}n_{cell}": row for cell, row in zip(cells, final, strict=True)}
    return {"y": x, **outputs}

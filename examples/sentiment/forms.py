"""Four ways to stack LSTM layers, all made of forward layers.

A layer runs backward by reading each row reversed within its own length. Padding thus always comes
last and reaches no real step, and PyTorch can use its padded kernels, which are its fastest.
"""

import torch
from torch import Tensor, nn

FORMS = ("unidirectional", "bidirectional", "alternating", "shared")


def reverse(x: Tensor, lengths: Tensor) -> Tensor:
    steps, rows = torch.arange(len(x))[:, None], torch.arange(len(lengths))
    mirrored = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x.flatten(0, 1).index_select(0, (mirrored * len(rows) + rows).flatten()).view_as(x)


class Stack(nn.Module):
    """`alternating` and `shared` are the networks of examples/models/sb_rnn_*.rnn."""

    def __init__(self, form: str, input_size: int, width: int, depth: int) -> None:
        super().__init__()
        self.form = form
        self.output_size = 2 * width if form == "bidirectional" else width
        inputs = [input_size] + [self.output_size] * (depth - 1)
        self.layers = nn.ModuleList(nn.LSTM(size, width) for size in inputs)
        if form == "bidirectional":
            self.backward_layers = nn.ModuleList(nn.LSTM(size, width) for size in inputs)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Takes and gives [T, N, C]; the result's padding is arbitrary."""
        for index, layer in enumerate(self.layers):
            if self.form == "bidirectional":
                backward = self.backward_layers[index](reverse(x, lengths))[0]
                x = torch.cat([layer(x)[0], reverse(backward, lengths)], dim=2)
            elif self.form == "shared":
                # One batch holds both directions, since they have the same weights.
                both = layer(torch.cat([x, reverse(x, lengths)], dim=1))[0]
                forward, backward = both.chunk(2, dim=1)
                x = forward + reverse(backward, lengths)
            elif self.form == "alternating" and index % 2 == 1:
                x = reverse(layer(reverse(x, lengths))[0], lengths)
            else:
                x = layer(x)[0]
        return x

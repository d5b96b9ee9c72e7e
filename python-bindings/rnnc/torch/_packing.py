"""Corrects how PyTorch exports `pad_packed_sequence`.

Its exporter pads with zeros up to the input's length, whatever the arguments say.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn


class _Functions:
    """Stands in for the table through which torch.nn.utils.rnn calls its operators."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def _pad_packed_sequence(
        self, data: Tensor, batch_sizes: Tensor, batch_first: bool, value: float, total: Any
    ) -> tuple[Tensor, Tensor]:
        y, lengths = torch._pad_packed_sequence(data, batch_sizes, False, 0.0, total)
        # By now the default and a given length look alike.
        if inspect.stack(0)[1].frame.f_locals["total_length"] is None:
            y = y[: lengths.max()]
        else:
            y = nn.functional.pad(y, [0, 0] * (y.dim() - 1) + [0, total - y.shape[0]])
        if value != 0:
            is_padding = torch.arange(y.shape[0])[:, None] >= lengths.long()
            y = y.masked_fill(is_padding[(..., *[None] * (y.dim() - 2))], value)
        return y.transpose(0, 1) if batch_first else y, lengths


@contextmanager
def exact_padding() -> Iterator[None]:
    with mock.patch.object(nn.utils.rnn, "_VF", _Functions()):
        yield

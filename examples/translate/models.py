"""The network of train.rnn: compiled, and in plain PyTorch on padded or on packed batches."""

from abc import ABC, abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import rnnc.torch
from examples.experiment import PADDING

WORDS, WIDTH = 4096, 256
TABLES = ("E", "F")
ENCODER, DECODER = range(2)

State = tuple[Tensor, Tensor]


class Compiled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = rnnc.torch.from_source(Path(__file__).with_name("train.rnn"), sparse=True)

    def forward(self, **batch: Tensor) -> tuple[Tensor]:
        return (self.network(**batch)["loss"].sum() / batch["target_lengths"].sum(),)


def lookup(table: Tensor, words: Tensor) -> Tensor:
    return functional.embedding(words, table, padding_idx=PADDING, sparse=True)


class Plain(nn.Module, ABC):
    """Its parameters have the names that they have in train.rnn."""

    def __init__(self) -> None:
        super().__init__()
        self.E, self.F = (nn.Parameter(torch.randn(WORDS, WIDTH)) for _ in TABLES)
        self.lstm = nn.ModuleList([nn.LSTM(WIDTH, WIDTH), nn.LSTM(WIDTH, WIDTH)])
        self.C = nn.Linear(2 * WIDTH, WIDTH).weight
        projection = nn.Linear(WIDTH, WORDS)
        self.O, self.b = projection.weight, projection.bias

    @abstractmethod
    def encode(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        """Gives [S, N, WIDTH], and the state at each row's last word."""

    @abstractmethod
    def decode(self, words: Tensor, lengths: Tensor, start: State) -> Tensor:
        """Gives [T, N, WIDTH]."""

    def forward(
        self,
        source: Tensor,
        source_lengths: Tensor,
        previous: Tensor,
        target: Tensor,
        target_lengths: Tensor,
    ) -> tuple[Tensor]:
        h, end = self.encode(source, source_lengths)
        d = self.decode(previous, target_lengths, end)
        keys, queries = h.transpose(0, 1), d.transpose(0, 1)
        scores = (queries @ keys.mT).masked_fill(source.t()[:, None] == PADDING, -torch.inf)
        context = scores.softmax(2) @ keys
        # Only real tokens are projected.
        labels = target.t().flatten()
        real = (labels != PADDING).nonzero()[:, 0]
        joined = torch.cat([context, queries], dim=2).flatten(0, 1).index_select(0, real)
        logits = functional.linear(functional.linear(joined, self.C).tanh(), self.O, self.b)
        return (functional.cross_entropy(logits, labels[real]),)


class Padded(Plain):
    def encode(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        # nn.LSTM gives c only after the padding. One more input, which marks the padding, shuts
        # the input gate and opens the forget gate there, and so carries c through unchanged.
        weight, *others = self.lstm[ENCODER].parameters()
        hold = torch.tensor([-1e3, 1e3, 0, 0]).repeat_interleave(WIDTH)[:, None]
        weights = [torch.cat([weight, hold], dim=1), *others]
        x = torch.cat([lookup(self.E, words), (words == PADDING)[..., None]], dim=2)
        zero = torch.zeros(1, len(lengths), WIDTH)
        h, _, c = torch.lstm(
            x,
            (zero, zero),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=self.training,
            bidirectional=False,
            batch_first=False,
        )
        return h, (h[lengths - 1, torch.arange(len(lengths))][None], c)

    def decode(self, words: Tensor, lengths: Tensor, start: State) -> Tensor:
        d: Tensor = self.lstm[DECODER](lookup(self.F, words), start)[0]
        return d


class Packed(Plain):
    def _run(
        self, part: int, table: Tensor, words: Tensor, lengths: Tensor, start: State | None
    ) -> tuple[Tensor, State]:
        packed = pack_padded_sequence(words, lengths, enforce_sorted=False)
        states, end = self.lstm[part](packed._replace(data=lookup(table, packed.data)), start)
        return pad_packed_sequence(states)[0], end

    def encode(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        return self._run(ENCODER, self.E, words, lengths, None)

    def decode(self, words: Tensor, lengths: Tensor, start: State) -> Tensor:
        return self._run(DECODER, self.F, words, lengths, start)[0]

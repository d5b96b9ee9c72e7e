"""Seeded random uses of torch.nn's recurrent layers: their arguments, calls and frozen tensors."""

import random
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

# Widths of 1, and those around a vector's and a panel's, meet the kernels' edge cases.
WIDTHS = [1, 1, 2, 3, 5, 8, 15, 16, 17, 33]
FORMS = ["batched", "batched", "unbatched", "packed", "packed_sorted"]
SCHEDULES = ["auto", "auto", "auto", "sequential", "hidden", "wavefront"]


@dataclass(frozen=True)
class Case:
    """All that decides which libraries a layer's calls need."""

    seed: int
    kind: str
    options: dict
    form: str
    has_state: bool
    schedule: str
    frozen: frozenset

    def stock_layer(self):
        torch.manual_seed(self.seed)
        layer = getattr(nn, self.kind)(**self.options)
        for name, parameter in layer.named_parameters():
            parameter.requires_grad_(name not in self.frozen)
        return layer


def _random_options(rng, kind):
    options = {
        "input_size": rng.choice(WIDTHS),
        "hidden_size": rng.choice(WIDTHS),
        "num_layers": rng.choice([1, 1, 2, 3]),
        "bias": rng.random() < 0.6,
        "batch_first": rng.random() < 0.5,
        "bidirectional": rng.random() < 0.4,
    }
    if options["num_layers"] > 1 and rng.random() < 0.3:
        options["dropout"] = 0.25
    if kind == "LSTM" and options["hidden_size"] > 1 and rng.random() < 0.4:
        options["proj_size"] = rng.choice([w for w in WIDTHS if w < options["hidden_size"]])
    if kind == "RNN":
        options["nonlinearity"] = rng.choice(["tanh", "relu"])
    return options


def _random_frozen(rng, names):
    """None, a few, most, all but one, or a whole family, such as every bias."""
    style = rng.choice(["none", "few", "most", "all_but_one", "family"])
    if style == "all_but_one":
        return frozenset(names) - {rng.choice(names)}
    if style == "family":
        family = rng.choice(["weight", "bias", "_ih", "_hh", "_l0", "_l"])
        return frozenset(name for name in names if family in name)
    share = {"none": 0, "few": 0.25, "most": 0.75}[style]
    return frozenset(name for name in names if rng.random() < share)


def random_case(seed):
    rng = random.Random(seed)
    kind = rng.choice(["LSTM", "LSTM", "GRU", "RNN"])
    options, has_state = _random_options(rng, kind), rng.random() < 0.5
    states = ["h", "c"][: 1 + (kind == "LSTM")] if has_state else []
    parameters = dict(getattr(nn, kind)(**options, device="meta").named_parameters())
    frozen = _random_frozen(rng, ["x", *states, *parameters])
    return Case(seed, kind, options, rng.choice(FORMS), has_state, rng.choice(SCHEDULES), frozen)


class Call:
    """Random sizes and values for one call of a case's layer, and the outputs that a loss uses.

    With `has_penalty`, the loss also has the squares of its own gradients.
    """

    def __init__(self, case, layer, rng, has_penalty):
        self.has_penalty = has_penalty
        steps, rows = rng.choice([1, 2, 7, 19]), rng.choice([1, 2, 3, 9])
        self.is_sorted, self.lengths = case.form == "packed_sorted", None
        if case.form.startswith("packed"):
            self.lengths = [rng.randint(1, steps) for _ in range(rows)]
            if self.is_sorted:
                self.lengths.sort(reverse=True)
        batch = () if case.form == "unbatched" else (rows,)
        axes = (*batch, steps) if layer.batch_first else (steps, *batch)
        cells = layer.num_layers * (1 + layer.bidirectional)
        shapes = {"x": (*axes, layer.input_size)}
        if case.has_state:
            shapes["h"] = (cells, *batch, layer.proj_size or layer.hidden_size)
        if case.has_state and case.kind == "LSTM":
            shapes["c"] = (cells, *batch, layer.hidden_size)
        generator = torch.Generator().manual_seed(rng.getrandbits(32))
        self.tensors = [
            torch.randn(shape, generator=generator).requires_grad_(name not in case.frozen)
            for name, shape in shapes.items()
        ]
        count = 3 if case.kind == "LSTM" else 2
        self.used = rng.sample(range(count), rng.randint(1, count))

    def outputs(self, layer):
        """The sequence, and then each final state."""
        x, *states = self.tensors
        if self.lengths:
            x = pack_padded_sequence(x, self.lengths, layer.batch_first, self.is_sorted)
        is_lstm = layer.mode == "LSTM"
        y, finals = layer(x, None if not states else tuple(states) if is_lstm else states[0])
        return [y.data if self.lengths else y, *(finals if is_lstm else [finals])]

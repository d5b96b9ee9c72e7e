"""Describes a stack of ONNX recurrent layers, and makes seeded weights and inputs for it."""

import zlib
from dataclasses import dataclass, field

import numpy as np

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
DIRECTIONS = ("forward", "reverse", "bidirectional")


@dataclass(frozen=True)
class Layer:
    """One node. None leaves an attribute or input out."""

    op: str = "LSTM"
    hidden_size: int = 11
    direction: str | None = None
    activations: tuple | None = None
    activation_alpha: tuple | None = None
    activation_beta: tuple | None = None
    clip: float | None = None
    input_forget: int | None = None
    linear_before_reset: int | None = None
    bias: bool = True
    peepholes: bool = False
    # "input", "zeros" (by ConstantOfShape) or "learned" (a weight, expanded over the batch).
    h0: str | None = None
    c0: str | None = None

    @property
    def directions(self):
        return 2 if self.direction == "bidirectional" else 1

    @property
    def states(self):
        """Where each state starts from, by its letter."""
        return {"h": self.h0, "c": self.c0} if self.op == "LSTM" else {"h": self.h0}


def stateful(op="LSTM", hidden_size=11, **attributes):
    """A layer whose initial states are all inputs."""
    return Layer(op, hidden_size, h0="input", c0="input", **attributes)


def tensor_name(stem, layer_index):
    return f"{stem}_{layer_index}" if layer_index else stem


@dataclass(frozen=True)
class Network:
    """Inputs are x, lengths, h0, c0, h0_1, ...; outputs are y, hn, cn, hn_1, ..."""

    layers: list
    input_size: int = 7
    lengths: bool = False
    layout: int = 0
    opset: int = 14
    outputs: tuple | None = None  # None keeps them all
    fixed_weights: dict = field(default_factory=dict)

    @property
    def weights(self):
        """Each is seeded by its name, so that changing an attribute leaves the weights alone."""
        weights = {}
        width = self.input_size
        for index, layer in enumerate(self.layers):
            d, h = layer.directions, layer.hidden_size
            rows = GATES[layer.op] * h
            shapes = {"W": (d, rows, width), "R": (d, rows, h)}
            if layer.bias:
                shapes["B"] = (d, 2 * rows)
            if layer.peepholes:
                shapes["P"] = (d, 3 * h)
            for letter, source in layer.states.items():
                if source == "learned":
                    shapes[f"learned_{letter}"] = (1, d, h) if self.layout else (d, 1, h)
            for stem, shape in shapes.items():
                name = tensor_name(stem, index)
                bound = shape[-1] ** -0.5 if stem in ("W", "R") else 0.5
                rng = np.random.default_rng(zlib.crc32(name.encode()))
                weights[name] = rng.uniform(-bound, bound, shape).astype(np.float32)
            width = d * h
        return weights | self.fixed_weights

    def _state_shape(self, layer, batch):
        d, h = layer.directions, layer.hidden_size
        return (batch, d, h) if self.layout else (d, batch, h)

    def input_shapes(self, steps, batch):
        shapes = {"x": (*((batch, steps) if self.layout else (steps, batch)), self.input_size)}
        if self.lengths:
            shapes["lengths"] = (batch,)
        for index, layer in enumerate(self.layers):
            for letter, source in layer.states.items():
                if source == "input":
                    shapes[tensor_name(f"{letter}0", index)] = self._state_shape(layer, batch)
        return shapes

    def output_shapes(self, steps, batch):
        d, h = self.layers[-1].directions, self.layers[-1].hidden_size
        shapes = {"y": (batch, steps, d, h) if self.layout else (steps, d, batch, h)}
        for index, layer in enumerate(self.layers):
            for letter in layer.states:
                shapes[tensor_name(f"{letter}n", index)] = self._state_shape(layer, batch)
        return {name: shapes[name] for name in self.outputs or shapes}

    def inputs(self, steps=5, batch=3, lengths=None, seed=0):
        rng = np.random.default_rng([seed, steps, batch])
        inputs = {
            name: rng.standard_normal(shape, np.float32)
            for name, shape in self.input_shapes(steps, batch).items()
        }
        if self.lengths:
            drawn = rng.integers(0, steps + 1, batch) if lengths is None else lengths
            inputs["lengths"] = np.array(drawn, np.int32)
        return inputs

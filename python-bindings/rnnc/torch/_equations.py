"""torch.nn's recurrent layers, written out in the .rnn language."""

import functools
from dataclasses import dataclass

from torch import nn

_LSTM = """\
  i, f, g, o = split({input_sum}{state_bias} + weight_hh_{name} @ h, 4)
  c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
  return {projection}(sigmoid(o) * tanh(c')), c'"""
_GRU = """\
  rx, zx, nx = split({input_sum}, 3)
  rh, zh, nh = split(weight_hh_{name} @ h{state_bias}, 3)
  z = sigmoid(zx + zh)
  return (1 - z) * tanh(nx + sigmoid(rx + rh) * nh) + z * h"""
_ELMAN = "  return %s({input_sum}{state_bias} + weight_hh_{name} @ h)"
_BODIES = {"LSTM": _LSTM, "GRU": _GRU, "RNN_TANH": _ELMAN % "tanh", "RNN_RELU": _ELMAN % "relu"}
_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


@dataclass(frozen=True)
class Stack:
    """All that the equations depend on."""

    mode: str
    input_size: int
    hidden_size: int
    proj_size: int
    num_layers: int
    bias: bool
    bidirectional: bool

    @classmethod
    def of(cls, layer: nn.RNNBase) -> "Stack":
        sizes = (layer.input_size, layer.hidden_size, layer.proj_size, layer.num_layers)
        return _shared(layer.mode, *sizes, layer.bias, layer.bidirectional)

    @functools.cached_property
    def shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """The parameters, in torch.nn's order."""
        gates, state = _GATES[self.mode] * self.hidden_size, self.state_widths["h"]
        shapes: list[tuple[str, tuple[int, ...]]] = []
        for layer in range(self.num_layers):
            below = self.output_size if layer else self.input_size
            for name in self.directions(layer):
                shapes.append((f"weight_ih_{name}", (gates, below)))
                shapes.append((f"weight_hh_{name}", (gates, state)))
                if self.bias:
                    shapes += [(f"bias_ih_{name}", (gates,)), (f"bias_hh_{name}", (gates,))]
                if self.proj_size:
                    shapes.append((f"weight_hr_{name}", (state, self.hidden_size)))
        return shapes

    @functools.cached_property
    def state_widths(self) -> dict[str, int]:
        widths = {"h": self.proj_size or self.hidden_size}
        return widths | {"c": self.hidden_size} if self.mode == "LSTM" else widths

    @property
    def output_size(self) -> int:
        return self.state_widths["h"] * (1 + self.bidirectional)

    def directions(self, layer: int) -> list[str]:
        return [f"l{layer}", f"l{layer}_reverse"][: 1 + self.bidirectional]

    @functools.cached_property
    def cells(self) -> list[str]:
        """In the order of the states' first axis."""
        return [name for layer in range(self.num_layers) for name in self.directions(layer)]


# Equal layers share one Stack, so that its properties are not worked out in every call.
_shared = functools.lru_cache(maxsize=64)(Stack)


def _cell(stack: Stack, name: str, below: str, has_state: bool) -> list[str]:
    states, is_reverse = stack.state_widths, name.endswith("reverse")
    body = _BODIES[stack.mode].format(
        name=name,
        input_sum=f"weight_ih_{name} @ x" + (f" + bias_ih_{name}" if stack.bias else ""),
        state_bias=f" + bias_hh_{name}" if stack.bias else "",
        projection=f"weight_hr_{name} @ " if stack.proj_size else "",
    )
    arguments = ", ".join(f"{state}: [{width}]" for state, width in states.items())
    targets = ", ".join(f"{state}_{name}[t]" for state in states)
    earlier = targets.replace("[t]", "[t+1]" if is_reverse else "[t-1]")
    lines = [f"cell {name}(x: [D], {arguments}) {{\n{body}\n}}"]
    lines.append(f"{targets} = {name}({below}, {earlier})")
    for state, width in states.items():
        if has_state:
            lines.append(f"input {state}0_{name}: [{width}]")
            lines.append(f"init {state}_{name} = {state}0_{name}")
        end = "first" if is_reverse else "last"
        lines.append(f"output {state}n_{name} = {end}({state}_{name})")
    return lines


@functools.lru_cache(maxsize=64)
def source_of(stack: Stack, has_state: bool, has_lengths: bool, has_dropout: bool) -> bytes:
    lines = ["rnn 1", "axis t: T", f"input x[t]: [{stack.input_size}]"]
    lines += ["lengths lengths"] if has_lengths else []
    lines += [f"param {name}: {list(shape)}" for name, shape in stack.shapes]
    below, finals = "x[t]", []
    for layer in range(stack.num_layers):
        if has_dropout and layer > 0:
            lines.append(f"input mask{layer}[t]: [{stack.output_size}]")
            lines.append(f"kept{layer}[t] = {below} * mask{layer}[t]")
            below = f"kept{layer}[t]"
        for name in stack.directions(layer):
            finals += _cell(stack, name, below, has_state)
        below = f"concat({', '.join(f'h_{name}[t]' for name in stack.directions(layer))})"
    return "\n".join([*lines, f"output y = {below}", *finals]).encode()

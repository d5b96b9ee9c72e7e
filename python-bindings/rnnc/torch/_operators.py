"""ATen's operators in the .rnn language.

A rule takes the operator's own arguments, with a Vector for each tensor, and gives an expression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._native import Error


@dataclass(frozen=True)
class Vector:
    """One value for each row. A matrix, in a product, is a Vector with its name alone."""

    text: str
    width: int

    def __format__(self, _: str) -> str:
        return self.text


def _along_channels(dims: int | Sequence[int] | None) -> None:
    if dims not in (1, -1, [1], [-1]):
        raise Error("it works across the rows of the batch")


def _clamp(x: Vector, min: Any = None, max: Any = None) -> str:
    text = f"{x}" if min is None else f"max({x}, {min})"
    return text if max is None else f"min({text}, {max})"


def _power(x: Vector, exponent: Any) -> str:
    if exponent in (0.5, 1, 2, 3, 4):
        return f"sqrt({x})" if exponent == 0.5 else " * ".join([x.text] * int(exponent))
    if isinstance(exponent, int | float) and exponent < 0:
        return f"1 / ({_power(x, -exponent)})"
    raise Error(f"the exponent {exponent} is not supported")


def _reduction(function: str) -> Callable[..., str]:
    def rule(x: Vector, dim: Any = None, keepdim: bool = False) -> str:
        _along_channels(dim)
        return f"{function}({x})"

    return rule


def _variance(x: Vector, dim: Any = None, correction: Any = None, keepdim: bool = False) -> str:
    _along_channels(dim)
    count = x.width - (1 if correction is None else correction)
    return f"sum(({x} - mean({x})) * ({x} - mean({x}))) / {count}"


def _layer_norm(x: Vector, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> list[str]:
    _along_channels(-len(shape))
    text = f"({x} - mean({x})) / sqrt({_variance(x, 1, 0)} + {eps})"
    return [text + (f" * {weight}" if weight else "") + (f" + {bias}" if bias else "")]


def _softmax(x: Vector, dim: int, _: bool) -> str:
    _along_channels(dim)
    return f"exp({x} - max({x})) / sum(exp({x} - max({x})))"


def _slice(x: Vector, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> str:
    if dim == 0 and not start and step == 1:
        return f"{x}"  # The tracer checks that all rows remain.
    _along_channels(dim)
    first, stop, _ = slice(start, end).indices(x.width)
    if step != 1 or first >= stop:
        raise Error("its slice is strided or empty")
    return f"slice({x}, {first}, {stop})"


def _split(x: Vector, sizes: int | Sequence[int], dim: int = 0) -> list[str]:
    widths = [sizes] * -(-x.width // sizes) if isinstance(sizes, int) else sizes
    return [_slice(x, dim, sum(widths[:i]), sum(widths[: i + 1])) for i in range(len(widths))]


def _concat(parts: Sequence[Vector], dim: int = 0) -> str:
    _along_channels(dim)
    return f"concat({', '.join(part.text for part in parts)})"


def _scaled(factor: Any, x: Any) -> str:
    return f"{x}" if factor == 1 else f"{factor} * ({x})"


def _softplus(x: Vector, beta: float = 1, threshold: float = 20) -> str:
    if threshold < 20:
        raise Error("its threshold is below the default")
    return _scaled(1 / beta, f"softplus({_scaled(beta, x)})")


def _unchanged(x: Vector, *_: Any, **__: Any) -> str:
    """The tracer checks that the rows and channels are as they were."""
    return f"{x}"


RULES: dict[str, Callable[..., str | list[str]]] = {
    **{
        name: f"{name}({{}})".format
        for name in ("sigmoid", "tanh", "relu", "exp", "log", "sqrt", "abs")
    },
    **dict.fromkeys(("clone", "alias", "view", "_unsafe_view", "unsqueeze", "squeeze"), _unchanged),
    **dict.fromkeys(("split", "unsafe_split", "split_with_sizes"), _split),
    **{name: _reduction(name.lstrip("a")) for name in ("sum", "mean", "amax", "amin")},
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "add": lambda a, b, alpha=1: f"{a} + {_scaled(alpha, b)}",
    "sub": lambda a, b, alpha=1: f"{a} - {_scaled(alpha, b)}",
    "rsub": lambda a, b, alpha=1: f"{b} - {_scaled(alpha, a)}",
    "mul": lambda a, b: f"{a} * {b}",
    "div": lambda a, b: f"{a} / {b}",
    "neg": lambda x: f"-{x}",
    "reciprocal": lambda x: f"1 / {x}",
    "rsqrt": lambda x: f"1 / sqrt({x})",
    "maximum": lambda a, b: f"max({a}, {b})",
    "minimum": lambda a, b: f"min({a}, {b})",
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "hardsigmoid": lambda x: f"min(max({x} / 6 + 0.5, 0), 1)",
    "leaky_relu": lambda x, slope=0.01: f"{slope} * {x} + {1 - slope} * relu({x})",
    "silu": lambda x: f"{x} * sigmoid({x})",
    "log_sigmoid_forward": lambda x: [f"-softplus(-{x})"],
    "lerp": lambda a, b, weight: f"{a} + {weight} * ({b} - {a})",
    "addcmul": lambda a, b, c, value=1: f"{a} + {_scaled(value, f'{b} * {c}')}",
    "mm": lambda x, matrix: f"{matrix} @ {x}",
    "addmm": lambda bias, x, matrix, beta=1, alpha=1: (
        f"{_scaled(alpha, f'{matrix} @ {x}')} + {_scaled(beta, bias)}"
    ),
    "pow": _power,
    "softplus": _softplus,
    "var": _variance,
    "std": lambda *args, **keywords: f"sqrt({_variance(*args, **keywords)})",
    "native_layer_norm": _layer_norm,
    "_softmax": _softmax,
    "slice": _slice,
    "cat": _concat,
}

"""ATen's operators in the .rnn language, with PyTorch's gradients at ties and kinks.

A rule takes the operator's own arguments, with a Value for each tensor, and gives an expression.
Truth values are 0 and 1.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .._native import Error
from ._values import Groups, Value


def _scaled(factor: Any, x: Any) -> str:
    return f"{x}" if factor == 1 else f"{factor} * ({x})"


def _is_set(x: Any) -> str:
    return f"(1 - ({x} == 0))"


def _shared(function: str, a: Any, b: Any) -> str:
    """`max` or `min`, whose operands share the gradient at a tie."""
    return f"where({a} == {b}, 0.5 * {a} + 0.5 * {b}, {function}({a}, {b}))"


def _between(x: Any, low: Any, high: Any) -> str:
    """Has slope 0 at a bound, since the second operand wins a tie."""
    return f"min(max({x}, {low}), {high})"


def _within(x: Any, low: Any, high: Any) -> str:
    """Has slope 1 at a bound."""
    return f"where({x} < {low}, {low}, where({x} > {high}, {high}, {x}))"


@functools.cache
def _slope_at_bound(is_tensor: bool) -> float:
    """PyTorch's versions differ in this."""
    with torch.enable_grad():
        x = torch.zeros((), requires_grad=True)
        return float(torch.autograd.grad(x.clamp(torch.zeros(()) if is_tensor else 0), x)[0])


def _bound(function: str, x: str, bound: Any) -> str:
    slope = _slope_at_bound(isinstance(bound, Value))
    if slope == 0.5:
        return _shared(function, x, bound)
    if slope == 0:
        return f"{function}({x}, {bound})"
    return f"where({x} {'<' if function == 'max' else '>'} {bound}, {bound}, {x})"


def _clamp(x: Value, min: Any = None, max: Any = None) -> str:
    text = f"{x}" if min is None else _bound("max", f"{x}", min)
    text = text if max is None else _bound("min", text, max)
    if isinstance(min, Value) and isinstance(max, Value):
        return f"where({min} == {max}, {_within(x, min, max)}, {text})"
    return text


def _is_whole(x: Any) -> str:
    return f"(floor({x}) == {x})"


def _any_power(x: Any, exponent: Any) -> str:
    """Its own derivative fails at 0."""
    size = f"exp({exponent} * log(where({_is_whole(exponent)}, abs({x}), {x})))"
    is_negative = f"({x} < 0) * (1 - {_is_whole(f'{exponent} / 2')})"
    return f"where({exponent} == 0, 1, (1 - 2 * {is_negative}) * {size})"


def _power_of_number(x: Value, exponent: float) -> str:
    if exponent == 0:
        return f"where({x} == 0, 1, 1)"
    if abs(exponent) == 0.5 or abs(exponent) in range(1, 17):
        text = f"sqrt({x})" if abs(exponent) == 0.5 else " * ".join([x.text] * int(abs(exponent)))
        return text if exponent > 0 else f"1 / ({text})"
    if exponent % 1:
        return f"exp({exponent} * log({x}))"
    return f"exp({exponent} * log(abs({x})))" + (f" * {_sign(x)}" if exponent % 2 else "")


def _power(x: Any, exponent: Any) -> str:
    if not isinstance(exponent, Value):
        text = _power_of_number(x, exponent)
        if "log(" not in text:
            return text
        slope = f"{exponent} * ({_power_of_number(x, exponent - 1)})"
        return f"with_gradient({text}, {x}, gradient * ({slope}))"
    if not isinstance(x, Value) and x > 0:
        return f"exp({math.log(x)} * {exponent})"
    if not isinstance(x, Value):
        raise Error("its base is a number that is not positive")
    text = _any_power(x, exponent)
    to_base = f"gradient * {exponent} * {_any_power(x, f'({exponent} - 1)')}"
    to_base = f"where({exponent} == 0, 0, {to_base})"
    to_exponent = f"where(({x} == 0) * (1 - ({exponent} < 0)), 0, gradient * {text} * log({x}))"
    return f"with_gradient({text}, {x}, {to_base}, {exponent}, {to_exponent})"


def _sign(x: Any) -> str:
    return f"(({x} > 0) - ({x} < 0))"


def _truncated(x: Any) -> str:
    return f"where({x} < 0, -floor(-{x}), floor({x}))"


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> str:
    if rounding_mode is not None:
        raise Error("its rounding_mode is not supported")
    return f"{a} / {b}"


def _round(x: Value, decimals: int = 0) -> str:
    return f"round({x} * {10.0**decimals}) / {10.0**decimals}" if decimals else f"round({x})"


def _softplus(x: Value, beta: float = 1, threshold: float = 20) -> str:
    text = _scaled(1 / beta, f"softplus({_scaled(beta, x)})")
    # From 20 on, float32 cannot tell the two apart.
    return text if threshold >= 20 else f"where({_scaled(beta, x)} > {threshold}, {x}, {text})"


def _elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> str:
    below = _scaled(alpha, f"expm1({_scaled(input_scale, f'where({x} > 0, 0, {x})')})")
    return _scaled(scale, f"where({x} > 0, {x}, {below})")


def _gelu(x: Value, approximate: str = "none") -> str:
    if approximate == "none":
        return f"0.5 * {x} * (1 + erf({math.sqrt(0.5)} * {x}))"
    # 1 + tanh(u) is 2 sigmoid(2u), which does not cancel.
    return f"{x} * sigmoid({math.sqrt(8 / math.pi)} * ({x} + 0.044715 * {x} * {x} * {x}))"


def _hardsigmoid(x: Value) -> str:
    return f"({_between(x, -3, 3)} + 3) / 6"


def _logit(x: Value, eps: float | None = None) -> str:
    inside = f"{x}" if eps is None else _within(x, eps, 1 - eps)
    return f"log({inside} / (1 - {inside}))"


def _logaddexp(a: Value, b: Value) -> str:
    gap = f"where({a} == {b}, 0, -abs({a} - {b}))"
    return f"{_shared('max', a, b)} + log1p(exp({gap}))"


def _nan_to_num(x: Value, nan: Any = None, posinf: Any = None, neginf: Any = None) -> str:
    most = torch.finfo(torch.float32).max
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    finite = f"where({x} == inf, {high}, where({x} == -inf, {low}, {x}))"
    return f"where({x} == {x}, {finite}, {nan or 0})"


def _lerp(a: Value, b: Value, weight: Any) -> str:
    return f"{a} + {weight} * ({b} - {a})"


def _convert(x: Value, dtype: Any = None, **_: Any) -> str:
    """The translation turns what is to be a truth value into one."""
    return _truncated(x) if dtype in (torch.int32, torch.int64) else f"{x}"


_UNARY = ["sigmoid", "tanh", "relu", "exp", "log", "sqrt", "abs", "sin", "cos", "log1p", "expm1"]
_UNARY += ["erf", "floor", "detach"]

# These give 0 or 1.
TESTS: dict[str, Callable[..., str]] = {
    "lt": lambda a, b: f"{a} < {b}",
    "gt": lambda a, b: f"{a} > {b}",
    "eq": lambda a, b: f"{a} == {b}",
    "le": lambda a, b: f"({a} < {b}) + ({a} == {b})",
    "ge": lambda a, b: f"({a} > {b}) + ({a} == {b})",
    "ne": lambda a, b: f"1 - ({a} == {b})",
    "isnan": lambda x: f"1 - ({x} == {x})",
    "isinf": lambda x: f"abs({x}) == inf",
    "logical_not": lambda x: f"{x} == 0",
    "logical_and": lambda a, b: f"{_is_set(a)} * {_is_set(b)}",
    "logical_or": lambda a, b: f"1 - ({a} == 0) * ({b} == 0)",
    "logical_xor": lambda a, b: f"1 - (({a} == 0) == ({b} == 0))",
}

ELEMENTWISE: dict[str, Callable[..., str]] = {
    **{name: f"{name}({{}})".format for name in _UNARY},
    **TESTS,
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    **dict.fromkeys(("sign", "sgn"), _sign),
    "_to_copy": _convert,
    "add": lambda a, b, alpha=1: f"{a} + {_scaled(alpha, b)}",
    "sub": lambda a, b, alpha=1: f"{a} - {_scaled(alpha, b)}",
    "rsub": lambda a, b, alpha=1: f"{b} - {_scaled(alpha, a)}",
    "mul": lambda a, b: f"{a} * {b}",
    "div": _divide,
    "neg": lambda x: f"-{x}",
    "reciprocal": lambda x: f"1 / {x}",
    "rsqrt": lambda x: f"1 / sqrt({x})",
    "pow": _power,
    "lerp": _lerp,
    "addcmul": lambda a, b, c, value=1: f"{a} + {_scaled(value, f'{b} * {c}')}",
    "addcdiv": lambda a, b, c, value=1: f"{a} + {_scaled(value, f'{b} / {c}')}",
    "exp2": lambda x: f"exp({math.log(2)} * {x})",
    "log2": lambda x: f"log({x}) / {math.log(2)}",
    "log10": lambda x: f"log({x}) / {math.log(10)}",
    "logit": _logit,
    "logaddexp": _logaddexp,
    "tan": lambda x: f"sin({x}) / cos({x})",
    "sinh": lambda x: f"0.5 * (expm1({x}) - expm1(-{x}))",
    "cosh": lambda x: f"0.5 * (exp({x}) + exp(-{x}))",
    "ceil": lambda x: f"-floor(-{x})",
    "round": _round,
    "trunc": _truncated,
    "frac": lambda x: f"{x} - {_truncated(x)}",
    "heaviside": lambda x, at_zero: f"where({x} == 0, {at_zero}, {x} > 0)",
    "nan_to_num": _nan_to_num,
    "where": lambda condition, a, b: f"where({condition}, {a}, {b})",
    "masked_fill": lambda x, mask, value: f"where({mask}, {value}, {x})",
    "maximum": functools.partial(_shared, "max"),
    "minimum": functools.partial(_shared, "min"),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "hardtanh": lambda x, low=-1, high=1: _between(x, low, high),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: f"{x} * {_hardsigmoid(x)}",
    "hardshrink": lambda x, size=0.5: f"where((abs({x}) < {size}) + (abs({x}) == {size}), 0, {x})",
    "softshrink": lambda x, size=0.5: f"relu({x} - {size}) - relu(-{size} - {x})",
    "threshold": lambda x, low, value: f"where(({x} < {low}) + ({x} == {low}), {value}, {x})",
    "leaky_relu": lambda x, slope=0.01: f"where({x} > 0, {x}, {slope} * {x})",
    "_prelu_kernel": lambda x, slope: f"where({x} > 0, {x}, {slope} * {x})",
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "silu": lambda x: f"{x} * sigmoid({x})",
    "mish": lambda x: f"{x} * tanh(softplus({x}))",
    "softplus": _softplus,
    "log_sigmoid_forward": lambda x: f"-softplus(-{x})",
}


def _root(square: str) -> str:
    """Has slope 0 at 0, where that of `sqrt` is infinite."""
    return f"where({square} == 0, 0, sqrt(where({square} == 0, 1, {square})))"


def _centred(x: Groups) -> str:
    return f"({x} - {x.reduce('mean')})"


def _variance(x: Groups, correction: Any = None) -> str:
    count = max(x.count - (1 if correction is None else correction), 0)
    return f"{x.reduce('sum', f'{_centred(x)} * {_centred(x)}')} / {count}"


def _deviation(x: Groups, correction: Any = None) -> str:
    return _root(_variance(x, correction))


def _norm(x: Groups, ord: Any = 2) -> str:
    if ord in (0, 1, math.inf, -math.inf):
        inner = _is_set(x) if ord == 0 else f"abs({x})"
        return x.reduce("sum" if ord in (0, 1) else "max" if ord > 0 else "min", inner)
    if ord == 2:
        return _root(x.reduce("sum", f"{x} * {x}"))
    if ord < 1:
        raise Error(f"the order {ord} is not supported")
    terms = x.reduce("sum", f"where({x} == 0, 0, exp({ord} * log(where({x} == 0, 1, abs({x})))))")
    return f"where({terms} == 0, 0, exp(log(where({terms} == 0, 1, {terms})) / {ord}))"


def _layer_norm(x: Groups, weight: Any, bias: Any, eps: float) -> list[str]:
    text = f"{_centred(x)} / sqrt({_variance(x, 0)} + {eps})"
    return [text + (f" * {weight}" if weight else "") + (f" + {bias}" if bias else "")]


def _glu(x: Groups) -> str:
    half = x.count // 2
    linear, gate = (x.value.sliced(x.axes[0], first, half) for first in (0, half))
    return f"{linear} * sigmoid({gate})"


def _extreme(function: str, sign: str) -> Callable[..., str | list[str]]:
    def rule(x: Groups, has_index: bool) -> str | list[str]:
        if not has_index:
            return x.reduce(function)
        # The first of equals takes the whole gradient.
        index = x.reduce("argmax", f"{sign}{x}")
        return [x.reduce("sum", f"where({x.places()} == {index}, {x}, 0)"), index]

    return rule


def _reduction(function: str) -> Callable[[Groups], str]:
    return lambda x: x.reduce(function)


# A rule here takes the groups along the operator's `dim`, and its further arguments by name.
# It keeps the axes, and gives a list where the operator has several results.
ALONG_CHANNELS: dict[str, Callable[..., str | list[str]]] = {
    **{name: _reduction(name) for name in ("sum", "mean", "logsumexp", "argmax")},
    "argmin": lambda x: x.reduce("argmax", f"-{x}"),
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max", ""),
    "min": _extreme("min", "-"),
    "any": lambda x: x.reduce("max", _is_set(x)),
    "all": lambda x: x.reduce("min", _is_set(x)),
    "var": _variance,
    "std": _deviation,
    "var_mean": lambda x, correction: [_variance(x, correction), x.reduce("mean")],
    "std_mean": lambda x, correction: [_deviation(x, correction), x.reduce("mean")],
    "linalg_vector_norm": _norm,
    "_softmax": lambda x: f"softmax({x}, axis={x.axes[0]})",
    "_log_softmax": lambda x: f"log_softmax({x}, axis={x.axes[0]})",
    "native_layer_norm": _layer_norm,
    "glu": _glu,
}

# These only move elements, so running them on the elements' numbers shows what they do.
REARRANGING = {
    *("alias", "clone", "copy", "view", "_unsafe_view", "squeeze", "unsqueeze", "expand"),
    *("t", "transpose", "permute", "slice", "select", "flip", "roll", "repeat", "cat", "stack"),
    *("split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes", "unbind"),
    *("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"),
    *("diagonal", "unfold", "overwrite"),
}

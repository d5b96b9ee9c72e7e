"""torch.nn's recurrent layers, which run on compiled code wherever that is possible.

Every other call goes to the stock forward, which also raises the errors for bad arguments.
"""

from abc import ABCMeta
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import fx, nn
from torch.nn.utils.parametrize import is_parametrized
from torch.nn.utils.rnn import PackedSequence

from ._equations import Stack
from ._modes import are_plain, is_unobserved, outside_dynamo
from ._stacks import Call

AnyModule = TypeVar("AnyModule", bound=nn.Module)


def _stock_class(cls: type) -> type:
    """The class of torch.nn that `cls` stands in for. Any other stands for itself."""
    stock: type = vars(cls).get("_stands_in_for", cls)
    return stock


class _StandIn(ABCMeta):
    """Makes a layer's class equal to its stock class, though not identical.

    quantize_dynamic and its like look modules up by their exact type, and silently pass over any
    other. It derives from ABCMeta only so that a subclass may have abstract bases too.
    """

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and _stock_class(cls) is _stock_class(other)

    def __hash__(cls) -> int:
        return type.__hash__(_stock_class(cls))

    # ABCMeta's caches go by equality, and would take a stock layer for one of these.
    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(cls, subclass)

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls, instance)


def _batch_shape(layer: nn.RNNBase, given: Any) -> tuple[int, ...] | None:
    """(N,), or () if there is no batch axis. None for an input that compiled code does not take."""
    is_packed = isinstance(given, PackedSequence)
    data = given.data if is_packed else given
    if not are_plain([data]) or data.dim() not in ((2,) if is_packed else (2, 3)):
        return None
    if data.shape[-1] != layer.input_size or data.numel() == 0:
        return None
    if is_packed:
        return (int(given.batch_sizes[0]),) if given.batch_sizes.sum() == len(data) else None
    return () if data.dim() == 2 else (data.shape[0 if layer.batch_first else 1],)


def _are_states(states: Any, stack: Stack, batch: tuple[int, ...]) -> bool:
    if not isinstance(states, tuple | list) or not are_plain(states):
        return False
    shapes = [(len(stack.cells), *batch, width) for width in stack.state_widths.values()]
    return [state.shape for state in states] == shapes


def _weights(layer: nn.RNNBase) -> Sequence[Any]:
    """Finds them as the stock forward does, since a parametrization may count its evaluations."""
    before = layer._flat_weights, layer._flat_weight_refs
    layer._update_flat_weights()
    weights = layer._flat_weights
    if weights is not before[0] and is_parametrized(layer):
        # A layer that held on to computed weights could not be deep-copied.
        layer._flat_weights, layer._flat_weight_refs = before
    return weights


def _try_compiled(layer: "_DropIn", given: Any, hx: Any) -> tuple[Any, Any] | None:
    """The layer's results, or None if the call is one for the stock code."""
    if not is_unobserved() or torch.is_autocast_enabled("cpu"):
        return None
    stack, batch = Stack.of(layer), _batch_shape(layer, given)
    is_lstm = stack.mode == "LSTM"
    states = () if hx is None else hx if is_lstm else (hx,)
    if batch is None or not (hx is None or _are_states(states, stack, batch)):
        return None
    weights = _weights(layer)
    if not are_plain(weights) or [w.shape for w in weights] != [s for _, s in stack.shapes]:
        return None
    call = Call(stack, weights, layer.schedule, layer.dropout if layer.training else 0)
    if isinstance(given, PackedSequence):
        y: Any
        y, finals = call.packed(given, states)
    else:
        y, finals = call.dense(given, states, layer.batch_first)
    return y, tuple(finals) if is_lstm else finals[0]


class _DropIn(nn.RNNBase, metaclass=_StandIn):
    schedule = "auto"

    def forward(self, input: Any, hx: Any = None) -> Any:
        # Dynamo leaves stock layers out of its graphs, unless torch.export or the user asks.
        if torch.compiler.is_dynamo_compiling() and torch._dynamo.config.allow_rnn:
            return super().forward(input, hx)
        return outside_dynamo(_DropIn._forward_eagerly, self, input, hx)

    def _forward_eagerly(self, input: Any, hx: Any) -> Any:
        return _try_compiled(self, input, hx) or super().forward(input, hx)

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        # torch.fx keeps a stock layer as one node, but would trace into one from another package.
        for value in (*args, *kwargs.values()):
            if isinstance(value, fx.Proxy) and isinstance(value.tracer, fx.Tracer):
                path = value.tracer.path_of_module(self)
                return value.tracer.create_proxy("call_module", path, args, kwargs)
        # Dynamo fails on super() in a layer that it leaves out.
        return nn.Module._call_impl(self, *args, **kwargs)

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript gets a stock layer with the same parameters."""
        stock = _stock_class(type(self))
        if stock is type(self):
            return self
        twin: nn.Module = object.__new__(stock)
        vars(twin).update(vars(self))
        return twin


class LSTM(_DropIn, nn.LSTM):
    _stands_in_for = nn.LSTM


class GRU(_DropIn, nn.GRU):
    _stands_in_for = nn.GRU


class RNN(_DropIn, nn.RNN):
    _stands_in_for = nn.RNN


def convert(module: AnyModule) -> AnyModule:
    """Turn every nn.LSTM, nn.GRU and nn.RNN in `module`, or `module` itself, into rnnc's.

    It works in place, so that parameters, hooks and optimisers stay as they are. A subclass may
    have its own forward, and is left alone.
    """
    compiled: dict[type, type[nn.Module]] = {nn.LSTM: LSTM, nn.GRU: GRU, nn.RNN: RNN}
    for layer in module.modules():
        layer.__class__ = compiled.get(type(layer), type(layer))
    return module

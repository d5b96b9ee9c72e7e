"""Tells ordinary eager calls from those that PyTorch traces or transforms.

Compiled code works on a tensor's memory, unseen by PyTorch. A tracer would take its results for
constants, and a transform's tensors have no memory to give.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar, TypeVarTuple

import torch
from torch import Tensor, nn
from torch._compile import _disable_dynamo
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext
from torch.utils.module_tracker import ModuleTracker

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
_KEYS = torch._C._TorchDispatchModeKey
_TRACING_MODES = {
    _KEYS.PROXY: "make_fx",
    _KEYS.FAKE: "FakeTensorMode",
    _KEYS.FUNCTIONAL: "FunctionalTensorMode",
}


def active_tracer() -> str | None:
    """The name of the tracer or transform that this call runs under."""
    if torch._C._is_tracing():
        return "torch.onnx.export" if torch.onnx.is_in_onnx_export() else "torch.jit.trace"
    if torch.compiler.is_compiling():
        return "torch.export"
    if torch._C._are_functorch_transforms_active():
        return "torch.func"
    if torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch):
        return "make_fx"
    if torch._C._len_torch_dispatch_stack():
        for key, name in _TRACING_MODES.items():
            if torch._C._get_dispatch_mode(key) is not None:
                return name
    return None


def tracks_modules() -> bool:
    """Whether a ModuleTracker, which FlopCounterMode uses, has put its hooks on every module."""
    hooks = nn.modules.module._global_forward_pre_hooks.values()
    return any(isinstance(getattr(hook, "__self__", None), ModuleTracker) for hook in hooks)


def is_unobserved() -> bool:
    """Whether nothing traces, transforms or watches PyTorch's operators."""
    if active_tracer() or torch._C._len_torch_dispatch_stack() or forward_ad._current_level >= 0:
        return False
    # A default device is a mode too, but changes only where new tensors are made.
    return not torch._C._is_torch_function_mode_enabled() or all(
        isinstance(mode, DeviceContext) for mode in _get_current_function_mode_stack()
    )


def are_plain(values: Iterable[object]) -> bool:
    """Whether all are dense float32 tensors on the CPU, and of no subclass."""
    return all(
        (type(value) is nn.Parameter or type(value) is Tensor)
        and value.dtype is torch.float32
        and value.is_cpu
        and value.layout is torch.strided
        and not value.is_nested
        for value in values
    )


def has_memory(tensor: Tensor) -> bool:
    """False for a tensor that only stands for others, such as a fake or a batched one."""
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return torch._C._has_storage(tensor) and not is_wrapper


@_disable_dynamo
def _call_uncompiled(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    return function(*arguments)


def outside_dynamo(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Calls `function` eagerly. Under torch.compile it runs between two graphs."""
    # Asking first spares other programs the import of Dynamo.
    if torch.compiler.is_dynamo_compiling():
        return _call_uncompiled(function, *arguments)
    return function(*arguments)

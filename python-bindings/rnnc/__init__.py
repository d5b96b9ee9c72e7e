"""Compile recurrent networks into native libraries, and run them."""

from importlib import import_module
from types import ModuleType

from ._compile import compile
from ._model import Model, load
from ._native import Error, State

__all__ = ["Error", "Model", "State", "compile", "load"]


def __getattr__(name: str) -> ModuleType:
    # On first use, since they need packages that the rest does not.
    if name in ("onnx_backend", "torch"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

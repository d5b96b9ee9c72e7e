"""Compile recurrent networks into native libraries, and run them."""

from importlib import import_module
from types import ModuleType

from ._compile import compile
from ._model import Model, load
from ._native import Error

__all__ = ["Error", "Model", "compile", "load"]


def __getattr__(name: str) -> ModuleType:
    # On first use, since it needs a package that rnnc does not.
    if name == "onnx_backend":
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

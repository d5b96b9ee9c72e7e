"""Compile recurrent networks into native libraries, and run them."""

from ._compile import compile
from ._model import Model, load
from ._native import Error

__all__ = ["Error", "Model", "compile", "load"]

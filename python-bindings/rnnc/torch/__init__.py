"""Recurrent layers for PyTorch that train on compiled forward and backward code."""

from ._ctc import ctc_loss
from ._custom import Recurrent, from_source
from ._export import export
from ._stock import GRU, LSTM, RNN, convert

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "convert", "ctc_loss", "export", "from_source"]

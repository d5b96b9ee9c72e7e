"""Calls a compiled Network through its generated C API."""

import ctypes
from enum import IntEnum

import numpy as np

GUARD_FLOATS = 64


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    TOO_LARGE = 2
    INVALID_DATA = 3


class CallFailed(Exception):
    def __init__(self, status, message):
        super().__init__(f"status {status}: {message}")
        self.status, self.message = status, message


class Context:
    """One context of libNAME.so, for a network of layout 0. Use it in a `with` statement."""

    def __init__(self, path, network, max_steps, max_batch, threads=0):
        self.network = network
        self.library = ctypes.CDLL(str(path))
        self.prefix = path.stem.removeprefix("lib")
        self.handle = ctypes.c_void_p()
        sizes = map(ctypes.c_int64, (max_steps, max_batch))
        self._check(self._call("create", ctypes.byref(self.handle), threads, *sizes))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call("destroy", self.handle, returns=None)

    def _call(self, function, *arguments, returns=ctypes.c_int):
        symbol = self.library[f"{self.prefix}_{function}"]
        symbol.restype = returns
        return symbol(*arguments)

    def _check(self, status):
        if status != Status.OK:
            message = self._call("message", self.handle, status, returns=ctypes.c_char_p)
            raise CallFailed(status, message.decode())

    def run(self, inputs):
        """Outputs start as NaN, between guards that must stay so; inputs must stay unchanged."""
        steps, batch, _ = inputs["x"].shape
        copies = {name: inputs[name].copy() for name in self.network.input_shapes(steps, batch)}
        outputs, guards = {}, []
        for name, shape in self.network.output_shapes(steps, batch).items():
            buffer = np.full(np.prod(shape) + 2 * GUARD_FLOATS, np.nan, np.float32)
            outputs[name] = buffer[GUARD_FLOATS:-GUARD_FLOATS].reshape(shape)
            guards += [buffer[:GUARD_FLOATS], buffer[-GUARD_FLOATS:]]
        pointers = [ctypes.c_void_p(a.ctypes.data) for a in (*copies.values(), *outputs.values())]
        self._check(self._call("run", self.handle, *map(ctypes.c_int64, (steps, batch)), *pointers))
        assert np.isnan(guards).all(), "wrote outside an output"
        np.testing.assert_equal(copies, inputs, "wrote to an input")
        return outputs

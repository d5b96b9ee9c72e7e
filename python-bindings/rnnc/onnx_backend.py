"""rnnc behind ONNX's standard backend interface. It needs the `onnx` package."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnx.backend import base

from ._compile import compile
from ._model import Model
from ._native import Error

Arrays = dict[str, NDArray[Any]]


class BackendRep(base.BackendRep):
    """Compiles at the first call, and again when an input that it had to fix changes.

    An input's shape or value is fixed only when the compiler asks for that.
    """

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        initialized = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [value.name for value in model.graph.input if value.name not in initialized]
        self._outputs = [value.name for value in model.graph.output]
        self._serialized = model.SerializeToString()
        self._options = options
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._constants: Arrays = {}
        self._model: Model | None = None

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if kwargs:
            raise Error(f"unknown arguments: {', '.join(kwargs)}")
        arrays = self._name(inputs)
        if self._model is None or not self._fits(arrays):
            self._model = None
            self._model = self._compile(arrays)
        results = self._model.run({k: v for k, v in arrays.items() if k not in self._constants})
        outputs: Any = base.namedtupledict("Outputs", self._outputs)
        named: tuple[Any, ...] = outputs(*map(results.get, self._outputs))
        return named

    def _name(self, inputs: Any) -> Arrays:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(self._inputs):
                raise Error(f"the model takes {len(self._inputs)} inputs, not {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        if missing := [name for name in self._inputs if name not in inputs]:
            raise Error(f"input '{missing[0]}' is missing")
        return {name: np.asarray(value) for name, value in inputs.items()}

    def _fits(self, arrays: Arrays) -> bool:
        return all(arrays[name].shape == shape for name, shape in self._shapes.items()) and all(
            np.array_equal(arrays[name], value) for name, value in self._constants.items()
        )

    def _compile(self, arrays: Arrays) -> Model:
        self._shapes = {name: arrays[name].shape for name in self._shapes}
        self._constants = {name: arrays[name].copy() for name in self._constants}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(self._serialized)
            while True:
                try:
                    return compile(
                        path, shapes=self._shapes, constants=self._constants, **self._options
                    )
                except Error as error:
                    if not self._follow_advice(str(error), arrays):
                        raise

    def _follow_advice(self, message: str, arrays: Arrays) -> bool:
        before = len(self._shapes) + len(self._constants)
        for name, array in arrays.items():
            if f"--const {name}=" in message:
                self._constants[name] = array.copy()
            if f"--shape {name}=" in message or name in self._constants:
                self._shapes[name] = array.shape
        return len(self._shapes) + len(self._constants) > before


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords go to `rnnc.compile`."""
        if not cls.supports_device(device):
            raise Error(f"rnnc runs on the CPU, not on {device}")
        return BackendRep(model, **kwargs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

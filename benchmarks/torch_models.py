"""The PyTorch side of the benchmark. Import it only where PyTorch is needed: it is slow to load."""

import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmarks.engines import Arrays, Runner

if TYPE_CHECKING:
    from benchmarks.stacks import Stack


def stack_module(stack: "Stack") -> torch.nn.Module:
    """The same weights in every process."""
    kind = getattr(torch.nn, stack.cell)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        module: torch.nn.Module = kind(
            stack.hidden, stack.hidden, stack.layers, bidirectional=stack.directions == 2
        )
    return module.eval()


def export_stack(stack: "Stack", path: Path) -> None:
    states = ["hn", "cn"] if stack.cell == "LSTM" else ["hn"]
    sequence = {0: "T", 1: "N"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the exporter's age, and of batches other than 1
        torch.onnx.export(
            stack_module(stack),
            (torch.zeros(2, 1, stack.hidden),),
            path,
            input_names=["x"],
            output_names=["y", *states],
            dynamic_axes={"x": sequence, "y": sequence} | {name: {1: "N"} for name in states},
            dynamo=False,  # the torch.export-based exporter needs onnxscript
        )


class Amplifier(torch.nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(1, hidden), torch.nn.Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.head(self.lstm(x)[0])
        return y


def export_amplifier(hidden: int, graph: Path, weights: Path) -> None:
    """Writes the ONNX file, and the same weights as the .rnn form names them."""
    torch.manual_seed(0)
    module = Amplifier(hidden).eval()
    with warnings.catch_warnings(action="ignore"):  # of the exporter's age
        torch.onnx.export(
            module,
            (torch.zeros(2, 1, 1),),
            graph,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": {0: "T"}, "y": {0: "T"}},
            dynamo=False,
        )
    w, u, input_bias, state_bias, v, d = module.state_dict().values()
    save_file({"W": w, "U": u, "b": input_bias + state_bias, "V": v, "d": d}, weights)


def load_stack(stack: "Stack", threads: int) -> Runner:
    torch.set_num_threads(threads)
    module = stack_module(stack)

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        y, state = module(torch.from_numpy(inputs["x"]))
        if stack.cell == "LSTM":
            return {"y": y.numpy(), "hn": state[0].numpy(), "cn": state[1].numpy()}
        return {"y": y.numpy(), "hn": state.numpy()}

    return run


def layer_norm_lstm(xs: Tensor, w: Tensor, u: Tensor, g: list[Tensor], b: list[Tensor]) -> Tensor:
    """One layer, in the subset of Python that TorchScript compiles."""
    hidden = u.size(1)
    h = xs.new_zeros([xs.size(1), hidden])
    c = torch.zeros_like(h)
    ys = []
    for x in xs.unbind(0):
        from_input = torch.layer_norm(torch.mm(x, w.t()), [4 * hidden], g[0], b[0], 1e-5)
        from_state = torch.layer_norm(torch.mm(h, u.t()), [4 * hidden], g[1], b[1], 1e-5)
        i, f, candidate, o = (from_input + from_state).chunk(4, 1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(candidate)
        c = torch.layer_norm(c, [hidden], g[2], b[2], 1e-5)
        h = torch.sigmoid(o) * torch.tanh(c)
        ys.append(h)
    return torch.stack(ys)


def load_layer_norm_lstm(weights: Path, layers: int, scripted: bool, threads: int) -> Runner:
    torch.set_num_threads(threads)
    layer: Callable[..., Tensor] = layer_norm_lstm
    if scripted:
        # Current releases have no torch.jit.script, but still compile TorchScript from source.
        layer = torch.jit.CompilationUnit(inspect.getsource(layer_norm_lstm)).layer_norm_lstm
    tensors = load_file(weights)
    parameters = [
        (
            tensors[f"lstm.{index}.W"],
            tensors[f"lstm.{index}.U"],
            [tensors[f"lstm.{index}.norm.{norm}.g"] for norm in range(3)],
            [tensors[f"lstm.{index}.norm.{norm}.b"] for norm in range(3)],
        )
        for index in range(1, layers + 1)
    ]

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        sequence = torch.from_numpy(inputs["x"])
        for arguments in parameters:
            sequence = layer(sequence, *arguments)
        return {"y": sequence.numpy()}

    return run

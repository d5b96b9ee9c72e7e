"""Trains and exports through the released rnnc.torch, and prints the results."""

import tempfile
from pathlib import Path

import torch

import rnnc
import rnnc.torch

torch.set_num_threads(1)


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel()).float().sin().view(shape)


def show(name, tensor):
    print(name, *tensor.shape, *(f"{value:.6f}" for value in tensor.flatten().tolist()))


def train(module, call):
    for parameter in module.parameters():
        parameter.data = 0.5 * ramp(*parameter.shape)
    y = call(module)
    y.square().sum().backward()
    show("y", y)
    for name, parameter in module.named_parameters():
        show(name, parameter.grad)


class Cell(torch.nn.Linear):
    def forward(self, x, h):
        h = 0.5 * h + super().forward(x).tanh()
        return h, h


x = ramp(4, 2, 3)
layer = rnnc.torch.convert(torch.nn.RNN(3, 2))
assert type(layer) is rnnc.torch.RNN
layer.schedule = "sequential"
train(layer, lambda module: module(x)[0])
show("exported", torch.from_numpy(rnnc.torch.export(layer, threads=1).run({"x": x})["y"]))
train(rnnc.torch.Recurrent(Cell(3, 2)), lambda module: module(x, ramp(2, 2))[0])

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "sum.rnn")
    path.write_text("axis t: T\ninput x[t]: [3]\nparam w: [3]\noutput y = w * x[t] + x[t-1]")
    train(rnnc.torch.from_source(path, seed=1), lambda module: module(x=x)["y"])
    model = rnnc.compile(path, Path(folder, "libsum.so"), seed=1, threads=1, stream=True)
    show("compiled", torch.from_numpy(model.run({"x": x})["y"]))

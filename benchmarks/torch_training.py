"""One training step. Import it only where PyTorch is needed: it is slow to load."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.engines import Arrays, Runner
from benchmarks.stacks import Stack
from benchmarks.torch_models import stack_module

State = tuple[Tensor, Tensor]


class LayerNormCell(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.from_input, self.from_state = (
            nn.Sequential(nn.Linear(hidden, 4 * hidden, bias=False), nn.LayerNorm(4 * hidden))
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(hidden)
        # With a gain of 1 the recurrence is chaotic, and no two float32 runs agree for long.
        nn.init.constant_(self.from_state.get_parameter("1.weight"), 0.1)

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        i, f, g, o = (self.from_input(x) + self.from_state(state[0])).chunk(4, 1)
        c = self.norm(f.sigmoid() * state[1] + i.sigmoid() * g.tanh())
        h = o.sigmoid() * c.tanh()
        return h, (h, c)


class EagerLoop(nn.Module):
    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, xs: Tensor, state: State) -> tuple[Tensor, State]:
        ys = []
        for x in xs.unbind():
            y, state = self.cell(x, state)
            ys.append(y)
        return torch.stack(ys), state


class CustomStack(nn.Module):
    def __init__(self, stack: Stack, loop: Any) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList(loop(LayerNormCell(stack.hidden)) for _ in range(stack.layers))

    def forward(self, xs: Tensor) -> tuple[Tensor]:
        for layer in self.layers:
            xs, _ = layer(xs, (torch.zeros_like(xs[0]), torch.zeros_like(xs[0])))
        return (xs,)


def build(stack: Stack, is_compiled: bool) -> nn.Module:
    if not is_compiled:
        return stack_module(stack) if stack.cell.isupper() else CustomStack(stack, EagerLoop)
    from rnnc.torch import Recurrent, convert

    return convert(stack_module(stack)) if stack.cell.isupper() else CustomStack(stack, Recurrent)


def load(stack: Stack, is_compiled: bool, with_adam: bool, threads: int) -> Runner:
    torch.set_num_threads(threads)
    module = build(stack, is_compiled).train()
    optimiser = torch.optim.Adam(module.parameters(), 1e-5) if with_adam else None
    first_gradients: Arrays = {}

    def step(inputs: Arrays) -> Arrays:
        x: Any = torch.from_numpy(inputs["x"])
        if "lengths" in inputs:
            x = pack_padded_sequence(x, torch.from_numpy(inputs["lengths"]), enforce_sorted=False)
        module.zero_grad()
        y = module(x)[0]
        (y.data if "lengths" in inputs else y).square().mean().backward()
        # Only the first step is compared, relative to each gradient's largest value.
        if not first_gradients:
            for name, parameter in module.named_parameters():
                assert parameter.grad is not None
                first_gradients[name] = (parameter.grad / parameter.grad.abs().max()).numpy()
        if optimiser:
            optimiser.step()
        else:
            for parameter in module.parameters():
                parameter.detach().view(-1)[0].neg_()
        return first_gradients

    return step

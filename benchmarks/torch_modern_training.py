"""Layers with a matrix state, each as a step and in a chunked form. It is slow to import.

The contenders differ only in the recurrence. What comes before and after it works on the whole
sequence, in PyTorch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.engines import Arrays, Runner

WIDTH, HEAD = 256, 64
Tensors = Sequence[Tensor]
# Multiplies [..., K] by a state of [..., K, V]. Each contender has the form that suits it.
Read = Callable[[Tensor, Tensor], Tensor]


def by_einsum(key: Tensor, memory: Tensor) -> Tensor:
    return torch.einsum("...k,...kv->...v", key, memory)


def by_sum(key: Tensor, memory: Tensor) -> Tensor:
    return (key[..., None] * memory).sum(-2)


class Layer(nn.Module):
    """Its `forward` is the cell. Sequences are [T, N, ...]."""

    state_shapes: Sequence[tuple[int, ...]]

    def before(self, xs: Tensor) -> tuple[Tensor, Tensors]:
        """The recurrence's input, and what `after` needs beside its output."""
        return xs, ()

    def gates(self, x: Tensor) -> Tensors:
        """Takes apart one step's input, or a sequence's."""
        raise NotImplementedError

    def step(self, gates: Tensors, state: Tensors, read: Read) -> tuple[Tensor, Tensors]:
        raise NotImplementedError

    def chunked(self, gates: Tensors) -> Tensor:
        """All steps, from a state of zeros."""
        raise NotImplementedError

    def after(self, ys: Tensor, passed: Tensors) -> Tensor:
        return ys

    def forward(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        return self.step(self.gates(x), state, by_einsum)


class SelectiveScan(torch.autograd.Function):
    """Keeps a state for each chunk, and finds the others again on the way back.

    Each element has its own decay, so no matrix product can take a chunk's steps together.
    States are [N, S, D] here, which puts the long axis innermost.
    """

    CHUNK = 8

    @staticmethod
    def states(rates: Tensor, start: Tensor, chunk: Tensors) -> tuple[Tensor, Tensor]:
        dt, u, write = chunk[:3]
        decays, states = (dt[:, :, None] * rates).exp_(), write[..., None] * u[:, :, None]
        for decay, state in zip(decays, states, strict=True):
            start = state.addcmul_(decay, start)
        return decays, states

    @staticmethod
    def forward(ctx: Any, rates: Tensor, *sequences: Tensor) -> Tensor:
        ctx.save_for_backward(rates, *sequences)
        ctx.starts, ys = [torch.zeros(sequences[0].shape[1], *rates.shape)], []
        for chunk in zip(*(x.split(SelectiveScan.CHUNK) for x in sequences), strict=True):
            _, states = SelectiveScan.states(rates, ctx.starts[-1], chunk)
            ctx.starts.append(states[-1].clone())
            ys.append(chunk[3][:, :, None] @ states)
        return torch.cat(ys)[:, :, 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        rates, *sequences = ctx.saved_tensors
        chunks = zip(*(x.split(SelectiveScan.CHUNK) for x in (*sequences, gradient)), strict=True)
        to_rates, carried, found = torch.zeros_like(rates), torch.zeros(()), []
        for start, chunk in reversed(list(zip(ctx.starts, chunks, strict=False))):
            dt, u, write, read, to_y = chunk
            decays, states = SelectiveScan.states(rates, start, chunk)
            to_states = read[..., None] * to_y[:, :, None]
            to_states[-1] += carried
            for i in range(len(dt) - 1, 0, -1):
                to_states[i - 1].addcmul_(decays[i], to_states[i])
            to_u = (write[:, :, None] @ to_states)[:, :, 0]
            to_write = (u[:, :, None] @ to_states.mT)[:, :, 0]
            to_read = (to_y[:, :, None] @ states.mT)[:, :, 0]
            to_exponents = to_states.mul_(decays)
            carried = to_exponents[0].clone()
            to_exponents[0] *= start
            to_exponents[1:] *= states[:-1]
            to_rates += torch.mul(to_exponents, dt[:, :, None], out=decays).sum((0, 1))
            found.append((to_exponents.mul_(rates).sum(2), to_u, to_write, to_read))
        return to_rates, *(torch.cat(parts[::-1]) for parts in zip(*found, strict=True))


class Mamba(Layer):
    INNER, STATES, RANK, TAPS = 2 * WIDTH, 16, 16, 4
    state_shapes = ((INNER, STATES),)

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.expand = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * self.INNER, bias=False)
        self.conv = nn.Conv1d(self.INNER, self.INNER, self.TAPS, groups=self.INNER)
        self.select = nn.Linear(self.INNER, self.RANK + 2 * self.STATES, bias=False)
        self.to_dt = nn.Linear(self.RANK, self.INNER)
        self.contract = nn.Linear(self.INNER, WIDTH, bias=False)
        self.rates = nn.Parameter(-torch.arange(1.0, self.STATES + 1).repeat(self.INNER, 1))
        self.skip = nn.Parameter(torch.ones(self.INNER))
        nn.init.uniform_(self.to_dt.bias, -6, -2)

    def before(self, xs: Tensor) -> tuple[Tensor, Tensors]:
        u, gate = self.expand(self.norm(xs)).chunk(2, -1)
        u = self.conv(F.pad(u.permute(1, 2, 0), (self.TAPS - 1, 0)))
        u = F.silu(u.permute(2, 0, 1).contiguous())
        return u, (xs, u, gate)

    def gates(self, x: Tensor) -> Tensors:
        low_rank, write, read = self.select(x).split([self.RANK, self.STATES, self.STATES], -1)
        dt = F.softplus(self.to_dt(low_rank))
        return dt, dt * x, write, read

    def step(self, gates: Tensors, state: Tensors, read: Read) -> tuple[Tensor, Tensors]:
        dt, u, write, query = gates
        h = (dt[..., None] * self.rates).exp() * state[0] + u[..., None] * write[:, None]
        return read(query, h.mT), [h]

    def chunked(self, gates: Tensors) -> Tensor:
        ys: Tensor = SelectiveScan.apply(self.rates.t().contiguous(), *gates)
        return ys

    def after(self, ys: Tensor, passed: Tensors) -> Tensor:
        xs, u, gate = passed
        return xs.add(self.contract(ys.addcmul(self.skip, u) * F.silu(gate)))


def in_chunks(x: Tensor, steps: int) -> Tensor:
    """From [T, N, heads, C] to [chunks, N, heads, steps, C]."""
    return x.reshape(-1, steps, *x.shape[1:]).movedim(1, 3).contiguous()


def from_chunks(y: Tensor) -> Tensor:
    return y.movedim(3, 1).flatten(0, 1)


def causal(exponents: Tensor) -> Tensor:
    """The exponentials on and below the diagonal, and zeros above it."""
    return exponents.tril().exp() * torch.ones(exponents.shape[-2:]).tril()


class GatedDeltaNet(Layer):
    CHUNK = 32
    state_shapes = ((8, HEAD, HEAD),)

    def gates(self, x: Tensor) -> Tensors:
        q, k, v, decay, beta = x.split([HEAD, HEAD, HEAD, 1, 1], -1)
        q, k = (one * (one * one).sum(-1, keepdim=True).rsqrt() for one in (q, k))
        return q, k, v, F.logsigmoid(decay + 3), beta.sigmoid()

    def step(self, gates: Tensors, state: Tensors, read: Read) -> tuple[Tensor, Tensors]:
        q, k, v, log_decay, beta = gates
        kept = log_decay.exp()[..., None] * state[0]
        change = beta * (v - read(k, kept))
        memory = kept + k[..., None] * change[:, :, None]
        return read(q, memory), [memory]

    def chunked(self, gates: Tensors) -> Tensor:
        """A chunk's changes solve one triangular system."""
        q, k, v, log_decay, beta = (in_chunks(x, self.CHUNK) for x in gates)
        totals = log_decay.cumsum(-2)
        between, since_start = causal(totals - totals.mT), totals.exp()
        system, identity = beta * (k @ k.mT) * between, torch.eye(self.CHUNK)
        inverse = torch.linalg.solve_triangular(system, identity, upper=False, unitriangular=True)
        solver, scores = inverse * beta.mT, (q @ k.mT) * between
        to_end, ys = (totals[..., -1:, :] - totals).exp(), []
        memory = torch.zeros(*q.shape[1:3], HEAD, HEAD)
        parts = (q, k, v, solver, scores, since_start, to_end)
        for chunk in zip(*(part.unbind() for part in parts), strict=True):
            q, k, v, solver, scores, since_start, to_end = chunk
            changes = solver @ v.addcmul(since_start, k @ memory, value=-1)
            ys.append((scores @ changes).addcmul(since_start, q @ memory))
            memory = (k.mT @ (to_end * changes)).addcmul(since_start[..., -1:, :], memory)
        return from_chunks(torch.stack(ys))


class MatrixLstm(Layer):
    HEADS, CHUNK = 4, 32
    state_shapes = ((HEADS, HEAD, HEAD), (HEADS, HEAD), (HEADS, 1))

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, self.HEADS * (3 * HEAD + 2))

    def gates(self, x: Tensor) -> Tensors:
        heads = self.project(x).unflatten(-1, (self.HEADS, -1))
        q, k, v, i, f = heads.split([HEAD, HEAD, HEAD, 1, 1], -1)
        return q, k / HEAD**0.5, v, i, F.logsigmoid(f + 3)

    def step(self, gates: Tensors, state: Tensors, read: Read) -> tuple[Tensor, Tensors]:
        (q, k, v, i, log_forget), (memory, normaliser, earlier) = gates, state
        peak = torch.maximum(log_forget + earlier, i)
        forget, k = (log_forget + earlier - peak).exp(), (i - peak).exp() * k
        memory = forget[..., None] * memory + k[..., None] * v[:, :, None]
        normaliser = forget * normaliser + k
        scale = torch.maximum((normaliser * q).sum(-1, keepdim=True).abs(), (-peak).exp())
        return read(q, memory) / scale, [memory, normaliser, peak]

    def chunked(self, gates: Tensors) -> Tensor:
        """The normaliser is one more column of the memory, for a value of 1."""
        q, k, v, i, log_forget = (in_chunks(x, self.CHUNK) for x in gates)
        v, totals = F.pad(v, (0, 1), value=1), log_forget.cumsum(-2)
        gains = i - totals
        # The running maximum cancels in the output, so it needs no gradient.
        with torch.no_grad():
            highest, peaks = gains.cummax(-2).values, [torch.zeros_like(gains[0, ..., :1, :])]
            for total, high in zip(totals[:-1, ..., -1:, :], highest[..., -1:, :], strict=False):
                peaks.append(total + torch.maximum(peaks[-1], high))
            starts = torch.stack(peaks)
            peak = totals + torch.maximum(starts, highest)
        shifts = totals - peak
        carried = (starts + shifts).exp()
        written = (k * (gains + shifts[..., -1:, :]).exp()).mT @ v
        memories = [torch.zeros_like(written[0])]
        for kept, new in zip(carried[..., -1:, :].unbind()[:-1], written.unbind(), strict=False):
            memories.append(new.addcmul(kept, memories[-1]))
        sums = ((q @ k.mT) * causal(shifts + gains.mT)) @ v
        ys, weight = sums.addcmul(carried, q @ torch.stack(memories)).split(HEAD, -1)
        return from_chunks(ys / torch.maximum(weight.abs(), (-peak).exp()))


LAYERS = {"train-mamba": Mamba, "train-delta": GatedDeltaNet, "train-mlstm": MatrixLstm}


def eager_loop(layer: Layer, xs: Tensor, state: Tensors) -> Tensor:
    ys = []
    for gates in zip(*(gate.unbind() for gate in layer.gates(xs)), strict=True):
        y, state = layer.step(gates, state, by_sum)
        ys.append(y)
    return torch.stack(ys)


def load(case: str, engine: str, threads: int) -> Runner:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layer: Layer = LAYERS[case]()
    first_results: Arrays = {}
    if engine == "rnnc":
        from rnnc.torch import Recurrent

        compiled = Recurrent(layer)

    def recur(xs: Tensor) -> Tensor:
        if engine == "chunked":
            return layer.chunked(layer.gates(xs))
        state = [torch.zeros(xs.shape[1], *shape) for shape in layer.state_shapes]
        ys: Tensor = compiled(xs, state)[0] if engine == "rnnc" else eager_loop(layer, xs, state)
        return ys

    def step(inputs: Arrays) -> Arrays:
        x = torch.from_numpy(inputs["x"]).requires_grad_()
        xs, passed = layer.before(x)
        y = layer.after(recur(xs), passed)
        trained = {"x": x, **dict(layer.named_parameters())}
        gradients = torch.autograd.grad(y.square().mean(), list(trained.values()))
        # Only the first step is compared, relative to each tensor's largest value.
        if not first_results:
            for name, tensor in zip(["y", *trained], [y.detach(), *gradients], strict=True):
                first_results[name] = (tensor / tensor.abs().max()).numpy()
        return first_results

    return step

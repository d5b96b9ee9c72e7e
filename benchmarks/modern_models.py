"""ONNX models whose state is a matrix or an image. The batch is fixed, and the length `T` open."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks.engines import Arrays
from benchmarks.onnx_builder import Graph, Value
from benchmarks.published import MODELS, TEXT

RWKV7_WEIGHTS = MODELS / "tiny_rwkv7" / "weights.safetensors"


class Random:
    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def normal(self, *shape: int) -> NDArray[Any]:
        return self._generator.standard_normal(shape, dtype=np.float32)

    def uniform(self, low: float, high: float, *shape: int) -> NDArray[Any]:
        return self._generator.uniform(low, high, shape).astype(np.float32)

    def weights(self, fan_in: int, *shape: int) -> NDArray[Any]:
        """As PyTorch initialises a layer."""
        return self.uniform(-(fan_in**-0.5), fan_in**-0.5, *shape)

    def matrix(self, rows: int, columns: int) -> NDArray[Any]:
        return self.weights(rows, rows, columns)


def silu(x: Value) -> Value:
    return x * x.op("Sigmoid")


@dataclass(frozen=True)
class Mamba:
    width: int
    rank: int
    batch: int
    steps: int
    blocks: int = 4
    states: int = 16
    taps: int = 4

    def inputs(self) -> Arrays:
        return {"x": Random(0).normal(self.batch, self.steps, self.width)}

    def build(self) -> onnx.ModelProto:
        graph, random, shape = Graph(), Random(1), (self.batch, "T", self.width)
        x = graph.input("x", shape)
        for _ in range(self.blocks):
            x = x + self._block(x, random)
        return graph.finish(y=(x, shape))

    def _block(self, x: Value, random: Random) -> Value:
        inner = 2 * self.width
        x = x / ((x * x).op("ReduceMean", axes=[-1]) + 1e-5).op("Sqrt")
        x = x * random.uniform(0.5, 1.5, self.width)
        u, gate = (x @ random.matrix(self.width, 2 * inner)).split([inner, inner])
        u = u.transpose(0, 2, 1).op(
            "Conv",
            random.weights(self.taps, inner, 1, self.taps),
            random.weights(self.taps, inner),
            group=inner,
            kernel_shape=[self.taps],
            pads=[self.taps - 1, 0],
        )
        u = silu(u.transpose(0, 2, 1))
        sizes = [self.rank, self.states, self.states]
        low, b, c = (u @ random.matrix(inner, sum(sizes))).split(sizes)
        bias = random.uniform(-6.9, -2.3, inner)  # for a Δ of 0.001 to 0.1
        delta = (low @ random.matrix(self.rank, inner) + bias).op("Softplus")
        rates = -np.arange(1, self.states + 1) * random.uniform(0.5, 1.5, inner, self.states)
        a = x.graph.value(rates)

        def step(h: Value, delta: Value, u: Value, b: Value, c: Value) -> list[Value]:
            h = (delta.unsqueeze(2) * a).op("Exp") * h + (delta * u).unsqueeze(2) * b.unsqueeze(1)
            return [h, (h @ c.unsqueeze(2)).squeeze(2)]

        sequences = [value.transpose(1, 0, 2) for value in (delta, u, b, c)]
        y = x.graph.scan(step, [(self.batch, inner, self.states)], sequences).transpose(1, 0, 2)
        y = (y + u * random.uniform(0.5, 1.5, inner)) * silu(gate)
        return y @ random.matrix(inner, self.width)


@dataclass(frozen=True)
class Delta:
    heads: int
    key: int
    value: int
    batch: int
    steps: int

    def inputs(self) -> Arrays:
        random, tokens = Random(0), (self.batch, self.steps)
        key = random.normal(*tokens, self.heads, self.key)
        return {
            "query": random.normal(*tokens, self.heads * self.key),
            "key": (key / np.linalg.norm(key, axis=-1, keepdims=True)).reshape(*tokens, -1),
            "value": random.normal(*tokens, self.heads * self.value),
            "past": random.uniform(-0.1, 0.1, self.batch, self.heads, self.key, self.value),
            "decay": random.uniform(-0.2, 0, *tokens, self.heads),
            "beta": random.uniform(0, 1, *tokens, self.heads),
        }

    def build(self) -> onnx.ModelProto:
        graph = Graph()
        shapes: dict[str, tuple[int | str, ...]] = {
            name: array.shape if name == "past" else (self.batch, "T", array.shape[2])
            for name, array in self.inputs().items()
        }
        y, present = graph.node(
            "LinearAttention",
            [graph.input(name, shape) for name, shape in shapes.items()],
            results=2,
            domain="com.microsoft",
            update_rule="gated_delta",
            q_num_heads=self.heads,
            kv_num_heads=self.heads,
        )
        return graph.finish(y=(y, shapes["value"]), present=(present, shapes["past"]))


@dataclass(frozen=True)
class MLSTM:
    heads: int
    head: int  # the width of each
    batch: int
    steps: int

    def inputs(self) -> Arrays:
        return {"x": Random(0).normal(self.batch, self.steps, self.heads * self.head)}

    def build(self) -> onnx.ModelProto:
        graph, random, width = Graph(), Random(1), self.heads * self.head
        shape = (self.batch, "T", width)
        x = graph.input("x", shape)

        def by_head(value: Value) -> Value:
            return value.op("Reshape", [0, 0, self.heads, -1]).transpose(1, 0, 2, 3)

        q, k, v = (x @ random.matrix(width, width) for _ in range(3))
        i = x @ random.matrix(width, self.heads) + random.uniform(-1, 1, self.heads)
        f = x @ random.matrix(width, self.heads) + random.uniform(3, 6, self.heads)
        sequences = [by_head(each) for each in (q, k * self.head**-0.5, v, i, f)]
        rows = (self.batch, self.heads)
        states = [(*rows, self.head, self.head), (*rows, self.head), (*rows, 1)]
        y = graph.scan(self._step, states, sequences).transpose(1, 0, 2, 3)
        return graph.finish(y=(y.op("Reshape", [0, 0, width]), shape))

    @staticmethod
    def _step(c: Value, n: Value, m: Value, *now: Value) -> list[Value]:
        q, k, v, i, f = now
        kept = f.op("Sigmoid").op("Log") + m
        m = kept.op("Max", i)
        forget, written = (kept - m).op("Exp"), (i - m).op("Exp") * k
        c = forget.unsqueeze(3) * c + written.unsqueeze(3) * v.unsqueeze(2)
        n = forget * n + written
        scale = (n * q).sum().op("Abs").op("Max", m.op("Neg").op("Exp"))
        return [c, n, m, (q.unsqueeze(2) @ c).squeeze(2) / scale]


@dataclass(frozen=True)
class ConvLSTM:
    channels: int
    side: int
    batch: int
    steps: int
    kernel: int = 3

    def inputs(self) -> Arrays:
        return {"x": Random(0).normal(self.steps, self.batch, self.channels, self.side, self.side)}

    def build(self) -> onnx.ModelProto:
        graph, random, channels = Graph(), Random(1), self.channels
        image, window = (self.batch, channels, self.side, self.side), [self.kernel] * 2
        x, fan_in = graph.input("x", ("T", *image)), 2 * channels * self.kernel**2
        weights = graph.value(random.weights(fan_in, 4 * channels, 2 * channels, *window))
        bias = graph.value(random.weights(fan_in, 4 * channels))

        def step(h: Value, c: Value, x: Value) -> list[Value]:
            gates = x.op("Concat", h, axis=1).op(
                "Conv", weights, bias, kernel_shape=window, pads=[self.kernel // 2] * 4
            )
            i, f, o, g = gates.split([channels] * 4, axis=1)
            c = f.op("Sigmoid") * c + i.op("Sigmoid") * g.op("Tanh")
            h = o.op("Sigmoid") * c.op("Tanh")
            return [h, c, h.op("Identity")]

        return graph.finish(y=(graph.scan(step, [image, image], [x]), ("T", *image)))


@dataclass(frozen=True)
class RWKV7:
    """The tiny test model of rwkv.cpp, which has one head."""

    batch: int
    steps: int

    def inputs(self) -> Arrays:
        text = np.array(list(TEXT), np.int64)
        return {"tokens": np.resize(text, (self.batch, self.steps))}

    def build(self) -> onnx.ModelProto:
        from safetensors.numpy import load_file

        graph, weights = Graph(), load_file(RWKV7_WEIGHTS)
        tokens = graph.input("tokens", (self.batch, "T"), onnx.TensorProto.INT64)
        x = graph.value(weights["emb.weight"]).op("Gather", tokens)
        x, first = _layer_norm(x, _under(weights, "blocks.0.ln0")), None
        for index in range(sum(name.endswith("ln1.weight") for name in weights)):
            block = _under(weights, f"blocks.{index}")
            u = _layer_norm(x, _under(block, "ln1"))
            said, first = self._mix_time(u, first, _under(block, "att"))
            x = x + said
            x = x + self._mix_channels(_layer_norm(x, _under(block, "ln2")), _under(block, "ffn"))
        logits = _layer_norm(x, _under(weights, "ln_out")) @ weights["head.weight"].T
        return graph.finish(logits=(logits, (self.batch, "T", len(weights["head.weight"]))))

    def _mix_time(self, u: Value, first: Value | None, p: Arrays) -> tuple[Value, Value]:
        """Also returns the first block's values."""
        change = _delayed(u) - u
        xr, xw, xk, xv, xa, xg = (u + change * row for row in p["x_rwkvag"])
        r, k, v = xr @ p["receptance.weight"].T, xk @ p["key.weight"].T, xv @ p["value.weight"].T
        w = (xw @ p["w1"].T).op("Tanh") @ p["w2"].T + p["w0"]
        w = (w.op("Sigmoid") * -0.606531).op("Exp")
        a = (xa @ p["a1"].T @ p["a2"].T + p["a0"]).op("Sigmoid")
        g = (xg @ p["g1"].T).op("Sigmoid") @ p["g2"].T
        kappa = k * p["k_k"]
        kappa = kappa / kappa.op("ReduceL2", axes=[-1]).op("Max", 1e-12)
        k = k + k * p["k_a"] * (a - 1.0)
        if first is None:
            first = v
        else:
            v = v + (first - v) * (xv @ p["v1"].T @ p["v2"].T + p["v0"]).op("Sigmoid")
        sequences = [value.transpose(1, 0, 2) for value in (r, w, k, v, kappa, a)]
        state = (self.batch, *p["key.weight"].shape)
        y = u.graph.scan(self._step, [state], sequences).transpose(1, 0, 2)
        y = _layer_norm(y, _under(p, "ln_x"), 64e-5) + v * (r * k * p["r_k"]).sum()
        return (y * g) @ p["output.weight"].T, first

    @staticmethod
    def _step(s: Value, *now: Value) -> list[Value]:
        r, w, k, v, kappa, a = now
        removed = (s @ kappa.unsqueeze(2)) * (kappa * a).unsqueeze(1)
        s = s * w.unsqueeze(1) - removed + v.unsqueeze(2) * k.unsqueeze(1)
        return [s, (s @ r.unsqueeze(2)).squeeze(2)]

    @staticmethod
    def _mix_channels(u: Value, p: Arrays) -> Value:
        hidden = ((u + (_delayed(u) - u) * p["x_k"]) @ p["key.weight"].T).op("Relu")
        return (hidden * hidden) @ p["value.weight"].T


def _under(weights: Arrays, module: str) -> Arrays:
    prefix = f"{module}."
    return {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}


def _layer_norm(x: Value, p: Arrays, epsilon: float = 1e-5) -> Value:
    return x.op("LayerNormalization", p["weight"], p["bias"], epsilon=epsilon)


def _delayed(x: Value) -> Value:
    """By one step along axis 1, with zeros first."""
    return x.op("Pad", [0, 1, 0, 0, 0, 0]).op("Slice", [0], [-1], [1])


Model = Mamba | Delta | MLSTM | ConvLSTM | RWKV7

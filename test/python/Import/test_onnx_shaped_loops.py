"""A Scan or Loop whose body has static shapes, but for the batch, runs at any length."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pytest

import rnnc
from benchmarks.modern_models import MLSTM, Mamba
from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse

CONSTANTS = """<int64[1] at1 = {1}, int64[1] at2 = {2}, int64[1] at3 = {3}, int64[1] last = {-1},
    int64[1] far = {-99}, int64[2] both = {1, 2}, int64[3] wide = {0, 2, 6},
    int64[3] back = {0, 3, 4}, int64[6] pads = {0, 1, 0, 0, 0, 2}, int64[3] picks = {2, 0, 2},
    int64[1] at0 = {0}, float half = {0.5}>"""
CUTS = [0, 1, 1, 4, 6, 23]


@dataclass(frozen=True)
class Body:
    """Computes s2, r2 and out from x and the states s and r. Shapes leave out the batch."""

    nodes: str
    s: tuple
    x: tuple
    out: tuple
    r: tuple | None = None
    weights: dict = field(default_factory=dict)

    @property
    def states(self):
        return {"s": self.s} if self.r is None else {"s": self.s, "r": self.r}

    def model(self, batch, op):
        def declare(shapes, suffix="", *leading):
            return ", ".join(
                f"float[{', '.join(map(str, (*leading, batch, *shape)))}] {name}{suffix}"
                for name, shape in shapes.items()
            )

        firsts, finals = (", ".join(name + end for name in self.states) for end in "0n")
        results = f"{declare(self.states, '2')}, {declare({'out': self.out})}"
        if op == "Scan":
            loop = f"""{finals}, y = Scan({firsts}, xs) <num_scan_inputs = 1, body = step
                ({declare(self.states | {"x": self.x})}) => ({results}) {{ {self.nodes} }}>"""
        else:
            loop = f"""length = Shape<end = 1>(xs) count = Squeeze(length)
                {finals}, y = Loop(count, "", {firsts}) <body = step
                (int64 time, bool on, {declare(self.states)}) => (bool more, {results}) {{
                    more = Identity(on) x = Gather(xs, time) {self.nodes} }}>"""
        graph = f"""({declare({"xs": self.x}, "", "T")}, {declare(self.states, "0")})
            => ({declare(self.states, "n")}, {declare({"y": self.out}, "", "T")})
            {CONSTANTS} {{ {loop} }}"""
        return parse(graph, **self.weights)

    def inputs(self, steps, batch):
        firsts = {f"{n}0": noise(batch, *shape, seed=ord(n)) for n, shape in self.states.items()}
        return firsts | {"xs": noise(steps, batch, *self.x)}

    def expected(self, model, inputs):
        steps, batch = inputs["xs"].shape[:2]
        if steps and batch:
            return run_onnxruntime(model, inputs)
        finals = {f"{name}n": inputs[f"{name}0"] for name in self.states}
        return finals | {"y": np.zeros((steps, batch, *self.out), np.float32)}


BODIES = {
    "batched_products": Body(
        """k = Softmax(x) row = Unsqueeze(k, at2) column = Unsqueeze(k, at3)
        known = MatMul(row, s) fresh = Sub(v, known) written = MatMul(column, fresh)
        s2 = Add(s, written) read = MatMul(row, s2) out = Squeeze(read, at2)""",
        s=(2, 5, 7), x=(2, 5), out=(2, 7), weights={"v": (2, 1, 7)},
    ),
    "einsum": Body(
        """outer = Einsum<equation = "bhk,hv->bhvk">(x, v) kept = Mul(s, decay)
        s2 = Add(kept, outer) out = Einsum<equation = "bhvk,bhk,hv->bv">(s2, x, v)""",
        s=(2, 3, 17), x=(2, 17), out=(3,), weights={"v": (2, 3), "decay": (2, 1, 17)},
    ),
    "weights_on_both_sides": Body(
        """left = MatMul(F, s) right = MatMul(left, G) sum = Add(right, x) s2 = Tanh(sum)
        out = MatMul(s2, h)""",
        s=(3, 4), x=(3, 1), out=(3,), weights={"F": (3, 3), "G": (4, 4), "h": (4,)},
    ),
    "states_of_two_shapes": Body(
        """gate = Sigmoid(x) r2 = Mul(r, gate) column = Unsqueeze(x, at2) scale = Unsqueeze(r2, at1)
        kept = Mul(s, half) added = Mul(column, scale) s2 = Add(kept, added)
        out = ReduceSum<keepdims = 0>(s, at1)""",
        s=(5, 5), r=(5,), x=(5,), out=(5,),
    ),
    "one_number_in_each_row": Body(
        """top = ReduceMax<keepdims = 0>(x, both) r2 = Max(r, top) each = Unsqueeze(r2, both)
        shifted = Sub(x, each) weight = Exp(shifted) s2 = Add(s, weight) out = Sub(r2, r)""",
        s=(3, 4), r=(), x=(3, 4), out=(),
    ),
    "transposes_and_reshapes": Body(
        """turned = Transpose<perm = [0, 2, 1]>(s) out = Reshape(turned, wide)
        again = Reshape(out, back) flipped = Slice(again, last, far, at1, last)
        picked = Gather<axis = 1>(flipped, picks) kept = Mul(picked, half) s2 = Add(kept, x)""",
        s=(3, 4), x=(3, 4), out=(2, 6),
    ),
    "window_that_slides": Body(
        """old, kept = Split<axis = 2, num_outputs = 2>(s) s2 = Concat<axis = 2>(kept, x)
        tall = Concat<axis = 1>(old, x) out = Pad(tall, pads, half)""",
        s=(3, 4), x=(3, 2), out=(7, 4),
    ),
    "reductions": Body(
        """sum = Add(s, x) mean = ReduceMean(sum, at1) centred = Sub(sum, mean)
        size = ReduceL2(centred, both) unit = Div(centred, size) soft = Softmax<axis = 1>(unit)
        least = ReduceMin(soft, at2) s2 = Sub(soft, least)
        normal = LayerNormalization<axis = 1>(sum, gain)
        out = ReduceLogSumExp<keepdims = 0>(normal, at1)""",
        s=(3, 4), x=(3, 4), out=(4,), weights={"gain": (3, 4)},
    ),
    "convolution": Body(
        """all = Concat<axis = 1>(x, s) gates = Conv<pads = [1, 1, 1, 1]>(all, W, b)
        f, g = Split<axis = 1, num_outputs = 2>(gates) keep = Sigmoid(f) kept = Mul(keep, r)
        r2 = Add(kept, g) s2 = Tanh(r2) out = Conv<strides = [2, 3]>(s2, V)""",
        s=(3, 5, 6), r=(3, 5, 6), x=(2, 5, 6), out=(1, 2, 2),
        weights={"W": (6, 5, 3, 3), "b": (6,), "V": (1, 3, 2, 2)},
    ),
    "grouped_and_transposed_convolutions": Body(
        """near = Conv<group = 2, dilations = [2], pads = [4, 0]>(s, W)
        spread = ConvTranspose<strides = [2]>(x, U) sum = Add(near, spread) s2 = Tanh(sum)
        out = Conv<group = 4>(s2, D)""",
        s=(4, 9), x=(3, 4), out=(4, 8), weights={"W": (4, 2, 3), "U": (3, 4, 3), "D": (4, 1, 2)},
    ),
    "pools": Body(
        """top = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(s)
        blurred = AveragePool<kernel_shape = [2, 3], pads = [1, 1, 0, 1]>(x)
        kept = Mul(top, half) s2 = Add(kept, blurred) out = GlobalAveragePool(s2)""",
        s=(2, 4, 5), x=(2, 4, 5), out=(2, 1, 1),
    ),
    "embedding_of_the_best": Body(
        """sum = Add(s, x) best = ArgMax<axis = 2, keepdims = 0>(sum) s2 = Gather(table, best)
        worst = ArgMin<axis = 1, select_last_index = 1>(sum) out = Cast<to = 1>(worst)""",
        s=(3, 6), x=(3, 6), out=(1, 6), weights={"table": (6, 6)},
    ),
    "computed_indices": Body(
        """sum = Add(s, x) top, place = TopK<axis = 1>(sum, at1) s2 = Sub(sum, top)
        least, low = TopK<largest = 0>(x, at1) picked = GatherElements<axis = 2>(s2, low)
        bounded = Cos(s2) product = ReduceProd(bounded, at2) scaled = Mul(picked, product)
        counts = ReduceSum(place, at2) tally = Cast<to = 1>(counts) out = Add(scaled, tally)""",
        s=(3, 5), x=(3, 5), out=(3, 1),
    ),
    "recurrent_layers_of_one_step": Body(
        """x1 = Unsqueeze(x, at0) h = Unsqueeze(s, at0) c = Unsqueeze(r, at0)
        all, h2, c2 = LSTM<hidden_size = 3>(x1, W, R, B, "", h, c) s2 = Squeeze(h2, at0)
        r2 = Squeeze(c2, at0) every, g = GRU<hidden_size = 2>(h2, U, V) out = Squeeze(g, at0)""",
        s=(3,), r=(3,), x=(5,), out=(2,),
        weights={"W": (1, 12, 5), "R": (1, 12, 3), "B": (1, 24), "U": (1, 6, 3), "V": (1, 6, 2)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", BODIES)
def test_any_length_and_batch(name, build):
    body = BODIES[name]
    model = body.model("N", "Scan")
    compiled = build(model, threads=2)
    for steps, batch in [(9, 3), (1, 1), (0, 2), (2, 0), (70, 5)]:
        inputs = body.inputs(steps, batch)
        assert_close(compiled.run(inputs), body.expected(model, inputs))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", BODIES)
def test_loop_with_a_fixed_batch(name, batch, build):
    """No size then shows which axis holds the rows."""
    body = BODIES[name]
    model = body.model(batch, "Loop")
    compiled = build(model, threads=1)
    for steps in (9, 1, 0):
        inputs = body.inputs(steps, batch)
        assert_close(compiled.run(inputs), body.expected(model, inputs))


def run_in_chunks(compiled, inputs):
    """xs and y are the sequences."""
    chunks = [
        compiled.run(inputs | {"xs": inputs["xs"][start:end]})
        for start, end in itertools.pairwise(CUTS)
    ]
    return chunks[-1] | {"y": np.concatenate([chunk["y"] for chunk in chunks])}


@pytest.mark.parametrize("name", BODIES)
def test_stream(name, build):
    body = BODIES[name]
    model = body.model("N", "Scan")
    compiled = build(model, stream=True, threads=1)
    for batch in (3, 1):
        compiled.reset()
        inputs = body.inputs(CUTS[-1], batch)
        assert_close(run_in_chunks(compiled, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "network",
    [
        Mamba(width=6, rank=2, batch=2, steps=CUTS[-1], blocks=2, states=5),
        MLSTM(heads=3, head=5, batch=2, steps=CUTS[-1]),
    ],
    ids=["mamba", "mlstm"],
)
def test_layers_around_a_scan(network, stream, build):
    """Norms, projections and causal convolutions join the recurrence's system."""
    model, x = network.build(), network.inputs()["x"]
    compiled, y = build(model, stream=stream, threads=2), run_onnxruntime(model, {"x": x})["y"]
    for start, end in itertools.pairwise(CUTS):
        span = slice(start if stream else 0, end)
        assert_close(compiled.run({"x": x[:, span]}), {"y": y[:, span]})


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_array_equal(actual[name], wanted, name, strict=True)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_integer_and_bool_states_are_exact(kind, stream, build):
    graph = f"""({kind}[T, N, 2, 3] xs, {kind}[N, 2, 3] hash0, {kind}[N, 2, 3] top0,
        bool[N, 2, 3] odd0)
    => ({kind}[N, 2, 3] hash, {kind}[N, 2, 3] top, bool[N, 2, 3] odd, {kind}[T, N, 3, 2] y)
    <{kind} factor = {{1103515245}}, {kind} seven = {{7}}> {{
        hash, top, odd, y = Scan(hash0, top0, odd0, xs) <num_scan_inputs = 1, body = step
        ({kind}[N, 2, 3] h, {kind}[N, 2, 3] t, bool[N, 2, 3] o, {kind}[N, 2, 3] x)
        => ({kind}[N, 2, 3] h2, {kind}[N, 2, 3] t2, bool[N, 2, 3] o2, {kind}[N, 3, 2] out) {{
            wrapped = Mul(h, factor)
            h2 = Add(wrapped, x)
            t2 = Max(t, x)
            rises = Greater(x, t)
            o2 = Xor(o, rises)
            part = Div(h, seven)
            chosen = Where(o2, part, x)
            out = Transpose<perm = [0, 2, 1]>(chosen)
        }}>
    }}"""
    model, limits, rng = parse(graph), np.iinfo(kind), np.random.default_rng(0)
    xs = rng.integers(limits.min, limits.max, (CUTS[-1], 2, 2, 3), kind)
    xs[3, 0] = [[limits.min, limits.max, -1], [123456789, 2**22, -(2**22)]]
    inputs = {"xs": xs, "hash0": xs[3], "top0": xs[5], "odd0": xs[7] > 0}
    compiled = build(model, stream=stream, threads=1)
    actual = run_in_chunks(compiled, inputs) if stream else compiled.run(inputs)
    assert_same(actual, run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[faulty] s2 = MatMul(s, x)", ["'faulty' (MatMul)", "[N, 3, 4]", "[N, 5, 2]"]),
        ("[faulty] s2 = Add(s, x)", ["'faulty' (Add)", "[N, 3, 4]", "[N, 5, 2]"]),
        ("[faulty] s2 = Concat<axis = 1>(s, x)", ["'faulty' (Concat)", "[N, 5, 2]", "[N, 5, 4]"]),
        (
            '[faulty] s2 = Einsum<equation = "bij,bjk->bik">(s, x)',
            ["'faulty' (Einsum)", "[N, 3, 4]", "[N, 5, 2]"],
        ),
        ("[faulty] s2 = Conv(s, W)", ["'faulty' (Conv)", "[N, 3, 4]", "[3, 2, 1]"]),
        ("s2 = Transpose<perm = [0, 2, 1]>(s)", ["'sn' (Scan)", "[N, 3, 4]", "[N, 4, 3]"]),
    ],
    ids=["product", "sum", "join", "einsum", "convolution", "state"],
)
def test_bad_shapes_name_the_node_and_both_shapes(nodes, words, build):
    body = Body(f"{nodes} out = Neg(x)", s=(3, 4), x=(5, 2), out=(5, 2), weights={"W": (3, 2, 1)})
    with pytest.raises(rnnc.Error) as refusal:
        build(body.model("N", "Scan"))
    assert all(word in str(refusal.value) for word in words), str(refusal.value)


def test_state_too_large_is_refused(build):
    shape = (4096, 4096)
    with pytest.raises(rnnc.Error, match=r"\(Scan\).*4194304"):
        build(Body("s2 = Add(s, x) out = Neg(x)", s=shape, x=(1, 1), out=(1, 1)).model(1, "Scan"))


def test_embedding_out_of_range_fails_the_call(build):
    body = Body(
        "i = Cast<to = 7>(s) row = Gather(table, i) out = Neg(row) s2 = Add(s, x)",
        s=(2,), x=(2,), out=(2, 3), weights={"table": (4, 3)},
    )  # fmt: skip
    model = body.model("N", "Scan")
    compiled = build(model, threads=1)
    inputs = {"s0": np.float32([[-4, -2]]), "xs": np.ones((6, 1, 2), np.float32)}
    assert_close(compiled.run(inputs), run_onnxruntime(model, inputs))
    for first in ([-5, -2], [-4, -1]):
        with pytest.raises(rnnc.Error, match=r"node 'row' \(Gather\): an index"):
            compiled.run(inputs | {"s0": np.float32([first])})

"""Seeded random recurrences with shaped states, as .rnn source and as array code.

A state decays, takes in an outer product, and may be fed back through a chain of shape functions.
Other chains read it out. In a recurrence with heads, no function mixes along the first axis, which
lets the compiler slice the state. Sums are scaled and feedback is squashed, so errors die out.

The array code takes NumPy or PyTorch as `xp`: the one gives values, and the other gradients.
"""

import math
import random
import string
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

EXTENTS = (1, 3, 16, 17, 32, 40, 64)
SLICED = 2048  # elements, from which a state may be sliced
LARGEST = 8192


@dataclass(frozen=True)
class Value:
    """`compute(xp, read)` gives it at one step, where `read(name, offset)` gives what it reads."""

    text: str
    shape: tuple[int, ...]
    compute: Callable

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)


def apply(pattern, function, *operands):
    """`function(xp, *arrays)` is the meaning of `pattern`, and also tells the result's shape."""

    def call(xp, arrays):
        return xp.atleast_1d(function(xp, *arrays))

    return Value(
        pattern.format(*(operand.text for operand in operands)),
        call(np, [np.zeros(operand.shape) for operand in operands]).shape,
        lambda xp, read: call(xp, [operand.compute(xp, read) for operand in operands]),
    )


def named(name, shape, offset=None):
    """Without an offset, a parameter or a per-row input."""
    index = "" if offset is None else f"[t{offset:+}]" if offset else "[t]"
    return Value(name + index, tuple(shape), lambda xp, read: read(name, offset))


def listed(numbers):
    return ", ".join(map(str, numbers))


def reshaped(v, *shape):
    return apply(f"reshape({{}}, {listed(shape)})", lambda xp, a: a.reshape(shape), v)


def averaged(v, terms):
    root = math.ceil(math.sqrt(terms))
    return apply(f"({{}} / {root})", lambda xp, a: a / root, v)


def plus(a, b):
    return apply("({} + {})", lambda xp, a, b: a + b, a, b)


def times(a, b):
    return apply("({} * {})", lambda xp, a, b: a * b, a, b)


def product(a, b):
    return averaged(apply("({} @ {})", lambda xp, a, b: a @ b, a, b), a.shape[-1])


def outer(a, b):
    return apply("outer({}, {})", lambda xp, a, b: a[..., :, None] * b[..., None, :], a, b)


def logsumexp(xp, a, **options):
    return xp.log(xp.sum(xp.exp(a), **options))


def part(a, axis, start, end):
    return a[(slice(None),) * (axis % a.ndim) + (slice(start, end),)]


REDUCTIONS = {
    "sum": lambda xp, a, **options: xp.sum(a, **options),
    "mean": lambda xp, a, **options: xp.mean(a, **options),
    "max": lambda xp, a, **options: xp.amax(a, **options),
    "min": lambda xp, a, **options: xp.amin(a, **options),
    "logsumexp": logsumexp,
}
FUNCTIONS = (
    *("reshape", "flatten", "broadcast", "transpose", "matmul", "outer", "einsum", "argmax"),
    *("softmax", "log_softmax", "split", "slice", "concat", "stack", "conv", *REDUCTIONS),
)


class RandomShapes:
    """Several recurrences in one model, which is `source`. `used` has the functions in it."""

    def __init__(self, seed, count, stream=False):
        self.random = random.Random(seed)
        self.stream = stream
        self.ragged = self.chance(0.7)
        self.lines = ["axis t: T", *["lengths len"] * self.ragged]
        self.sequences, self.per_row, self.parameters = {}, {}, {}
        self.recurrences, self.inits, self.outputs, self.ends = [], {}, {}, {}
        self.used, self.deck, self.names = set(), [], 0
        for _ in range(count):
            self.recurrence()
        self.source = "\n".join([*self.lines, ""])

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def declare(self, keyword, stem, shapes, shape, offset=None):
        name = self.fresh(stem)
        shapes[name] = tuple(shape)
        value = named(name, shape, offset)
        self.lines.append(f"{keyword} {value.text}: {list(shape)}")
        return value

    def sequence(self, *shape):
        return self.declare("input", "x", self.sequences, shape, 0)

    def row_input(self, *shape):
        return self.declare("input", "row", self.per_row, shape)

    def parameter(self, *shape):
        return self.declare("param", "P", self.parameters, shape)

    def operand(self, *shape):
        makers = (self.sequence, self.sequence, self.parameter, self.parameter, self.row_input)
        return self.random.choice(makers)(*shape)

    def extent(self, beside):
        """One that keeps a value small, whose other axes hold `beside` elements."""
        return self.random.choice([n for n in EXTENTS if n == 1 or n * beside <= LARGEST])

    def thinned(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.random.choice((0, 0, self.random.randrange(len(shape)))) :]
        return [n if self.chance(0.5) else 1 for n in kept]

    def free_axes(self, v):
        return range(self.heads, v.rank)

    def axis(self, v):
        return self.random.choice(self.free_axes(v)) - v.rank * self.chance(0.3)

    def reduce(self, v, name):
        free = self.free_axes(v)
        axes = sorted(self.random.sample(free, self.random.randint(1, min(2, len(free)))))
        keep = self.chance(0.5)
        options = f", axis={axes if len(axes) > 1 else axes[0]}" + ", keepdims=1" * keep
        if not self.heads and self.chance(0.2):
            axes, keep, options = range(v.rank), False, ""
        result = apply(
            f"{name}({{}}{options})",
            lambda xp, a: REDUCTIONS[name](xp, a, axis=tuple(axes), keepdims=keep),
            v,
        )
        return averaged(result, v.size // result.size) if name == "sum" else result

    def argmax(self, v):
        """Of an input, since rounding could change the winner among computed values."""
        axis = self.axis(v)
        found = apply(
            f"argmax({{}}, axis={axis}, keepdims=1)",
            lambda xp, a: xp.asarray(xp.argmax(a, axis=axis, keepdims=True), dtype=a.dtype),
            self.sequence(*v.shape),
        )
        return times(v, averaged(found, v.shape[axis] ** 2))

    def reshape(self, v):
        rest = math.prod(v.shape[self.heads :])
        factor = self.random.choice([n for n in (1, 2, 3, 4, 5, 8, 16, 17) if rest % n == 0])
        return reshaped(v, *v.shape[: self.heads], *self.random.sample((factor, -1), 2))

    def flatten(self, v):
        flat = apply("flatten({})", lambda xp, a: a.reshape(-1), v)
        return reshaped(times(flat, self.operand(v.size)), *v.shape)

    def broadcast(self, v):
        axis = self.random.randint(self.heads, v.rank)
        before, after = v.shape[:axis], v.shape[axis:]
        shape = (*before, self.extent(v.size), *after)
        source = reshaped(v, *before, 1, *after) if axis else v
        return apply(
            f"broadcast({{}}, {listed(shape)})", lambda xp, a: xp.broadcast_to(a, shape), source
        )

    def transpose(self, v):
        free = self.free_axes(v)
        if len(free) > 1 and self.chance(0.4):
            return apply("transpose({})", lambda xp, a: xp.swapaxes(a, -1, -2), v)
        order = (*range(self.heads), *self.random.sample(free, len(free)))
        return apply(
            f"transpose({{}}, {listed(order)})",
            lambda xp, a: xp.moveaxis(a, order, tuple(range(v.rank))),
            v,
        )

    def matmul(self, v):
        batch = self.thinned(v.shape[:-2]) if v.rank > 2 and self.chance(0.7) else []
        if len(self.free_axes(v)) > 1 and self.chance(0.5):
            depth = v.shape[-2]
            shape = (*batch, self.extent(max(v.size // depth, depth)), depth)
            return product(self.operand(*shape[-1:] if self.chance(0.3) else shape), v)
        depth = v.shape[-1]
        shape = (*batch, depth, self.extent(max(v.size // depth, depth)))
        return product(v, self.operand(*[depth] if self.chance(0.3) else shape))

    def outer(self, v):
        pair = [v, self.operand(*v.shape[:-1], self.extent(v.size))]
        return outer(*self.random.sample(pair, 2))

    def einsum(self, v):
        letters = string.ascii_lowercase[: v.rank]
        summed = letters[self.axis(v)]
        extents = dict(zip(letters, v.shape, strict=True))
        extents["z"] = self.extent(v.size)
        others = [
            {summed, *(letter for letter in extents if self.chance(0.5))}
            for _ in range(self.random.choice((0, 1, 1, 1, 2)))
        ]
        terms = [letters, *("".join(self.random.sample(sorted(s), len(s))) for s in others)]
        operands = [v, *(self.operand(*map(extents.get, term)) for term in terms[1:])]
        kept = sorted(set("".join(terms)) - {summed, *letters[: self.heads]})
        result = letters[: self.heads] + "".join(self.random.sample(kept, len(kept)))
        order = self.random.sample(range(len(terms)), len(terms))
        equation = f"{','.join(terms[k] for k in order)}->{result}"
        contracted = apply(
            f'einsum("{equation}", {listed(["{}"] * len(terms))})',
            lambda xp, *arrays: xp.einsum(equation, *arrays),
            *(operands[k] for k in order),
        )
        return averaged(contracted, extents[summed])

    def softmax(self, v):
        axis = self.axis(v)
        return apply(
            "softmax({})" if axis == -1 else f"softmax({{}}, axis={axis})",
            lambda xp, a: xp.exp(a - logsumexp(xp, a, axis=axis, keepdims=True)),
            v,
        )

    def log_softmax(self, v):
        axis = self.axis(v)
        return apply(
            f"(log_softmax({{}}, axis={axis}) / 4)",
            lambda xp, a: (a - logsumexp(xp, a, axis=axis, keepdims=True)) / 4,
            v,
        )

    def split(self, v):
        axis, cell = self.axis(v), self.fresh("ends")
        extent = v.shape[axis]
        count = self.random.choice([n for n in (2, 3, 4, 5, 17) if extent % n == 0] or [1])
        self.lines += [
            f"cell {cell}(v: {list(v.shape)}) {{",
            f"  {listed(f'p{k}' for k in range(count))} = split(v, {count}, axis={axis})",
            f"  return p0 - p{count - 1} / 2",
            "}",
        ]
        width = extent // count
        return apply(
            f"{cell}({{}})",
            lambda xp, a: part(a, axis, 0, width) - part(a, axis, extent - width, extent) / 2,
            v,
        )

    def slice(self, v):
        axis = self.axis(v)
        start, end = sorted(self.random.sample(range(v.shape[axis] + 1), 2))
        return apply(
            f"slice({{}}, {start}, {end}, axis={axis})", lambda xp, a: part(a, axis, start, end), v
        )

    def concat(self, v):
        axis, shape = self.axis(v), list(v.shape)
        shape[axis] = self.extent(v.size // shape[axis])
        return apply(
            f"concat({{}}, {{}}, axis={axis})",
            lambda xp, *arrays: xp.concatenate(arrays, axis=axis),
            *self.random.sample([v, self.operand(*shape)], 2),
        )

    def stack(self, v):
        axis = self.random.randint(self.heads, v.rank) - (v.rank + 1) * self.chance(0.3)
        return apply(
            f"stack({{}}, {{}}, axis={axis})",
            lambda xp, *arrays: xp.stack(arrays, axis=axis),
            *self.random.sample([v, self.operand(*v.shape)], 2),
        )

    def conv(self, v):
        choice = self.random.choice
        if not 2 <= v.rank <= 4:
            v = reshaped(v, v.shape[0], -1)
        channels, *sides = v.shape
        groups = (
            channels if self.heads else choice([n for n in (1, 2, channels) if channels % n == 0])
        )
        filters = channels if self.heads else groups * choice((1, 2, 3))
        taps, stride, dilation, front = (
            [choice(options) for _ in sides]
            for options in ((1, 2, 3), (1, 1, 2), (1, 1, 2), (0, 1, 2))
        )
        per_axis = zip(sides, taps, dilation, front, strict=True)
        behind = [max(choice((0, pad)), (k - 1) * d + 1 - n - pad) for n, k, d, pad in per_axis]
        pads = [pad for pair in zip(front[::-1], behind[::-1], strict=True) for pad in pair]
        convolve = getattr(torch, f"conv{len(sides)}d")

        def meaning(xp, image, kernel):
            padded = torch.nn.functional.pad(torch.as_tensor(image), pads)
            result = convolve(padded, torch.as_tensor(kernel), None, stride, 0, dilation, groups)
            return result if xp is torch else result.numpy()

        kernel = choice((self.parameter, self.operand))(filters, channels // groups, *taps)
        pad = front if front == behind else front + behind
        options = f"stride={stride}, pad={pad}, dilation={dilation}, groups={groups}"
        result = apply(f"conv({{}}, {{}}, {options})", meaning, v, kernel)
        return averaged(result, kernel.size // filters)

    def chain(self, v, length):
        """Functions come from a shuffled deck, so that a few recurrences use them all."""
        for _ in range(length):
            if v.rank <= self.heads or v.rank > 4:
                v = reshaped(v, v.shape[0], -1)
            self.deck = self.deck or self.random.sample(FUNCTIONS, len(FUNCTIONS))
            name = self.deck.pop()
            self.used.add(name)
            v = self.reduce(v, name) if name in REDUCTIONS else getattr(self, name)(v)
        return v

    def spread(self, v, shape):
        """A value of this shape, from one that has all its axes but the last but one."""
        return outer(self.sequence(*shape[:-1]), v) if len(shape) > 1 else v

    def fitted(self, v, shape):
        """A value that broadcasts to this shape."""
        if v.shape == shape:
            return v
        if v.size == math.prod(shape):
            return reshaped(v, *shape)
        rows = reshaped(v, shape[0] if self.heads else 1, -1)
        width = shape[-1] if rows.shape[1] <= 512 else 1
        projected = product(rows, self.parameter(rows.shape[1], width))
        aligned = reshaped(projected, *[rows.shape[0], *[1] * 4][: len(shape) - 1], width)
        return times(aligned, self.operand(*self.thinned(shape)))

    def state_shape(self):
        least, most = (SLICED, LARGEST) if self.chance(0.6) else (1, SLICED)
        while True:
            shape = tuple(self.random.choices(EXTENTS, k=self.random.choice((1, 2, 2, 3, 3, 3, 4))))
            if least <= math.prod(shape) <= most:
                return shape

    def update(self, own, other):
        shape = own.shape
        decay = apply(
            "(0.9 * sigmoid({}))",
            lambda xp, a: 0.9 / (1 + xp.exp(-a)),
            self.operand(*self.thinned(shape)),
        )
        kept = times(decay, own)
        total = plus(kept, self.spread(self.sequence(*shape[:-2], shape[-1]), shape))
        if other.shape == shape and self.chance(0.3):
            return plus(total, averaged(other, 100))
        if other is own and self.chance(0.15):
            return total
        source = kept if other is own and self.chance(0.5) else other
        fed_back = self.fitted(self.chain(source, self.random.randint(1, 2)), shape)
        return plus(total, apply("0.2 * tanh({})", lambda xp, a: 0.2 * xp.tanh(a), fed_back))

    def recurrence(self):
        choice = self.random.choice
        shapes = [self.state_shape()]
        if self.chance(0.35):
            shapes.append(choice((shapes[0], shapes[0][:-1] or (3,), (*shapes[0][:1], 3))))
        self.heads = int(all(len(shape) > 1 for shape in shapes) and self.chance(0.7))
        direction = 1 if self.stream else choice((1, 1, -1))
        names = [self.fresh("S") for _ in shapes]
        before = [
            named(name, shape, -direction * choice((1, 1, 1, 1, 1, 2)))
            for name, shape in zip(names, shapes, strict=True)
        ]
        now = [named(name, shape, 0) for name, shape in zip(names, shapes, strict=True)]
        # A second state reads the first one's old value or its new one.
        others = [before[-1], choice((before[0], now[0]))]
        updates = {}
        for name, own, other in zip(names, before, others, strict=False):
            updates[name] = self.update(own, other)
            self.lines.append(f"{name}[t] = {updates[name].text}")
            self.init(name, own.shape)
        self.recurrences.append((direction, updates))

        self.output(self.chain(choice((*now, *now, before[0])), self.random.randint(1, 2)))
        for name, state in zip(names, now, strict=True):
            if self.chance(0.2):
                self.output(state)
            if self.chance(0.5):
                end = "last" if self.stream or self.chance(0.5 + 0.3 * direction) else "first"
                self.ends[f"{end}_{name}"] = (name, end)
                self.lines.append(f"output {end}_{name} = {end}({name})")

    def init(self, name, shape):
        make = self.random.choice((None, None, self.row_input, self.row_input, self.parameter))
        if make:
            self.inits[name] = make(*shape)
        else:
            number = self.random.choice((0, 0, 0.5))
            self.inits[name] = Value(
                str(number), shape, lambda xp, read: xp.full(shape, number, dtype=xp.float64)
            )
        if self.inits[name].text != "0":
            self.lines.append(f"init {name} = {self.inits[name].text}")

    def output(self, value):
        name = self.fresh("y")
        self.outputs[name] = value
        self.lines.append(f"output {name} = {value.text}")

    def evaluate_row(self, xp, arrays, row, length):
        """Yields an output's name, an index into it, and the value there."""
        known = {name: arrays[name] for name in self.parameters}
        known |= {name: arrays[name][row] for name in self.per_row}
        known |= {name: dict(enumerate(arrays[name][:length, row])) for name in self.sequences}

        def reader(t):
            def read(name, offset):
                if offset is None:
                    return known[name]
                if 0 <= t + offset < length:
                    return known[name][t + offset]
                return self.inits[name].compute(xp, read)

            return read

        for direction, updates in self.recurrences:
            known |= {name: {} for name in updates}
            for t in range(length)[::direction]:
                for name, update in updates.items():
                    known[name][t] = update.compute(xp, reader(t))
        for name, value in self.outputs.items():
            for t in range(length):
                yield name, (t, row), value.compute(xp, reader(t))
        for name, (state, end) in self.ends.items():
            yield name, row, reader(length - 1 if end == "last" else 0)(state, 0)

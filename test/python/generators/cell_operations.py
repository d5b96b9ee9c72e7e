"""What random cells are made of. Each operation keeps values of about 1 at about 1.

The first operand is [N, W]. A further one is [N, W], [N, 1], [W] or [1]. Those of SHAPED have
three axes beside the rows.
"""

import math

import torch
from torch.autograd import Function
from torch.nn import functional as F


class Spike(Function):
    """A step with a surrogate gradient, in the style with a context."""

    @staticmethod
    def forward(ctx, x, steepness):
        ctx.save_for_backward(x)
        ctx.steepness = steepness
        out = torch.zeros_like(x)
        out[x > 0] = 1.0
        return out

    @staticmethod
    def backward(ctx, gradient):
        return gradient.clone() / (ctx.steepness * ctx.saved_tensors[0].abs() + 1) ** 2, None


class Binarise(Function):
    """Straight through, in the style with setup_context."""

    @staticmethod
    def forward(x):
        return x.sign()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.clone()
        gradient[ctx.saved_tensors[0].abs() > 1.1] = 0
        return gradient


class Reverse(Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, gradient: -0.5 * gradient)


class Clip(Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, gradient: gradient.clamp(-0.3, 0.3))


class Pair(Function):
    """Two inputs, and outputs of three kinds. Autograd sums the gradient of a broadcast input."""

    @staticmethod
    def forward(ctx, a, b):
        gate, is_above = torch.sigmoid(a * b), (a > b).to(a.dtype)
        ctx.mark_non_differentiable(is_above)
        ctx.save_for_backward(gate, b)
        return gate, is_above, (a - b).mean(1, keepdim=True)

    @staticmethod
    def backward(ctx, to_gate, _, to_mean):
        gate, b = ctx.saved_tensors
        return to_gate * b + to_mean, to_gate * gate - 2 * to_mean


class Threshold(Function):
    """Sums a parameter's gradient over the rows itself."""

    @staticmethod
    def forward(ctx, x, level):
        ctx.gap = x - level
        return (ctx.gap >= 0).to(x.dtype)

    @staticmethod
    def backward(ctx, gradient):
        share = gradient * torch.exp(-ctx.gap.abs())
        return share, -share.sum(0) / 2


class Align(Function):
    """Feedback alignment: the gradient returns through another matrix."""

    @staticmethod
    def forward(ctx, x, weight, feedback):
        ctx.save_for_backward(x, feedback)
        return x.mm(weight.t())

    @staticmethod
    def backward(ctx, gradient):
        x, feedback = ctx.saved_tensors
        return gradient.mm(feedback), gradient.t().mm(x), None


class DoubleInPlace(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    backward = staticmethod(lambda ctx, gradient: gradient * 0.7)


def positive(x):
    return x * x + 0.5


def wide(x):
    return torch.cat([x, x.tanh(), 0.3 - x], 1)


def stacked(a, b, dim):
    return torch.stack([a, b.expand_as(a), a.sin()], dim)


def without_gradient(a, b):
    with torch.no_grad():
        gate = torch.sigmoid(a * b)
    return gate * a + b


def in_place(a, b):
    whole = wide(a) * 1
    whole[:, : a.shape[1]] += b
    whole[:, -1:].mul_(0.5)
    return whole.tanh_()


def into_zeros(a, b):
    whole = a.new_zeros(a.shape[0], a.shape[1] + 3)
    whole[:, 1:-2] = a
    whole[:, -1] = b.sum(-1)
    whole[:, -2].fill_(0.25)
    return whole


def put_by_channel(a):
    a = wide(a) * 1
    a[:, torch.arange(a.shape[1]) % 3 == 1] = 0.5
    a[:, :1].zero_()
    a[a[:, -1] > 0.7] = torch.tensor(0.1, dtype=a.dtype)
    return a


def pair(a, b):
    gate, is_above, mean = Pair.apply(a, b)
    return gate * mean + is_above


def extremes(a):
    high, low = a.max(1, keepdim=True), a.min(dim=-1)
    return a + high.values * (1 + high.indices) / 8 - low.values[:, None]


def moments(a):
    (variance, mean), (deviation, _) = torch.var_mean(wide(a), 1), torch.std_mean(wide(a), 1)
    return a * (variance - mean + deviation).tanh().unsqueeze(1)


OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: torch.sub(a, b, alpha=0.5) + (1 - a) / 4,
    "mul": lambda a, b: -a * b.tanh(),
    "div": lambda a, b: a / positive(b) + positive(a).reciprocal(),
    "addcmul": lambda a, b, c: a.addcmul(b, c, value=0.3).addcdiv(b, positive(c), value=-0.5),
    "lerp": lambda a, b, c: torch.lerp(a, b, c.sigmoid()).lerp(b, 0.3),
    "roots": lambda a: positive(a).sqrt() + a * positive(a).rsqrt(),
    "whole powers": lambda a: a.tanh() ** 3 + positive(a) ** -2 + a**0 + a.tanh() ** 19,
    "real power": lambda a: a.abs() ** 1.5 - positive(a) ** -0.3,
    "tensor power": lambda a, b: positive(a.tanh()) ** b.tanh() + 2 ** a.tanh(),
    "negative base": lambda a, b: (a.tanh() - 2) ** (b.detach().tanh() * 2.7).round() / 4,
    "exp": lambda a: a.tanh().exp() - a.sin().exp2() + a.tanh().expm1(),
    "log": lambda a: positive(a).log() + positive(a).log2() / 4 - positive(a).log10(),
    "log1p": lambda a: (a * a).log1p() + a / 2,
    "logit": lambda a: (0.5 + 0.4 * a.tanh()).logit() + a.sigmoid().logit(0.3),
    "logaddexp": lambda a, b: torch.logaddexp(a, b),
    "sin": lambda a, b: torch.sin(3 * a) + torch.cos(b),
    "tan": lambda a: a.tanh().tan() + a.tanh().sinh() - a.tanh().cosh(),
    "erf": lambda a: a.erf(),
    "abs": lambda a, b: a.abs() - b.abs(),
    "sign": lambda a, b: (
        a * b.sign() + a.sgn() / 2 + torch.heaviside(a.detach(), b.detach()).detach()
    ),
    "floor": lambda a: (
        a + ((a + 0.3).floor() - (a + 0.1).ceil() + (a + 0.03).round(decimals=1)) / 4
    ),
    "trunc": lambda a: (a * 1.7 + 0.1).frac() + (a + 0.2).trunc() / 4 + (a + 0.4).long() / 4,
    "relu": lambda a, b: a.relu() + F.relu6(b * 4) / 4,
    "leaky_relu": lambda a, b: F.leaky_relu(a, 0.2) + F.leaky_relu(b),
    "elu": lambda a, b: F.elu(a, 0.7) + F.selu(b) / 2 + F.celu(a, 2.0) / 2,
    "gelu": lambda a, b: F.gelu(a) + F.gelu(b, approximate="tanh"),
    "gelu by tanh": lambda a: F.gelu(a, approximate="tanh"),
    "silu": lambda a, b: F.silu(a) + F.mish(b),
    "mish": lambda a: F.mish(a) + F.softsign(a) + F.tanhshrink(a),
    "softplus": lambda a, b: F.softplus(a, 2.0, 1.5) - F.softplus(b) + F.logsigmoid(a),
    "hard": lambda a, b: F.hardswish(3 * a) / 3 + F.hardsigmoid(3 * a) + F.hardtanh(b, 0, 0.9),
    "shrink": lambda a: F.softshrink(a, 0.3) + F.hardshrink(a, 0.6) + F.threshold(a, 0, -0.2),
    "clamp": lambda a, b: a.clamp(-0.7, 0.8) + b.clamp(min=0) + a.clamp_max(0.4),
    "infinite bounds": lambda a: a.clamp(-0.2, math.inf) + a.clamp(-math.inf, 0.6),
    "tensor bounds": lambda a, b, c: a.clamp(b, c) + a.clamp_min(b) / 2,
    "maximum": lambda a, b: torch.maximum(a, b) - torch.min(a.relu(), b.relu()) / 2,
    "where": lambda a, b, c: torch.where(a >= b, a, c) + torch.where(a < 0.1, 0.5, b),
    "masked_fill": lambda a, b: a.masked_fill(b <= 0, 0.3) + a * (b != 0).to(a.dtype),
    "equal": lambda a, b: a + (a.relu() == b.relu()).to(a.dtype) * b + (a > b).type_as(a),
    "and": lambda a, b: a * ((a > -0.4) & ~(b > 0.2) | (b > 0.9)) + ((a > 0) ^ (b > 0)) + a,
    "logical": lambda a, b: a + a.relu().logical_and(b).logical_or(a.relu().logical_not()) * b,
    "xor": lambda a, b: a + a.relu().logical_xor(b > 0.1) * b,
    "truth": lambda a, b: a + ((a > 0) + (b > 0)) * b + a.relu().bool() / 2,
    "any": lambda a: a + (a > 0.7).any(1, True) * a - (a < 0.9).all(-1, True) / 2,
    "not finite": lambda a: a + (1 / a.detach().relu()).isinf() + a.detach().log().isnan() / 2,
    "nan_to_num": lambda a: a + (a.detach().relu() / a.detach().relu()).nan_to_num(0.25),
    "like": lambda a: torch.ones_like(a) - a + torch.full_like(a, 0.2) * a + torch.zeros(a.shape),
    "sum": lambda a: a - a.sum(1, keepdim=True) / 20 + a.tanh().mean(-1)[:, None],
    "amax": lambda a: a + a.relu().amax(1, True) - a.amin(-1, True) / 2,
    "max with index": extremes,
    "argmax": lambda a: a + (a.argmax(1, True) - a.argmin(1, True)) / 16,
    "logsumexp": lambda a: a + a.logsumexp(1, True) / 4,
    "var": lambda a: a * wide(a).var(1, keepdim=True).tanh() + a.std(1, False, True),
    "moments": moments,
    "norm": lambda a: a + (a.norm(dim=1, keepdim=True) - a.norm(1, -1, True)) / 8,
    "other norms": lambda a: a + (a.norm(3, 1, True) + a.norm(math.inf, 1, True)) / 4,
    "normalize": lambda a: F.normalize(wide(a)),
    "cosine": lambda a, b: a + F.cosine_similarity(wide(a), wide(b.expand_as(a)).cos())[:, None],
    "dot": lambda a: a * torch.einsum("ni,ni->n", a, a.cos()).tanh()[:, None],
    "softmax": lambda a: wide(a).softmax(1) * 3 + wide(a).log_softmax(-1) / 4,
    "masked softmax": lambda a: (
        3 * F.pad(a, (1, 0)).masked_fill(F.pad(a > 1, (1, 0)), -math.inf).softmax(1) + a[:, :1]
    ),
    "layer_norm": lambda a: F.layer_norm(wide(a), [3 * a.shape[1]]),
    "glu": lambda a, b: F.glu(torch.cat([a, b.expand_as(a)], -1)),
    "chunk": lambda a: math.prod(wide(a).tanh().chunk(3, 1)) + a,
    "split": lambda a: torch.cat(wide(a).split([1, a.shape[1], 2 * a.shape[1] - 1], 1)[1::-1], 1),
    "unsafe split": lambda a: (
        wide(a).unsafe_chunk(3, 1)[1].unsafe_split_with_sizes([a.shape[1]], 1)[0]
    ),
    "strided": lambda a: wide(a)[:, 1::2],
    "flip": lambda a: a.flip(1) + a.roll(1, -1) / 2,
    "index": lambda a: a[:, [0, -1, 0]] + a.index_select(1, torch.tensor([a.shape[1] // 2])),
    "repeat": lambda a: a.repeat(1, 2).view(len(a), 2, -1).mT.reshape(len(a), -1),
    "pad": lambda a: F.pad(a, (2, 1), value=0.3),
    "gates in a view": lambda a: sum(wide(a).view(a.shape[0], 3, -1).unbind(1)[1:]) + a[...],
    "stack first": lambda a, b: stacked(a, b, 0).mean(0) + stacked(a, b, 0)[2],
    "stack last": lambda a, b: stacked(a, b, -1).permute(0, 2, 1).transpose(1, 2).amax(2),
    "softmax in groups": lambda a, b: stacked(a, b, 1).softmax(2).flatten(1) + a[:, :1],
    "squeeze": lambda a: (
        a.unsqueeze(0).contiguous().clone().squeeze(0) * a[:, 0].unsqueeze(-1).cos()
    ),
    "in place": in_place,
    "into zeros": into_zeros,
    "put by channel": put_by_channel,
    "detach": lambda a, b: a * b.detach().tanh() + a.data.sin() * b,
    "no_grad": without_gradient,
    "requires_grad_": lambda a, b: a + b * a.detach().requires_grad_(False).tanh(),
    "straight through": lambda a: a + ((a + 0.1).round() - a).detach() / 2,
    "spike": lambda a, b: Spike.apply(a - 0.1, 2.0) + b,
    "binarise": lambda a, b: Binarise.apply(a) * b + Binarise.apply(b) * a,
    "reverse": lambda a, b: Reverse.apply(Reverse.apply(a)) + Reverse.apply(b),
    "clip": lambda a: Clip.apply(a),
    "pair": pair,
    "dirty": lambda a: DoubleInPlace.apply(a.tanh() * 0.5),
}

# Each with the shapes of its weights, given the first operand's width and a free one.
WITH_WEIGHTS = {
    "linear": (F.linear, lambda w, free: [(free, w), (free,)]),
    "matmul": (lambda a, m: a @ (m - m.mean()), lambda w, free: [(w, free + 1)]),
    "columns": (lambda a, m: (m @ a.t()).t(), lambda w, free: [(free, w)]),
    "einsum": (lambda a, m: torch.einsum("ni,ji->nj", a, m), lambda w, free: [(free, w)]),
    "addmm": (
        lambda a, m, b: torch.addmm(b, a, m, beta=0.5, alpha=0.7),
        lambda w, free: [(w, free), (free,)],
    ),
    "vector product": (lambda a, v: a * (a @ v).tanh()[:, None], lambda w, _: [(w,)]),
    "prelu": (F.prelu, lambda w, _: [(w,)]),
    "affine layer_norm": (
        lambda a, g, b: F.layer_norm(wide(a), g.shape, g, b),
        lambda w, _: [(3 * w,), (3 * w,)],
    ),
    "rms_norm": (lambda a, g: F.rms_norm(wide(a), g.shape, g), lambda w, _: [(3 * w,)]),
    "batch_norm": (
        lambda a, m, g: F.batch_norm(a, m.detach(), positive(m.detach()), g, g.cos()),
        lambda w, _: [(w,), (w,)],
    ),
    "detached weights": (lambda a, m: a @ m.detach() + a @ m / 2, lambda w, free: [(w, free)]),
    "binary weights": (
        lambda a, m: F.linear(a, Binarise.apply(2 * m)) / a.shape[1],
        lambda w, free: [(free, w)],
    ),
    "threshold": (lambda a, level: Threshold.apply(a, level) + a / 2, lambda w, _: [(w,)]),
    "align": (Align.apply, lambda w, free: [(free, w), (free, w)]),
}


def heads_first(a, b):
    """The rows are the inner part of an axis."""
    left, right = (x.transpose(0, 1).flatten(0, 1) for x in (a, b))
    product = torch.baddbmm(left[..., :1], left, right.mT, alpha=1 / a.shape[3])
    return product.softmax(1).unflatten(0, (a.shape[1], -1)).transpose(0, 1) * 2


def delta_rule(a, b):
    key = F.normalize(b[..., 0], dim=-1, eps=0.1)
    error = b[:, :, 0] - torch.einsum("nhk,nhkv->nhv", key, a)
    return a + torch.einsum("nhk,nhv->nhkv", key, error)


def shared_heads(a, b):
    keys = b[:, :, 0].repeat_interleave(2, 1)
    return (a.repeat(1, 2, 1, 1) @ keys[..., None]).tanh()


def shifted_window(a, b):
    window = a.roll(-1, -1)
    window[..., -1] = b[..., 0]
    return window


def padded(a):
    rows = F.pad(F.pad(a.flatten(1, 2), (1, 2), "replicate"), (2, 0), "reflect")
    image = F.pad(rows.unflatten(1, a.shape[1:3]), (0, 1, 1, 1), "replicate")
    return F.pad(F.pad(image, (1, 0, 0, 2), "reflect"), (1, 1, 1, 0), "circular")[..., ::2, ::3]


def extremes_along(a):
    high, low = a.max(1, keepdim=True), a.min(2)
    return a + high.values * (1 + high.indices) / 8 - (low.values + a.argmin(2) / 4)[:, :, None]


def several_images(a, w):
    images = F.conv1d(a.flatten(0, 1), w, padding=1)
    return images.unflatten(0, (len(a), -1))


# These take tensors of one shape, [N, A, B, C], and give four axes.
SHAPED = {
    "broadcast": lambda a, b: a[:, :1] * b[..., :1] + a[:, :, -1:].tanh(),
    "outer": lambda a, b: a[..., :1] @ b[:, :, :1] + a / 2,
    "matrices": lambda a, b: a @ b.mT / a.shape[3],
    "broadcast matrices": lambda a, b: a.mT @ b[:, :1] / a.shape[2],
    "two sums": lambda a, b: a + torch.einsum("nabc,ndbc->nda", a, b).mean(1)[..., None, None] / 4,
    "across heads": lambda a, b: torch.einsum("nabc,nadc->ncdb", a, b) / a.shape[1],
    "heads first": heads_first,
    "delta rule": delta_rule,
    "shared heads": shared_heads,
    "window": shifted_window,
    "join": lambda a, b: torch.cat([a[:, :, 1:], b, a[:, :, :1]], 2)[:, :, ::2],
    "interleave": lambda a, b: torch.stack([a, b], -1).flatten(3)[..., 1:],
    "zero pad": lambda a: F.pad(a, (1, 0, 0, 1), value=0.3),
    "other pads": padded,
    "diagonal": lambda a: a.diagonal(0, 1, 3)[:, None] + a.flip(2)[:, :1, :, :1],
    "unfold": lambda a: a.repeat(1, 1, 1, 3).unfold(3, 2, 1).sum(1),
    "index an axis": lambda a: a[:, :, [-1, 0]].index_select(1, torch.tensor([0, 0])),
    "sums": lambda a: a - a.mean((1, 3), True) / 2 + a.sum(2)[:, :, None] / 8,
    "ties": lambda a: a + a.relu().amax((1, 2), True) - a.relu().amin(-1, True),
    "extremes": extremes_along,
    "softmax along": lambda a: a.softmax(1) + a.log_softmax(2) / 2 + a.logsumexp((1, 3), True) / 4,
    "moments along": lambda a: a + a.var((1, 2), False, True) - a.norm(2, 2, True) / 2,
    "glu along": lambda a, b: F.glu(torch.cat([a, b], 2), 2),
    "power": lambda a, b: positive(a.tanh()[:, :1]) ** b.tanh()[..., :1],
    "spikes": lambda a, b: Spike.apply(a.mT - 0.1, 2.0).mT + Clip.apply(b),
}

# Each with the shapes of its weights, given A, B and C.
SHAPED_WITH_WEIGHTS = {
    "each head": (lambda a, m: torch.einsum("nabc,acd->nabd", a, m), lambda a, b, c: [(a, c, 3)]),
    "expanded weights": (lambda a, m: m @ a, lambda a, b, c: [(a, 2, b)]),
    "last axis": (F.linear, lambda a, b, c: [(5, c), (5,)]),
    "decay": (lambda a, m: a * m.mT.sigmoid() + m[0, :, None], lambda a, b, c: [(c, b)]),
    "conv2d": (
        lambda a, w, bias: F.conv2d(a, w, bias, (1, 2), (2, 1), (2, 1)) / 2,
        lambda a, b, c: [(3, a, 3, 2), (3,)],
    ),
    "depthwise": (
        lambda a, w: F.conv1d(a.flatten(1, 2), w, None, 1, "same", 1, len(w)).view(a.shape),
        lambda a, b, c: [(a * b, 1, 3)],
    ),
    "several images": (several_images, lambda a, b, c: [(2, b, 3)]),
    "layer_norm of two axes": (
        lambda a, g, bias: F.layer_norm(a.repeat(1, 1, 1, 3).sin() * g, g.shape, g, bias),
        lambda a, b, c: [(b, 3 * c), (b, 3 * c)],
    ),
    "group_norm": (
        lambda a, g: F.group_norm(torch.cat([a, a.cos()], 1), a.shape[1], g, g.sin(), 0.1),
        lambda a, b, c: [(2 * a,)],
    ),
}

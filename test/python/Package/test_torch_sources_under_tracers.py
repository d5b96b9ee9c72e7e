"""A from_source module has no stock code: under a tracer or transform it is right, or refuses."""

import io

import pytest
import torch
from torch import func, fx, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import rnnc
from support.training import assert_trains_alike

pytestmark = pytest.mark.filterwarnings("ignore")

RUNNING_SUM = """
axis t: T
input x[t]: [2]
param w: [2]
h[t] = w * x[t] + h[t-1]
output y = h[t]
"""


class Wrapped(nn.Module):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def forward(self, x):
        return self.source(x=x.sin())["y"].cos()


class ByHand(Wrapped):
    def forward(self, x):
        return (self.source.w * x.sin()).cumsum(0).cos()


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "sum.rnn"
    path.write_text(RUNNING_SUM)
    return Wrapped(rnnc.torch.from_source(path))


def under(context):
    def call(module, x):
        with context():
            return module(x)

    return call


def with_tangent(module, x):
    with forward_ad.dual_level():
        return module(forward_ad.make_dual(x, torch.ones_like(x)))


def traced_backward_pass(module, x):
    y = module(x)
    return make_fx(lambda gradient: torch.autograd.grad(y, x, gradient))(torch.ones_like(y))


ACCEPTED = {
    "torch_compile": lambda module, x: torch.compile(module, backend="aot_eager")(x),
    "autocast": under(lambda: torch.autocast("cpu")),
    "watching_mode": under(lambda: FlopCounterMode(display=False)),
    "default_device": under(lambda: torch.device("cpu")),
}
# Name: (use, what the message says).
REFUSED = {
    "make_fx": (lambda module, x: make_fx(module)(x), "make_fx"),
    "pre_dispatch": (lambda module, x: make_fx(module, pre_dispatch=True)(x), "make_fx"),
    "traced_backward_pass": (traced_backward_pass, "make_fx"),
    "symbolic_trace": (lambda module, _: fx.symbolic_trace(module), "Proxy"),
    "export": (lambda module, x: torch.export.export(module, (x,)), "torch.export"),
    "onnx": (
        lambda module, x: torch.onnx.export(module, (x,), io.BytesIO(), dynamo=False),
        "torch.onnx.export",
    ),
    "jit_trace": (lambda module, x: torch.jit._trace.trace(module, x), "torch.jit.trace"),
    "fake": (under(lambda: FakeTensorMode(allow_non_fake_inputs=True)), "FakeTensorMode"),
    "meta": (lambda module, x: module(x.to("meta")), "is on meta"),
    "jacrev": (lambda module, x: func.jacrev(module)(x), "torch.func"),
    "vmap": (lambda module, x: func.vmap(module)(x[None]), "torch.func"),
    "forward_mode": (with_tangent, "forward-mode"),
    "double_backward": (
        lambda module, x: torch.autograd.grad(module(x).sum(), x, create_graph=True),
        "double backward",
    ),
    "batched_gradients": (
        lambda module, x: torch.autograd.functional.jacobian(module, x, vectorize=True),
        "batched gradients",
    ),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(name, module):
    for _ in range(2):
        x = torch.randn(4, 3, 2, requires_grad=True)
        assert_trains_alike(module, ByHand(module.source), x, call=ACCEPTED[name])


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name, module):
    use, message = REFUSED[name]
    with pytest.raises(rnnc.Error, match=message):
        use(module, torch.randn(4, 3, 2, requires_grad=True))

"""Whatever works on torch.nn's layers gives the same result on rnnc's.

A use is a function of a layer. It runs on a stock layer and on a converted copy. Most uses share
one layer and one input, since each new combination of frozen tensors costs a compile.
"""

import abc
import copy
import io
import pickle
import re

import pytest
import torch
from torch import func, fx, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, parametrize, prune
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import rnnc
from support.compare import OnnxRuntime
from support.training import assert_all_close, tensors_in

# PyTorch warns of its own deprecations and slow paths.
pytestmark = pytest.mark.filterwarnings("ignore")

STEPS, BATCH, WIDTH = 5, 3, 4
COMPILED, STEPPING_ASIDE = [], []


def compiled(use):
    COMPILED.append(use)
    return use


def steps_aside(use):
    STEPPING_ASIDE.append(use)
    return use


def make_stock(kind="GRU"):
    torch.manual_seed(0)
    return getattr(nn, kind)(WIDTH, WIDTH)


def sequence(seed=0, steps=STEPS, batch=BATCH):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(steps, batch, WIDTH, generator=generator).requires_grad_()


def loss_of(results):
    return sum(result.float().sin().sum() for result in tensors_in(results))


def trained(layer, results, *inputs):
    """The results, and the gradients of the inputs and of the parameters."""
    wanted = [t for t in (*inputs, *layer.parameters()) if t.requires_grad]
    return results, torch.autograd.grad(loss_of(results), wanted)


def train(layer, x=None):
    x = sequence() if x is None else x
    return trained(layer, layer(x), x)


class Tagger(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.head = layer, nn.Linear(WIDTH, 2)

    def forward(self, x):
        return self.head(self.layer(x.tanh())[0])


@pytest.fixture
def compiled_calls(monkeypatch):
    """Lists the halves of compiled libraries that have run."""
    calls = []

    def record(name, method):
        return lambda *arguments: calls.append(name) or method(*arguments)

    for name in ("run", "backward"):
        monkeypatch.setattr(rnnc.Model, name, record(name, getattr(rnnc.Model, name)))
    return calls


def assert_same_use(use, stock):
    ours, results = rnnc.torch.convert(copy.deepcopy(stock)), []
    for layer in (ours, stock):
        torch.manual_seed(1)
        results.append(tensors_in(use(layer)))
    assert results[1]
    assert_all_close(*results)


@compiled
def default_device(layer):
    with torch.device("cpu"):
        return train(layer)


@compiled
def checkpointing(layer):
    x = sequence()
    for is_reentrant in (False, True):
        checkpoint(lambda x: layer(x)[0], x, use_reentrant=is_reentrant).sin().sum().backward()
    return x.grad, layer.weight_hh_l0.grad


@compiled
def functional_call(layer):
    x, weights = sequence(), {name: 0.5 * value for name, value in layer.named_parameters()}
    return trained(layer, func.functional_call(layer, weights, (x,)), x), train(layer)


@compiled
def strided_and_expanded_inputs(layer):
    inputs = [sequence(steps=9)[::2], sequence(batch=1).expand(-1, BATCH, -1)]
    # PyTorch notes this negation in a flag, and leaves the memory as it is.
    return [train(layer, x) for x in (*inputs, torch._neg_view(sequence()))]


@compiled
def unusual_gradients(layer):
    x, values = sequence(), sequence(1).detach()
    y = layer(x)[0]
    given = [values[:1].expand_as(y), values.mT.contiguous().mT, torch._neg_view(values)]
    found = [torch.autograd.grad(y, x, gradient, retain_graph=True) for gradient in given]
    return found, torch.autograd.grad(y.sgn().sum(), x)


@compiled
def outputs_changed_in_place(layer):
    x = sequence()
    y, h = layer(x)
    return trained(layer, (y.relu_(), h.mul_(2)), x)


@compiled
def input_of_a_frozen_layer_changed_in_place(layer):
    x = sequence()
    total = x.clone()
    total += layer.requires_grad_(False)(total)[0]
    return trained(layer, total, x)


@compiled
def unused_outputs(layer):
    x = sequence()
    return [trained(layer, layer(x)[used], x) for used in (0, 1)]


@compiled
def storage_resized_after_a_call(layer):
    results = train(layer)
    # Sharded training frees the weights in this way.
    layer.weight_hh_l0.untyped_storage().resize_(0)
    return results


@compiled
def tied_weights(layer):
    layer.weight_hh_l0 = layer.weight_ih_l0
    return train(layer), gradient_penalty(layer)


@compiled
def weight_norm(layer):
    parametrizations.weight_norm(layer, "weight_hh_l0")
    nn.utils.weight_norm(layer, "weight_ih_l0")
    return train(layer), train(layer)


@compiled
def weight_dropout(layer):
    parametrize.register_parametrization(layer, "weight_hh_l0", nn.Dropout(0.5))
    return train(layer), train(layer)


@compiled
def spectral_norm(layer):
    # Each evaluation of the weight takes a step of the power method.
    parametrizations.spectral_norm(layer, "weight_hh_l0")
    return train(layer), layer.parametrizations.weight_hh_l0[0]._u


@compiled
def pruning(layer):
    prune.l1_unstructured(layer, "weight_hh_l0", 0.5)
    return train(layer)


@compiled
def copies(layer):
    train(layer)
    clones = [copy.copy(layer), copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    assert all(type(clone) is type(layer) for clone in clones)
    return [train(clone) for clone in clones]


@compiled
def gradient_penalty(layer):
    x = sequence()
    # The input depends on a weight too, which must count once.
    results = layer(x * layer.bias_ih_l0[:WIDTH])
    slopes = torch.autograd.grad(loss_of(results), [x, *layer.parameters()], create_graph=True)
    return trained(layer, slopes, x)


@compiled
def vectorised_jacobian(layer):
    return torch.autograd.functional.jacobian(lambda x: layer(x)[0], sequence(), vectorize=True)


@compiled
def vmap_over_a_backward_pass(layer):
    x = sequence()
    y = layer(x)[0]
    return func.vmap(lambda g: torch.autograd.grad(y, x, g))(torch.randn(2, *y.shape))


@compiled
def traced_backward_pass(layer):
    x = sequence()
    y = layer(x)[0]
    graph = make_fx(lambda g: torch.autograd.grad(y, x, g))(sequence(1).detach())
    return graph(sequence(2).detach())


@compiled
def symbolic_trace(layer):
    layer.register_forward_hook(lambda _, __, results: (2 * results[0], results[1]))
    return train(fx.symbolic_trace(Tagger(layer)))


@compiled
def torch_compile(layer):
    torch.compiler.reset()
    return train(torch.compile(Tagger(layer), backend="aot_eager"))


@steps_aside
def torch_compile_in_one_graph(layer):
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=True), torch.no_grad():
        return torch.compile(Tagger(layer), backend="eager", fullgraph=True)(sequence())


@steps_aside
def torch_compile_in_float64(layer):
    torch.compiler.reset()
    return torch.compile(Tagger(layer).double(), backend="eager")(sequence().double())


@steps_aside
def torch_export(layer):
    model, example = Tagger(layer), (sequence().detach(),)
    programs = [torch.export.export(model, example, strict=strict) for strict in (False, True)]
    return [program.module()(sequence(1)) for program in programs]


def through_onnx(layer, **options):
    model, file = Tagger(layer).eval(), io.BytesIO()
    torch.onnx.export(model, (sequence().detach(),), file, input_names=["x"], **options)
    outputs = OnnxRuntime(file.getvalue()).run({"x": sequence(1).detach().numpy()})
    return [torch.from_numpy(output) for output in outputs.values()]


@steps_aside
def onnx_export_by_tracing(layer):
    return through_onnx(layer, dynamo=False)


@steps_aside
def onnx_export_by_dynamo(layer):
    return through_onnx(layer, dynamo=True, verbose=False)


@steps_aside
def torchscript(layer):
    # PyTorch keeps these two only under private names.
    traced = torch.jit._trace.trace(Tagger(layer), sequence(), check_trace=False)
    return traced(sequence(1)), torch.jit._script.script(Tagger(layer))(sequence(1, steps=2))


@steps_aside
def fx_graphs(layer):
    with torch.no_grad():
        tracers = [make_fx(lambda x: layer(x)[0], pre_dispatch=early) for early in (False, True)]
        return [trace(sequence())(sequence(1)) for trace in tracers]


@steps_aside
def modes_see_the_operators(layer):
    seen = []

    class Dispatch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **(kwargs or {}))

    class Function(TorchFunctionMode):
        __torch_function__ = Dispatch.__torch_dispatch__

    for mode in (Dispatch, Function):
        with mode():
            layer(sequence())
    return torch.tensor(float(len(seen)))


@steps_aside
def fake_and_meta_tensors(layer):
    with FakeTensorMode(allow_non_fake_inputs=True):
        fake = layer(torch.empty(STEPS, BATCH, WIDTH))[0]
    meta = layer.to("meta")(sequence().to("meta"))[0]
    assert meta.is_meta
    return torch.tensor([fake.shape, meta.shape]).float()


@steps_aside
def function_transforms(layer):
    def loss(weights, x):
        return loss_of(func.functional_call(layer, weights, (x,)))

    weights, x = dict(layer.named_parameters()), sequence()
    return func.grad(loss)(weights, x), func.jacrev(lambda x: layer(x)[0])(x)


@steps_aside
def forward_mode(layer):
    # oneDNN's LSTM has no forward derivative.
    with torch.backends.mkldnn.flags(enabled=False):
        transformed = func.jvp(layer, (sequence(),), (sequence(1),))
        with forward_ad.dual_level():
            y = layer(forward_ad.make_dual(sequence(), sequence(1)))[0]
            return transformed, forward_ad.unpack_dual(y).tangent


@steps_aside
def autocast(layer):
    # oneDNN's LSTM needs a CPU with bfloat16 instructions.
    with torch.backends.mkldnn.flags(enabled=False):
        with torch.autocast("cpu"):
            x = sequence()
            results = layer(x), Tagger(layer)(x.bfloat16())
        return trained(layer, results, x)


@steps_aside
def other_float_types(layer):
    kinds = (torch.float64, torch.float16, torch.bfloat16)
    with torch.backends.mkldnn.flags(enabled=False):
        return [train(layer.to(kind), sequence().to(kind)) for kind in kinds]


@steps_aside
def tensor_subclass(layer):
    class Marked(torch.Tensor):
        pass

    results = layer(sequence().as_subclass(Marked))
    assert type(results[0]) is Marked
    return [result.as_subclass(torch.Tensor) for result in tensors_in(results)]


@steps_aside
def empty_batch(layer):
    y = layer(sequence(batch=0))[0]
    return torch.tensor(y.shape).float()


@steps_aside
def dynamic_quantization(layer):
    model = torch.ao.quantization.quantize_dynamic(Tagger(layer), {nn.LSTM, nn.GRU})
    assert not isinstance(model.layer, nn.RNNBase)
    return model(sequence())


def test_an_ordinary_call_runs_on_compiled_code(compiled_calls):
    assert_same_use(train, make_stock())
    assert compiled_calls == ["run", "backward"]


@pytest.mark.parametrize("use", COMPILED, ids=lambda use: use.__name__)
def test_on_compiled_code(use, compiled_calls):
    assert_same_use(use, make_stock())
    assert "run" in compiled_calls


@pytest.mark.parametrize("use", STEPPING_ASIDE, ids=lambda use: use.__name__)
def test_stepping_aside(use, compiled_calls):
    assert_same_use(use, make_stock("LSTM"))
    assert not compiled_calls


STATE = torch.zeros(1, BATCH, WIDTH)
BAD_CALLS = {
    "rank": ("GRU", torch.zeros(WIDTH), None),
    "width": ("GRU", torch.zeros(STEPS, BATCH, WIDTH + 1), None),
    "no_steps": ("GRU", sequence(steps=0), None),
    "float64": ("GRU", sequence().double(), None),
    "integers": ("LSTM", sequence().long(), None),
    "no_tensor": ("RNN", sequence().tolist(), None),
    "state_rows": ("RNN", sequence(), STATE[:, :1]),
    "state_rank": ("GRU", sequence(), STATE[0]),
    "state_type": ("GRU", sequence(), STATE.double()),
    "pair_for_one_state": ("GRU", sequence(), (STATE, STATE)),
    "one_state_for_a_pair": ("LSTM", sequence(), STATE),
    "no_cell_state": ("LSTM", sequence(), (STATE, None)),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_arguments_raise_the_stock_error(name):
    kind, *arguments = BAD_CALLS[name]
    layer = make_stock(kind)
    with pytest.raises((AttributeError, IndexError, RuntimeError, ValueError)) as expected:
        layer(*arguments)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        rnnc.torch.convert(layer)(*arguments)


def test_a_stock_layer_is_no_instance_of_ours():
    class Abstract(rnnc.torch.GRU, abc.ABC):
        pass

    assert isinstance(Abstract(2, 2), rnnc.torch.GRU)
    assert isinstance(rnnc.torch.GRU(2, 2), rnnc.torch.GRU)
    assert not isinstance(nn.GRU(2, 2), rnnc.torch.GRU)
    assert not issubclass(nn.GRU, rnnc.torch.GRU)
    assert len({nn.GRU, rnnc.torch.GRU, Abstract, rnnc.torch.LSTM}) == 3


def test_a_parametrized_layer_can_be_copied_after_a_call():
    layer = parametrizations.weight_norm(rnnc.torch.convert(make_stock()), "weight_hh_l0")
    expected = train(layer)
    assert_all_close(tensors_in(train(copy.deepcopy(layer))), tensors_in(expected))


def test_export_takes_a_pruned_float64_layer_as_it_is_now():
    layer, x = prune.l1_unstructured(make_stock().double(), "weight_hh_l0", 0.5), sequence()
    layer.weight_hh_l0_orig.detach().mul_(-2)
    y = rnnc.torch.export(layer, threads=1).run({"x": x.detach()})["y"]
    assert_all_close([torch.from_numpy(y)], [layer(x.double())[0].float()])

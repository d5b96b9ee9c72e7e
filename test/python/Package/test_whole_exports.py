"""rnnc.torch.export on modules that are more than one recurrent layer."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils import _pytree as pytree

import rnnc
import rnnc.torch

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


class Module(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


class Memory(nn.Module):
    """Its state has a matrix and a vector."""

    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(12, 7)

    def forward(self, x, state):
        key, value = self.inner(torch.cat([x, state["h"]], 1)).tanh().split([3, 4], 1)
        matrix = 0.9 * state["m"] + key[:, :, None] * value[:, None]
        h = matrix.sum(1).tanh()
        return h, {"m": matrix, "h": h}


class Tagger(nn.Module):
    Result = namedtuple("Result", ["tags", "memory"])

    def __init__(self):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(20, 6), nn.Dropout(0.5)
        self.lstm = rnnc.torch.convert(nn.LSTM(6, 4, bidirectional=True, batch_first=True))
        self.memory, self.head = rnnc.torch.Recurrent(Memory()), nn.Linear(4, 5)

    def forward(self, words, lengths, scale=1.0):
        x = self.dropout(self.embedding(words))
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        x = pad_packed_sequence(self.lstm(packed)[0], total_length=words.shape[1])[0]
        start = {"m": x.new_zeros(x.shape[1], 3, 4), "h": x.new_zeros(x.shape[1], 4)}
        ys, end = self.memory(x, start, lengths)
        return self.Result(scale * self.head(ys).transpose(0, 1), end["m"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_matches(model, module, *arguments):
    with torch.no_grad():
        expected = pytree.tree_leaves(module.eval()(*arguments))
    tensors = [leaf for leaf in pytree.tree_leaves(arguments) if torch.is_tensor(leaf)]
    actual = model.run(dict(zip(model.inputs, tensors, strict=True)))
    for ours, theirs in zip(actual.values(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def test_embedding_layers_cell_and_head(tmp_path):
    module, example = Tagger(), (torch.randint(20, (2, 5)), torch.tensor([3, 5]), 2.0)
    shapes = {"words": ("N", "T"), "lengths": ("N",)}
    model = rnnc.torch.export(module, tmp_path / "libtag.so", example=example, shapes=shapes)
    assert (model.inputs, model.outputs) == (["words", "lengths"], ["tags", "memory"])
    assert all(layer.training and "forward" not in vars(layer) for layer in module.modules())
    assert_matches(model, module, torch.randint(20, (4, 9)), torch.tensor([2, 9, 1, 7]), 2.0)
    assert_matches(model, module, torch.randint(20, (1, 1)), torch.tensor([1]), 2.0)


@pytest.mark.parametrize("shape", [("T", "N", 4), ("T", 2, 4), (5, 2, 4)])
def test_a_source_and_a_projection(shape, tmp_path):
    (tmp_path / "leaky.rnn").write_text(
        "axis t: T\ninput x[t]: [4]\nparam W: [3, 4]\nh[t] = W @ x[t] + h[t-1] / 2\noutput y = h[t]"
    )
    module = Module(
        lambda self, x: self.lstm(self.leaky(x=x)["y"]),
        leaky=rnnc.torch.from_source(tmp_path / "leaky.rnn"),
        lstm=nn.LSTM(3, 8, 2, proj_size=5),
    )
    model = rnnc.torch.export(module, example=torch.randn(5, 2, 4), shapes={"x": shape})
    assert model.outputs == ["y0", "y1", "y2"]
    assert_matches(model, module, torch.randn([{"T": 7, "N": 3}.get(axis, axis) for axis in shape]))


def test_nested_states_and_streaming():
    layer = nn.LSTM(3, 4)
    example = (torch.randn(5, 2, 3), (torch.randn(1, 2, 4), torch.randn(1, 2, 4)))
    model = rnnc.torch.export(layer, example=example)
    assert model.inputs == ["input", "hx0", "hx1"]
    assert_matches(model, layer, *example)

    cell = rnnc.torch.Recurrent(Memory())
    module = Module(
        lambda self, x: self.cell(
            x, {"m": x.new_zeros(x.shape[1], 3, 4), "h": x.new_zeros(x.shape[1], 4)}
        )[0],
        cell=cell,
    )
    x = torch.randn(9, 2, 8)
    model = rnnc.torch.export(module, example=(x,), shapes={"x": ("T", "N", 8)}, stream=True)
    actual = np.concatenate([model.run({"x": part})["y"] for part in x.split(4)])
    np.testing.assert_allclose(actual, module(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: x.sum(0) / len(x),
        lambda self, x: torch.stack([self.dense(step) for step in x]),
        lambda self, x: self.dense(x)[int(x.shape[0]) - 1],
    ],
    ids=["len", "loop", "int"],
)
def test_a_size_that_the_trace_has_fixed_is_refused(function, tmp_path):
    module, path = Module(function, dense=nn.Linear(3, 3)), tmp_path / "libnet.so"
    with pytest.raises(rnnc.Error, match="A trace keeps Python's numbers"):
        rnnc.torch.export(module, path, example=(torch.randn(4, 3),), shapes={"x": ("T", 3)})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example": None}, "needs an example"),
        ({"example": ()}, "does not fit the module's forward"),
        ({"shapes": {"z": ("N", 3)}}, "the inputs are: x"),
        ({"shapes": {"x": ("N",)}}, "1 axes"),
        ({"shapes": {"x": ("N", "N")}}, "does not fit"),
        ({"shapes": {"x": ("N", 4)}}, "does not fit"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(rnnc.Error, match=message):
        rnnc.torch.export(Module(lambda _, x: x.exp()), **{"example": torch.ones(2, 3)} | options)


class Pooled(nn.Module):
    def __init__(self, pool, **padding):
        super().__init__()
        self.gru, self.pool, self.padding = nn.GRU(3, 4, batch_first=True), pool, padding

    def forward(self, x, lengths):
        y, _ = self.gru(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        return self.pool(pad_packed_sequence(y, batch_first=True, **self.padding)[0], lengths)


@pytest.mark.parametrize(
    ("pool", "padding", "steps"),
    [
        (lambda y, _: y, {}, "T"),
        (lambda y, _: y.mean(1), {}, 5),
        (lambda y, _: y.amax(1), {"padding_value": -1e9}, "T"),
        (lambda y, _: y, {"padding_value": 2.0, "total_length": 8}, 5),
    ],
)
def test_padding_follows_its_arguments(pool, padding, steps):
    module, example = Pooled(pool, **padding), (torch.randn(2, 5, 3), torch.tensor([5, 5]))
    shapes = {"x": ("N", steps, 3), "lengths": ("N",)}
    model = rnnc.torch.export(module, example=example, shapes=shapes)
    assert_matches(model, module, torch.randn(3, 5, 3), torch.tensor([2, 4, 3]))


@pytest.mark.parametrize(
    "pool",
    [
        lambda y, lengths: y[torch.arange(len(y)), lengths - 1],
        lambda y, lengths: y[:, : int(lengths.max())].mean(1),
    ],
)
def test_one_row_as_the_example_hides_nothing(pool):
    example = torch.randn(1, 5, 3), torch.tensor([5])
    shapes = {"x": ("N", 5, 3), "lengths": ("N",)}
    with pytest.raises(rnnc.Error, match="A trace keeps"):
        rnnc.torch.export(Pooled(pool, total_length=5), example=example, shapes=shapes)


def test_attention_at_one_length():
    module = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = rnnc.torch.export(module, example=torch.randn(2, 5, 8))
    assert_matches(model, module, torch.randn(2, 5, 8))

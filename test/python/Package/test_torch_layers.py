"""rnnc.torch.LSTM, GRU and RNN behave as torch.nn's do."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import rnnc
from rnnc._cache import load_cached
from support.cli import run_process
from support.training import assert_all_close, assert_trains_alike, results_and_gradients

pytestmark = pytest.mark.filterwarnings("ignore:.*(nothing to exploit|not supported with oneDNN)")

STEPS, BATCH, INPUTS, HIDDEN = 14, 5, 7, 37
LAYERS = {
    "lstm": ("LSTM", {"num_layers": 2}),
    "projected": ("LSTM", {"num_layers": 2, "proj_size": 9, "bidirectional": True}),
    "gru": ("GRU", {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    "relu": ("RNN", {"nonlinearity": "relu", "bias": False}),
    "dropout": ("RNN", {"num_layers": 3, "dropout": 0.4}),
}


def make_pair(name, schedule="sequential"):
    torch.manual_seed(0)
    kind, options = LAYERS[name]
    theirs = getattr(nn, kind)(INPUTS, HIDDEN, **options)
    ours = getattr(rnnc.torch, kind)(INPUTS, HIDDEN, **options)
    ours.load_state_dict(theirs.state_dict())
    ours.schedule = schedule
    return ours, theirs


def arguments_for(layer, *batch):
    shape = (*batch, STEPS) if layer.batch_first else (STEPS, *batch)
    count = layer.num_layers * (1 + layer.bidirectional)
    h = torch.randn(count, *batch, layer.proj_size or HIDDEN, requires_grad=True)
    c = torch.randn(count, *batch, HIDDEN, requires_grad=True)
    return torch.randn(*shape, INPUTS, requires_grad=True), (h, c) if layer.mode == "LSTM" else h


@pytest.mark.parametrize("name", LAYERS)
def test_batched_and_unbatched(name):
    ours, theirs = make_pair(name)
    assert_trains_alike(ours, theirs, *arguments_for(theirs, BATCH))
    assert_trains_alike(ours, theirs, *arguments_for(theirs))


@pytest.mark.parametrize(
    "schedule", ["auto", "hidden", "slices", "wavefront", "bidirectional", "tasks"]
)
def test_packed_rows_under_each_schedule(schedule):
    def call(layer, x, state):
        packed = pack_padded_sequence(x, [3, STEPS, 1, 9, 3], layer.batch_first, False)
        y, state = layer(packed, state)
        return pad_packed_sequence(y)[0], state

    ours, theirs = make_pair("gru" if schedule == "bidirectional" else "lstm", schedule)
    assert_trains_alike(ours, theirs, *arguments_for(theirs, BATCH), call=call)


@pytest.mark.parametrize("name", ["projected", "dropout"])
def test_the_same_bits_on_any_team(name):
    (ours, theirs), threads = make_pair(name, "auto"), torch.get_num_threads()
    arguments = arguments_for(theirs, 9)
    assert_trains_alike(ours, theirs, *arguments)
    runs = []
    for team in (1, 2):
        torch.set_num_threads(team)
        runs.append(results_and_gradients(ours, lambda layer, *given: layer(*given), arguments))
    torch.set_num_threads(threads)
    torch.testing.assert_close(*runs, rtol=0, atol=0)


def test_frozen_weights_and_several_forwards():
    ours, theirs = make_pair("lstm")
    for layer in (ours, theirs):
        layer.weight_hh_l0.requires_grad_(False)

    def call(layer, x):
        y, state = layer(x[:5])
        return y, layer(x[5:], state), layer(x[:, :2])

    assert_trains_alike(ours, theirs, torch.randn(STEPS, BATCH, INPUTS), call=call)


def test_changed_weights_are_noticed_without_gradients():
    (ours, theirs), x = make_pair("dropout"), torch.randn(STEPS, BATCH, INPUTS)
    for mode in (torch.no_grad, torch.inference_mode):
        for layer in (ours, theirs):
            layer.eval().weight_hh_l1.data.mul_(-0.5)
        with mode():
            assert not ours(x)[0].requires_grad
            assert_all_close(ours(x), theirs(x))


def test_convert_copy_and_pickle():
    _, theirs = make_pair("relu")
    model = rnnc.torch.convert(nn.ModuleDict({"layer": copy.deepcopy(theirs)}))
    assert type(rnnc.torch.convert(nn.GRU(2, 3))) is rnnc.torch.GRU
    model.layer.schedule = "sequential"
    for clone in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(clone.layer) is rnnc.torch.RNN
        assert clone.layer.state_dict().keys() == theirs.state_dict().keys()
        assert_trains_alike(clone.layer, theirs, *arguments_for(theirs, BATCH))


def test_a_weight_changed_before_the_backward_pass_is_noticed():
    ours, theirs = make_pair("relu")
    x, h = arguments_for(theirs, BATCH)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y, _ = ours(x, h)
        ours.weight_hh_l0.detach().zero_()
        y.sum().backward()


def test_export_gives_an_inference_library(tmp_path):
    (ours, theirs), x = make_pair("projected"), torch.randn(STEPS, BATCH, INPUTS)
    rnnc.torch.export(ours, tmp_path / "libnet.so", lengths=True, threads=1)
    lengths = [3, STEPS, 1, 9, 3]
    got = rnnc.load(tmp_path / "libnet.so").run({"x": x, "lengths": lengths})
    y, (_, c) = theirs(pack_padded_sequence(x, lengths, enforce_sorted=False))
    actual = [torch.from_numpy(got[name]) for name in ("y", "cn_l1_reverse")]
    assert_all_close(actual, [pad_packed_sequence(y)[0], c[3]])


FILL_CACHE = """
import torch, rnnc
torch.set_num_threads(2)
layer = rnnc.torch.RNN(3, 64)
layer.schedule = "hidden"
layer(torch.ones(4, 2, 3))[0].sum().backward()
assert "libomp" not in open("/proc/self/maps").read(), "a second pool of threads"
print(layer.bias_ih_l0.grad.shape[0])
"""


def test_processes_share_the_cache_and_use_pytorchs_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNC_CACHE", str(tmp_path))
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: run_process(sys.executable, "-c", FILL_CACHE), range(3))
    assert [result.stdout for result in results] == ["64\n"] * 3
    [library] = tmp_path.iterdir()
    assert b"GOMP_parallel" in library.read_bytes(), "compiled for one thread"
    written = library.stat().st_mtime_ns
    run_process(sys.executable, "-c", FILL_CACHE)
    assert library.stat().st_mtime_ns == written


def test_one_compile_serves_training_evaluation_and_carried_state(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RNNC_CACHE", str(tmp_path))
    stock = torch.nn.LSTM(3, 13, 2, dropout=0.5)
    layer, x = rnnc.torch.convert(copy.deepcopy(stock)), torch.randn(5, 2, 3)
    y, (h, c) = layer(x)
    y.sum().backward()
    layer(x, (h.detach(), c.detach()))[0].sum().backward()
    with torch.no_grad():
        for state in (None, (h, c)):
            torch.testing.assert_close(layer.eval()(x, state), stock.eval()(x, state))
    assert len(list(tmp_path.iterdir())) == 1
    assert capsys.readouterr().err.count("compiling") == 1


def test_a_cache_that_is_damaged_or_cannot_be_written(tmp_path, monkeypatch):
    # Beneath the cache in memory, as a new process would be.
    load = partial(load_cached.__wrapped__, threads=1)
    source, flags = b"axis t: T\ninput x[t]: [1]\noutput y = -x[t]", ()
    monkeypatch.setenv("RNNC_CACHE", str(tmp_path))
    library = load(source, flags).path
    library.unlink()
    library.touch()
    assert load(source, flags).run({"x": [[[2.0]]]})["y"] == -2
    assert library.stat().st_size > 0

    monkeypatch.setenv("RNNC_CACHE", str(library / "no folder"))
    with pytest.warns(UserWarning, match="set RNNC_CACHE"):
        assert load(source, flags).run({"x": [[[3.0]]]})["y"] == -3


TRAIN = """
import os, sys, torch, rnnc
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

torch.manual_seed(0)
layer, x = rnnc.torch.GRU(4, 9, 2), torch.randn(6, 8, 4)
model = layer
if "RANK" in os.environ:
    distributed.init_process_group("gloo")
    model, x = DistributedDataParallel(layer), x.chunk(2, 1)[distributed.get_rank()]
optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
for _ in range(5):
    optimiser.zero_grad()
    (model(x)[0] - 1).square().mean().backward()
    optimiser.step()
torch.save(layer.state_dict(), sys.argv[1] + os.environ.get("RANK", ""))
if "RANK" in os.environ:
    distributed.destroy_process_group()
"""


def test_two_ranks_end_with_the_weights_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "train.py").write_text(TRAIN)
    run_process(sys.executable, "train.py", "alone", cwd=tmp_path)
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1"
    rendezvous = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    run_process(sys.executable, *f"{torchrun} {rendezvous} train.py rank".split(), cwd=tmp_path)
    alone = torch.load(tmp_path / "alone")
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"rank{rank}"), alone)

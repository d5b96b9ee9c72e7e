"""Streams that own their states, and come and go among the rows of a batch."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import rnnc
from support.cli import run_rnnc
from support.compare import OnnxRuntime
from support.exports import export, noise, parse

# An initial state, a long and a short lag, lengths and a final state.
HISTORIES = """
axis t: T
input x[t]: [3]
lengths len
param W: [5, 3], U: [5, 5], start: [5]
h[t] = tanh(W @ x[t] + U @ h[t-1] + 0.5 * h[t-7])
init h = start
output y = h[t]
output end = last(h)
"""


def compile_source(folder, text, **options):
    (folder / "model.rnn").write_text(text)
    return rnnc.compile(folder / "model.rnn", **{"seed": 0, "threads": 1} | options)


@pytest.fixture(scope="module")
def streamed(tmp_path_factory):
    return compile_source(tmp_path_factory.mktemp("streamed"), HISTORIES, stream=True)


def chunk(steps, rows, seed=0):
    return {"x": noise(steps, rows, 3, seed=seed), "len": np.full(rows, steps, np.int32)}


def test_silero_streams_match_onnx_runtime_run_alone(published_model, recording):
    path = published_model("silero_vad/silero_vad.onnx")
    options = {"shapes": {"input": ("N", 576)}, "constants": {"sr": 16000}}
    model, oracle = rnnc.compile(path, state={"state": "stateN"}, **options), OnnxRuntime(path)
    random, start = np.random.default_rng(0), np.zeros((2, 1, 128), np.float32)
    ours, theirs, saved = [model.new_state() for _ in range(200)], [start] * 200, []
    for _ in range(20):
        for stream in random.choice(200, 12):
            event = random.choice(["join", "reset", "save", "restore"] if saved else ["save"])
            if event == "join":
                ours[stream], theirs[stream] = model.new_state(), start
            elif event == "reset":
                ours[stream].reset()
                theirs[stream] = start
            elif event == "save":
                saved.append((bytes(ours[stream]), theirs[stream]))
            else:
                data, theirs[stream] = saved[random.integers(len(saved))]
                ours[stream] = model.new_state(data)
        rows = random.permutation(200)[: random.integers(1, 201)]
        frames = np.stack(
            [recording[at : at + 576] for at in random.integers(150000, size=len(rows))]
        )
        speech = model.run({"input": frames}, states=[ours[row] for row in rows])["output"]
        for row, frame, actual in zip(rows, frames, speech, strict=True):
            alone = oracle.run({"input": frame[None], "state": theirs[row], "sr": np.array(16000)})
            theirs[row] = alone["stateN"]
            np.testing.assert_allclose(actual, alone["output"][0], atol=1e-4)


def stream_at_random(model, run, axis, count=6, steps=60):
    """Feeds `count` streams in random groups. `run` gives a chunk's results for some of them."""
    random, states = np.random.default_rng(1), [model.new_state() for _ in range(count)]
    done, pieces = np.zeros(count, int), [[] for _ in range(count)]
    while (done < steps).any():
        rows = random.permutation(np.flatnonzero(done < steps))[: random.integers(1, count)]
        length = random.integers(1, 1 + min(9, (steps - done[rows]).min()))
        results = run([(row, slice(done[row], done[row] + length)) for row in rows], states)
        for row, result in zip(rows, results, strict=True):
            pieces[row].append(result)
        done[rows] += length
    return np.stack([np.concatenate(own, axis) for own in pieces])


@pytest.mark.parametrize("has_lengths", [False, True])
def test_each_stream_starts_and_advances_by_itself(has_lengths, tmp_path):
    text = HISTORIES if has_lengths else HISTORIES.replace("lengths len", "")
    model, x = compile_source(tmp_path, text, stream=True), noise(60, 6, 3)

    def inputs(x):
        return {"x": x} | ({"len": np.full(x.shape[1], len(x), np.int32)} if has_lengths else {})

    def run(parts, states):
        batch = np.stack([x[steps, row] for row, steps in parts], 1)
        return model.run(inputs(batch), states=[states[row] for row, _ in parts])["y"].swapaxes(
            0, 1
        )

    whole = compile_source(tmp_path, text).run(inputs(x))["y"].swapaxes(0, 1)
    np.testing.assert_allclose(stream_at_random(model, run, 0), whole, atol=1e-5)


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.near, self.far = nn.Conv1d(3, 4, 3), nn.Conv1d(4, 4, 2, dilation=20)
        self.gru = nn.GRU(4, 5, batch_first=True)

    def forward(self, x):
        x = self.near(nn.functional.pad(x, (2, 0), value=0.5)).tanh()
        return self.gru(self.far(nn.functional.pad(x, (20, 0))).transpose(1, 2))[0]


def test_convolutions_stream_with_shapes(tmp_path):
    torch.manual_seed(0)
    net, x = Causal(), noise(6, 3, 60)
    path = export(net, x, tmp_path / "net.onnx", {0: "rows", 2: "steps"})
    model = rnnc.compile(path, stream=True, shapes={"x": ("N", 3, "T")})

    def run(parts, states):
        batch = np.stack([x[row, :, steps] for row, steps in parts])
        return model.run({"x": batch}, states=[states[row] for row, _ in parts])[model.outputs[0]]

    expected = net(torch.tensor(x)).detach()
    np.testing.assert_allclose(stream_at_random(model, run, 0), expected, atol=1e-5)

    single = rnnc.compile(path, stream=True, shapes={"x": (1, 3, None)})
    state = single.new_state()
    parts = [single.run({"x": part}, states=[state]) for part in np.split(x[:1], 4, 2)]
    actual = np.concatenate([part[model.outputs[0]] for part in parts], 1)
    np.testing.assert_allclose(actual, expected[:1], atol=1e-5)
    with pytest.raises(rnnc.Error, match="takes 1 state, not 2"):
        single.run({"x": x[:1]}, states=[state, single.new_state()])


def test_the_contexts_own_state_is_left_alone(streamed):
    streamed.reset()
    expected = [streamed.run(chunk(9, 2, seed))["y"] for seed in (0, 1)]
    streamed.reset()
    streamed.run(chunk(9, 2))
    streamed.run(chunk(9, 3), states=[streamed.new_state() for _ in range(3)])
    np.testing.assert_array_equal(streamed.run(chunk(9, 2, 1))["y"], expected[1])


def test_a_refused_call_changes_no_state(streamed, tmp_path):
    foreign = compile_source(tmp_path, HISTORIES, stream=True, seed=1).new_state()
    a, b = streamed.new_state(), streamed.new_state()
    streamed.run(chunk(4, 2), states=[a, b])
    before = bytes(a), bytes(b)
    for inputs, states, message in [
        (chunk(4, 2), [a], "1 states for 2 rows"),
        (chunk(4, 3), [a, b, a], "state 2: an earlier row has the same state"),
        (chunk(4, 2), [a, foreign], "state 1: it belongs to another model"),
        (chunk(4, 2), [a, before[1]], "state 1: it is not from new_state"),
        (chunk(4, 2) | {"len": [4, 5]}, [a, b], "length"),
    ]:
        with pytest.raises(rnnc.Error, match=message):
            streamed.run(inputs, states=states)
        assert (bytes(a), bytes(b)) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "too short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "after its end"),
        (lambda data: b"RIFF" + data[4:], "not a stream's state"),
        (lambda data: data[:4] + b"\2" + data[5:], "newer rnnc"),
        (lambda data: data.hex(), "is bytes, not str"),
    ],
)
def test_other_bytes_are_refused(damage, message, streamed):
    with pytest.raises(rnnc.Error, match=message):
        streamed.new_state(damage(bytes(streamed.new_state())))


def test_a_state_belongs_to_the_equations_and_weights(streamed, tmp_path):
    state = streamed.new_state()
    streamed.run(chunk(9, 1), states=[state])
    saved = bytes(state)
    assert saved.startswith(b"rnns\1\0\0\0")
    same = compile_source(tmp_path, "# moved\n" + HISTORIES, stream=True, threads=2, gemm="onednn")
    actual = same.run(chunk(9, 1), states=[same.new_state(saved)])["y"]
    np.testing.assert_allclose(actual, streamed.run(chunk(9, 1), states=[state])["y"], atol=1e-6)
    other = compile_source(tmp_path, HISTORIES.replace("tanh", "sigmoid"), stream=True)
    with pytest.raises(rnnc.Error, match="another model"):
        other.new_state(saved)


def test_a_stream_is_one_block_of_its_state_and_a_header(streamed):
    own = 4 * 5 * (2 * 7 + 2) + 8 + 1  # the ring, h[t-1] and last(h); the position; the start
    states = [None] * 1000
    tracemalloc.start()
    for index in range(len(states)):
        states[index] = streamed.new_state()
    each = tracemalloc.get_traced_memory()[0] / len(states)
    tracemalloc.stop()
    assert len(bytes(states[0])) == own + 16
    assert each <= own + 64


def test_a_model_whose_state_does_not_divide_says_so(build, tmp_path):
    graph = """(float[N] x, float[N] s, float[1] n) => (float[N] y, float[N] s2, float[1] n2) {
        s2 = Add(s, x) n2 = Cos(n) y = Mul(s2, n2) }"""
    with pytest.raises(rnnc.Error, match=r"'n' has the shape \[1\], which does not divide"):
        build(parse(graph), state={"s": "s2", "n": "n2"}).new_state()
    with pytest.raises(rnnc.Error, match="carries no state"):
        compile_source(tmp_path, HISTORIES).run(chunk(1, 0), states=[])


@pytest.mark.parametrize("form", ["rnn", "sched", "kernels"])
def test_a_state_outlasts_an_edited_schedule(form, streamed, tmp_path):
    (tmp_path / "model.rnn").write_text(HISTORIES)
    flags = ("--seed", 0, "--stream", "--threads", 1, "--emit", form)
    run_rnnc("compile", "model.rnn", *flags, "-o", "model.mlir", cwd=tmp_path)
    again = rnnc.compile(tmp_path / "model.mlir", threads=1)
    assert bytes(again.new_state()) == bytes(streamed.new_state())

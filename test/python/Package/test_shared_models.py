"""Python threads that share a Model, and Models that share a process."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np

import rnnc
from support.compare import assert_close
from support.networks import Layer, Network
from support.reference import evaluate

THREADS = 8
NETWORK = Network([Layer("LSTM", 40), Layer("GRU", 30)], outputs=("y",))


def in_threads(work):
    barrier = Barrier(THREADS)

    def start_together(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start_together, range(THREADS)))


def test_threads_share_a_model_whose_workspace_regrows(build):
    model = build(NETWORK, threads=2, schedule="wavefront")
    inputs = [NETWORK.inputs(60 - 7 * index, 1 + index) for index in range(THREADS)]
    results = in_threads(lambda index: [model.run(inputs[index]) for _ in range(10)])
    for arrays, calls in zip(inputs, results, strict=True):
        expected = evaluate(NETWORK, arrays)
        for outputs in calls:
            assert_close(outputs, expected)


def test_threads_that_share_a_stream_lose_no_step(build):
    # It adds up its inputs, so each call's result tells its place in the stream.
    one = np.ones((1, 1, 1), np.float32)
    layer = Layer("RNN", 1, activations=("Relu",), bias=False)
    counter = Network([layer], input_size=1, outputs=("hn",), fixed_weights={"W": one, "R": one})
    model, steps, calls = build(counter, stream=True, threads=1), 2000, 25
    inputs = {"x": np.ones((steps, 1, 1), np.float32)}
    totals = in_threads(lambda _: [model.run(inputs)["hn"].item() for _ in range(calls)])
    np.testing.assert_array_equal(np.sort(totals, None), steps * np.arange(1, THREADS * calls + 1))


def test_interleaved_streams_keep_their_own_state(build):
    other = Network([Layer("GRU", 9)], outputs=("y",))
    first = build(NETWORK, stream=True, threads=2)
    models = [first, rnnc.load(first.path), build(other, stream=True, threads=2)]
    networks = [NETWORK, NETWORK, other]
    streams = [network.inputs(12, 2, seed=seed)["x"] for seed, network in enumerate(networks)]
    pieces = [[] for _ in models]
    for start in range(0, 12, 3):
        for model, x, own in zip(models, streams, pieces, strict=True):
            own.append(model.run({"x": x[start : start + 3]})["y"])
    for network, x, own in zip(networks, streams, pieces, strict=True):
        assert_close({"y": np.concatenate(own)}, evaluate(network, {"x": x}))

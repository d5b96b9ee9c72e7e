"""rnnc.compile, rnnc.load and Model."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import rnnc
from support.cli import run_process
from support.compare import assert_close, assert_computes
from support.compiling import compile_library
from support.graphs import save, to_onnx, value_info
from support.networks import Layer, Network, stateful
from support.reference import evaluate

NETWORK = Network([stateful("LSTM")])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(NETWORK, tmp_path_factory.mktemp("library"), threads=2)


def test_output_names_the_library(build, tmp_path):
    path = tmp_path / "libnamed.so"
    assert Path(build(NETWORK, output=path).path) == path
    assert (tmp_path / "named.h").is_file()
    assert_computes(rnnc.load(str(path), threads=1), NETWORK, NETWORK.inputs())


def test_recompiling_to_one_path_gives_the_new_model_and_spares_the_old(build, tmp_path):
    networks = [Network([Layer("LSTM")]), Network([Layer("GRU")])]
    models = [build(network, output=tmp_path / "libnet.so") for network in networks]
    for model, network in zip(models, networks, strict=True):
        assert_computes(model, network, network.inputs())


def test_workspace_regrows(library):
    model = rnnc.load(library)
    for steps, batch in [(1, 1), (2000, 1), (2, 300), (3, 2)]:
        assert_computes(model, NETWORK, NETWORK.inputs(steps, batch))


def test_results_are_float32_and_outlive_the_next_call_and_the_model(library):
    model, inputs = rnnc.load(library), NETWORK.inputs()
    first = model.run(inputs)
    model.run(NETWORK.inputs(seed=1))
    del model
    assert {array.dtype for array in first.values()} == {np.dtype(np.float32)}
    assert_close(first, evaluate(NETWORK, inputs))


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[:, ::-1],
        lambda array: np.broadcast_to(array[:, :1], array.shape),
        lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    ],
    ids=["fortran", "strided", "reversed", "broadcast", "read_only"],
)
def test_any_memory_layout_is_accepted(arrange, library):
    inputs = {name: arrange(array) for name, array in NETWORK.inputs().items()}
    assert_computes(rnnc.load(library), NETWORK, inputs)


@pytest.mark.parametrize("dtype", ["float64", ">f4"])
def test_other_float_type_is_converted_or_refused_by_name(dtype, library):
    model, inputs = rnnc.load(library), NETWORK.inputs()
    try:
        assert_computes(model, NETWORK, inputs | {"h0": inputs["h0"].astype(dtype)})
    except rnnc.Error as error:
        assert "h0" in str(error)
        assert "float32" in str(error)


def test_each_thread_may_have_its_own_model(library):
    def work(seed):
        model, inputs = rnnc.load(library), NETWORK.inputs(50, 4, seed=seed)
        expected = evaluate(NETWORK, inputs)
        for _ in range(20):
            assert_close(model.run(inputs), expected)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))


FORKS_BESIDE_CALLS = """
import os, signal, sys, threading
import numpy as np
import rnnc

model, inputs = rnnc.load(sys.argv[1], int(sys.argv[3])), dict(np.load(sys.argv[2]))
expected = model.run(inputs)["y"]

def serve():
    while True:
        model.run(inputs)

threading.Thread(target=serve, daemon=True).start()
for _ in range(20):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(not np.array_equal(model.run(inputs)["y"], expected))
    assert os.wait()[1] == 0
os._exit(0)
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_child_uses_a_model_that_another_thread_was_calling(threads, library, tmp_path):
    np.savez(tmp_path / "inputs.npz", **NETWORK.inputs(2000, 2))
    run_process(sys.executable, "-c", FORKS_BESIDE_CALLS, library, tmp_path / "inputs.npz", threads)


def test_shapes_fix_open_sizes(build):
    model = build(NETWORK, shapes={"x": (5, 3, 7)})
    assert_computes(model, NETWORK, NETWORK.inputs(5, 3))
    with pytest.raises(rnnc.Error, match=r"\bx\b"):
        model.run(NETWORK.inputs(6, 3))


def test_constants_replace_inputs(build):
    network = Network([Layer()], outputs=("y",))
    graph = to_onnx(network)
    graph.graph.input.append(value_info("gain", [], TensorProto.INT64))
    graph.graph.node.append(helper.make_node("Cast", ["gain"], ["factor"], to=TensorProto.FLOAT))
    graph.graph.node.append(helper.make_node("Mul", ["y", "factor"], ["scaled"]))
    graph.graph.output[0].name = "scaled"
    inputs = network.inputs()
    outputs = build(graph, constants={"gain": 3}).run(inputs)
    assert_close(outputs, {"scaled": 3 * evaluate(network, inputs)["y"]})


def test_state_carries_over_calls_and_regrowth_until_reset(build):
    model = build(NETWORK, state={"h0": "hn", "c0": "cn"})
    x = NETWORK.inputs(1200, 2)["x"]
    expected = {"y": evaluate(NETWORK, {"x": x})["y"]}
    for _ in range(2):
        pieces = [model.run({"x": piece}) for piece in np.split(x, [1, 4, 1190])]
        assert all(piece.keys() == {"y"} for piece in pieces)
        assert_close({"y": np.concatenate([piece["y"] for piece in pieces])}, expected)
        model.reset()


def test_errors_carry_the_compilers_message(build, tmp_path):
    with pytest.raises(rnnc.Error, match="sideways"):
        build(Network([Layer(direction="sideways")]))
    with pytest.raises(rnnc.Error, match="diagonal"):
        build(NETWORK, schedule="diagonal")
    with pytest.raises(rnnc.Error, match=r"absent\.onnx"):
        rnnc.compile(tmp_path / "absent.onnx")


def test_load_refuses_what_is_no_library(tmp_path):
    for path in (tmp_path / "libabsent.so", save(NETWORK, tmp_path / "net.onnx")):
        with pytest.raises(rnnc.Error, match=path.name):
            rnnc.load(path)

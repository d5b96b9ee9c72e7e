"""Seeded random networks match the interpreter, NumPy and ONNX Runtime."""

from dataclasses import replace

import onnx
import pytest

from support.cli import run_rnnc
from support.compare import OnnxRuntime, assert_computes
from support.compiling import flags
from support.graphs import save, to_onnx
from support.networks import DIRECTIONS, GATES
from support.reference import ACTIVATIONS
from support.sampling import OPSETS, STATE_SOURCES, random_network, rotating_options

SEEDS = range(42)
STEPS_AND_BATCHES = [(37, 5), (1, 1), (6, 13), (19, 1)]


@pytest.mark.parametrize("seed", SEEDS)
def test_matches_the_interpreter(seed, tmp_path):
    path = save(random_network(seed), tmp_path / "net.onnx")
    sizes = ["--size", f"T={1 + seed}", "--size", f"N={1 + seed % 5}"]
    assert "hn" in run_rnnc("check", path, *sizes, *flags(rotating_options(seed))).stdout


@pytest.mark.parametrize("seed", SEEDS)
def test_one_library_matches_the_reference_at_every_size(seed, build):
    network = random_network(seed)
    # Shifted, so that each network meets other options than it does above.
    model = build(network, **rotating_options(seed + 1))
    for steps, batch in STEPS_AND_BATCHES:
        assert_computes(model, network, network.inputs(steps, batch))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reference_matches_onnx_runtime(seed, tmp_path):
    network = random_network(seed)
    onnx.checker.check_model(to_onnx(network), full_check=True)
    network = replace(network, layout=0)  # ONNX Runtime refuses layout 1.
    oracle = OnnxRuntime(save(network, tmp_path / "net.onnx"))
    for steps, batch in STEPS_AND_BATCHES:
        assert_computes(oracle, network, network.inputs(steps, batch))


def test_the_seeds_cover_every_feature():
    networks = [random_network(seed) for seed in SEEDS]
    layers = [layer for network in networks for layer in network.layers]
    assert {network.opset for network in networks} == set(OPSETS)
    assert {len(network.layers) for network in networks} == {1, 2, 3}
    assert len({(network.layout, network.lengths) for network in networks}) == 4
    assert {(layer.op, layer.direction or "forward") for layer in layers} == {
        (op, direction) for op in GATES for direction in DIRECTIONS
    }
    assert {name for layer in layers for name in layer.activations or ()} == set(ACTIVATIONS)
    assert {layer.h0 for layer in layers} == {layer.c0 for layer in layers} == set(STATE_SOURCES)
    for feature in ("clip", "bias", "peepholes", "input_forget", "linear_before_reset"):
        assert {bool(getattr(layer, feature)) for layer in layers} == {False, True}

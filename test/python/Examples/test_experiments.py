"""The experiments' quick runs, and that the models which they compare are the same networks."""

import json
import math
import os
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import rnnc
from conftest import find_shared
from examples.experiment import BEGIN, END, pad
from examples.sentiment.forms import FORMS, Stack
from examples.translate.models import Compiled, Packed, Padded
from support.cli import ROOT, run_process

LENGTHS = torch.tensor([3, 7, 1, 5])
IS_REAL = (torch.arange(7)[:, None] < LENGTHS)[..., None]


def run_example(name, folder, data, expect=0):
    script = ROOT / "examples" / name / "run.py"
    environment = os.environ | {"RNNC_TEST_DATA": str(data)}
    # Teams of threads crawl when other tests hold the cores.
    flags = ["--quick", "--threads=1"]
    return run_process(sys.executable, script, *flags, cwd=folder, env=environment, expect=expect)


def quick_run(name, data_set, folder):
    done = run_example(name, folder, find_shared(f"data/{data_set}").resolve().parents[1])
    assert "100%" in done.stderr
    summary = json.loads(done.stdout.splitlines()[-1])
    assert summary["rnnc"]["seconds"] > 0 and summary["pytorch"]["seconds"] > 0
    assert summary["rnnc"]["loss"] == pytest.approx(summary["pytorch"]["loss"], rel=1e-3)
    return summary


def test_digits(tmp_path):
    summary = quick_run("digits", "spoken_digits", tmp_path)
    assert summary["rnnc"]["accuracy"] > 70
    assert summary["rnnc"]["accuracy"] == pytest.approx(summary["pytorch"]["accuracy"], abs=1)


def test_recognise(tmp_path):
    done = run_example(
        "recognise", tmp_path, find_shared("data/spoken_digits").resolve().parents[1]
    )
    summary = json.loads(done.stdout.splitlines()[-1])
    assert summary["graph"] < min(summary["greedy"], 25)
    assert len(set(summary["heard"]) & set(summary["said"])) >= 2


def test_sentiment(tmp_path):
    summary = quick_run("sentiment", "sst2", tmp_path)
    ours, theirs = summary["rnnc"]["forms"], summary["pytorch"]["forms"]
    for form in FORMS:
        assert ours[form]["loss"] == pytest.approx(theirs[form]["loss"], rel=1e-3)
    assert summary["rnnc"]["loss"] < math.log(2)
    counts = {form: figures["parameters"] for form, figures in ours.items()}
    assert counts["alternating"] == counts["shared"] == counts["unidirectional"]


def test_translate(tmp_path):
    summary = quick_run("translate", "en_ja", tmp_path)
    assert summary["rnnc"]["loss"] < 0.7 * math.log(4096)
    assert any(summary["samples"]["c"])
    assert summary["samples"]["c"] == summary["samples"]["python"]


def test_missing_data_is_explained(tmp_path):
    assert "set RNNC_TEST_DATA" in run_example("digits", tmp_path, tmp_path, expect=1).stderr


@pytest.mark.parametrize(("form", "depth"), [("alternating", 4), ("shared", 2)])
def test_semi_bidirectional_forms_match_their_equations(form, depth, tmp_path):
    torch.manual_seed(0)
    stack, x, weights = Stack(form, 24, 40, depth), torch.randn(7, 4, 24), {}
    for index, layer in enumerate(stack.layers, start=1):
        weights[f"lstm.{index}.W"] = layer.weight_ih_l0
        weights[f"lstm.{index}.U"] = layer.weight_hh_l0
        weights[f"lstm.{index}.b"] = layer.bias_ih_l0 + layer.bias_hh_l0
    save_file(weights, tmp_path / "weights.safetensors")
    source = ROOT / "examples" / "models" / f"sb_rnn_{form}.rnn"
    model = rnnc.compile(source, weights=tmp_path / "weights.safetensors", threads=1)
    expected = model.run({"x": x.numpy(), "len": LENGTHS.numpy()})["y"]
    torch.testing.assert_close(stack(x, LENGTHS) * IS_REAL, torch.from_numpy(expected))


def test_bidirectional_form_matches_torch():
    torch.manual_seed(0)
    stack, x = Stack("bidirectional", 6, 5, 2), torch.randn(7, 4, 6)
    stock = torch.nn.LSTM(6, 5, 2, bidirectional=True)
    stock.load_state_dict(
        {
            name.replace("l0", f"l{index}{suffix}"): tensor
            for suffix, layers in (("", stack.layers), ("_reverse", stack.backward_layers))
            for index, layer in enumerate(layers)
            for name, tensor in layer.named_parameters()
        }
    )
    packed, _ = stock(pack_padded_sequence(x, LENGTHS, enforce_sorted=False))
    torch.testing.assert_close(stack(x, LENGTHS) * IS_REAL, pad_packed_sequence(packed)[0])


@pytest.mark.parametrize("form", [Padded, Compiled])
def test_translators_have_the_packed_loss_and_gradients(form):
    torch.manual_seed(0)
    packed, model = Packed(), form()
    network = model.network if form is Compiled else model
    network.load_state_dict(packed.state_dict())
    source, source_lengths = pad([[5, 6, 7], [8], [9, 5, 10, 11, 12]])
    targets = [[4], [7, 8, 9, 7], [20, 21]]
    target, target_lengths = pad([[*words, END] for words in targets])
    batch = {
        "source": source,
        "source_lengths": source_lengths,
        "previous": pad([[BEGIN, *words] for words in targets])[0],
        "target": target,
        "target_lengths": target_lengths,
    }
    (loss,), (expected,) = model(**batch), packed(**batch)
    torch.testing.assert_close(loss, expected)
    (loss + expected).backward()
    for name, parameter in packed.named_parameters():
        gradient = network.get_parameter(name).grad
        assert gradient.is_sparse == parameter.grad.is_sparse, name
        torch.testing.assert_close(gradient.to_dense(), parameter.grad.to_dense())

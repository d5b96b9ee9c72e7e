"""Each task page runs from its start to its end, and gives what it says."""

import json
import re

import numpy as np
import pytest
import torch

from support.audio import read_wav, write_wav
from support.cli import run_process
from support.manual import blocks, run_shell


def follow(page, folder, **variables):
    return run_shell("".join(blocks(f"docs/tasks/{page}.md", "sh")), folder, **variables)


@pytest.fixture
def with_silero(published_model, recording, tmp_path):
    (tmp_path / "silero_vad.onnx").symlink_to(published_model("silero_vad/silero_vad.onnx"))
    write_wav(tmp_path / "speech.wav", recording)
    return tmp_path


def test_speed_up_onnx(with_silero):
    printed = follow("speed-up-onnx", with_silero)
    assert "the results agree" in printed
    assert "median" in printed


def test_train_and_ship(tmp_path):
    pairs = re.findall(r"predicted (\S+), true (\S+)", follow("train-and-ship", tmp_path))
    predicted, true = np.array(pairs, float).T
    assert len(true) == 3
    np.testing.assert_allclose(predicted, true, atol=0.1)


def test_write_a_cell(tmp_path):
    python, c = re.findall(r"^(?:Python|C): (.*)", follow("write-a-cell", tmp_path), re.M)
    assert python == c
    assert float(c) > 0.6  # it has learned the mean of its inputs, which are all 1


def test_serve_streams(with_silero):
    printed = follow("serve-streams", with_silero)
    assert re.search(r"gives (\S+), and its copy \1\n", printed)
    seconds = re.findall(r"speech.wav: (\S+) s of speech", printed)
    assert seconds == seconds[:1] * 3
    assert float(seconds[0]) > 3
    assert "a state has 1040 bytes: no error" in printed


def test_edit_a_schedule(tmp_path):
    printed = follow("edit-a-schedule", tmp_path)
    before, after = map(float, re.findall(r"predicted speed-up\D*([\d.]+\d)", printed))
    assert before > 1.1 > after
    assert "illegal schedule: a[" in printed
    assert not (tmp_path / "libwrong.so").exists()


def read_floats(path):
    data = path.read_bytes()
    return np.frombuffer(data[data.index(b"data") + 8 :], "<f4")


def test_build_a_plug_in(prefix, tmp_path):
    variables = {"CMAKE_PREFIX_PATH": str(prefix), "CXX": "clang++-22", "CMAKE_GENERATOR": "Ninja"}
    follow("build-a-plug-in", tmp_path, **variables)
    dry = torch.tensor(read_wav(tmp_path / "dry.wav"))[:, None]
    weights = torch.tensor(json.loads((tmp_path / "capture.nam").read_text())["weights"])
    matrix, bias, h, c, head, offset = weights.split([64 * 17, 64, 16, 16, 16, 1])
    lstm = torch.nn.LSTM(1, 16).requires_grad_(False)
    lstm.weight_ih_l0[:], lstm.weight_hh_l0[:] = matrix.view(64, 17).split([1, 16], 1)
    lstm.bias_ih_l0[:], lstm.bias_hh_l0[:] = bias, 0
    expected = lstm(dry, (h[None], c[None]))[0] @ head + offset
    np.testing.assert_allclose(read_floats(tmp_path / "wet.wav"), expected, atol=1e-4)

    torch.manual_seed(0)
    net = torch.nn.ModuleDict({"rec": torch.nn.LSTM(1, 40), "lin": torch.nn.Linear(40, 1)})
    capture = {
        "model_data": {"unit_type": "LSTM", "hidden_size": 40, "skip": 1},
        "state_dict": {name: tensor.tolist() for name, tensor in net.state_dict().items()},
    }
    command = ("amplifier-build/amplify", "other.json", "dry.wav", "wet.wav")
    (tmp_path / "other.json").write_text(json.dumps(capture))
    run_process(*command, cwd=tmp_path)
    expected = (net.lin(net.rec(dry)[0]) + dry).detach().ravel()
    np.testing.assert_allclose(read_floats(tmp_path / "wet.wav"), expected, atol=1e-4)

    capture["model_data"]["hidden_size"] = 41
    (tmp_path / "other.json").write_text(json.dumps(capture))
    assert (
        "other.json: it must have 1 to 40" in run_process(*command, cwd=tmp_path, expect=1).stderr
    )

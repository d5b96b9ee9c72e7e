"""Published models compile unedited, and one library serves every size that they leave open."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rnnc
from benchmarks.published import CASES
from support.compare import OnnxRuntime, assert_close

BATCHES_AND_LENGTHS = [(1, 24), (3, 1), (8, 37), (2, 5)]


def test_g2p_encoder(published_model):
    path = published_model("g2p_id/encoder_model.onnx")
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for batch, steps in BATCHES_AND_LENGTHS:
        letters = np.random.default_rng(steps).integers(28, size=(batch, steps))
        inputs = {"input_1": np.eye(28, dtype=np.float32)[letters]}
        assert_close(model.run(inputs), oracle.run(inputs))


def test_g2p_decoder(published_model):
    path = published_model("g2p_id/decoder_model.onnx")
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for batch, steps in [(1, 1), *BATCHES_AND_LENGTHS]:
        inputs = oracle.random_inputs((batch, steps, 32), (batch, 256), (batch, 256))
        assert_close(model.run(inputs), oracle.run(inputs))


@pytest.mark.parametrize("name", CASES)
def test_one_call(name, published_model):
    case = CASES[name]
    path, inputs = published_model(case.file), case.inputs()
    shapes = {name: array.shape for name, array in inputs.items()}
    model = rnnc.compile(path, shapes=shapes, constants=case.constants)
    constants = {name: np.array(value) for name, value in case.constants.items()}
    assert_close(model.run(inputs), OnnxRuntime(path).run(inputs | constants))


def test_nnsplit_at_any_size(published_model):
    path = published_model("nnsplit/model.onnx")
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for shape in [(1, 500), (3, 38), (2, 2)]:
        inputs = {"input": np.random.default_rng(0).integers(32, 127, shape, np.uint8)}
        assert_close(model.run(inputs), oracle.run(inputs))
    with pytest.raises(rnnc.Error, match="Reshape"):  # It takes bytes in pairs.
        model.run({"input": np.zeros((1, 7), np.uint8)})


def test_thai_at_any_length(published_model):
    paths = [published_model(f"thai2rom/thai2rom_{part}.onnx") for part in ("encoder", "decoder")]
    (encoder, decoder), oracles = map(rnnc.compile, paths), [*map(OnnxRuntime, paths)]
    for steps in (1, 7, 30):
        tokens = np.arange(4, 4 + steps)[None]
        inputs = {"input_tensor": tokens, "input_lengths": np.array([steps], np.int32)}
        encoded = encoder.run(inputs)
        assert_close(encoded, oracles[0].run(inputs))
        inputs = {
            "decoder_input": np.array([[2]], np.int32),
            "decoder_hidden_1": encoded["encoder_hidden_1"].reshape(1, 1, 256),
            "encoder_outputs": encoded["encoder_outputs"],
            "mask": (tokens != 6).astype(np.float32),
        }
        assert_close(decoder.run(inputs), oracles[1].run(inputs))


def test_silero_names_the_flags_that_it_needs(published_model):
    path = published_model("silero_vad/silero_vad.onnx")
    with pytest.raises(rnnc.Error, match="--const sr="):
        rnnc.compile(path)
    with pytest.raises(rnnc.Error, match="--shape input="):
        rnnc.compile(path, constants={"sr": 16000})


def frames(samples, size, hop):
    return sliding_window_view(np.pad(samples, (size - hop, 0)), size)[::hop]


def spectra(samples):
    windowed = frames(samples, 512, 256) * np.sqrt(np.hanning(512))
    return np.fft.rfft(windowed).astype(np.complex64).view(np.float32).reshape(-1, 1, 257, 1, 2)


# The input's name, its value in each call, and the outputs that are fed back.
STREAMS = {
    "silero": ("input", lambda x: frames(x, 576, 512)[:, None], {"state": "stateN"}),
    "whisper-vad": (
        "input",
        lambda x: np.array_split(frames(x, 576, 512), 17),
        {"h": "hn", "c": "cn"},
    ),
    "dtln1": (
        "input_2",
        lambda x: np.abs(np.fft.rfft(frames(x, 512, 128)))[:, None, None],
        {"input_3": "tf_op_layer_stack_2"},
    ),
    "dtln2": (
        "input_4",
        lambda x: frames(x, 512, 128)[:, None, None],
        {"input_5": "tf_op_layer_stack_5"},
    ),
    "gtcrn": ("mix", spectra, {f"{c}_cache": f"{c}_cache_out" for c in ("conv", "tra", "inter")}),
}


@pytest.mark.parametrize("name", STREAMS)
def test_whole_recording_with_carried_state(name, published_model, recording):
    case, (given, cut, state) = CASES[name], STREAMS[name]
    path, calls = published_model(case.file), cut(recording)
    shapes = {given: calls[0].shape} if case.constants else {}
    model = rnnc.compile(path, shapes=shapes, constants=case.constants, state=state)
    oracle = OnnxRuntime(path)
    fed = {name: np.zeros(case.noise[name], np.float32) for name in state}
    fed |= {name: np.array(value) for name, value in case.constants.items()}
    for frame in calls:
        expected = oracle.run(fed | {given: frame})
        fed |= {name: expected.pop(output) for name, output in state.items()}
        assert_close(model.run({given: frame}), expected)

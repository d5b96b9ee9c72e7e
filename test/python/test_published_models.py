"""Published models compile unedited, and one library serves every size that they leave open."""

import numpy as np

import rnnc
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


def test_dtln_over_several_frames(published_model):
    path = published_model("dtln/model_1.onnx")
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    state = np.zeros((1, 2, 128, 2), np.float32)
    for spectrum in np.random.default_rng(0).random((10, 1, 1, 257), np.float32):
        inputs = {"input_2": spectrum, "input_3": state}
        outputs = model.run(inputs)
        assert_close(outputs, oracle.run(inputs))
        state = outputs["tf_op_layer_stack_2"]

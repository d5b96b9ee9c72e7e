"""Calls the libraries in a folder through the released Python API, and prints what they give."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import rnnc

RELEASED, LIBRARIES = Path(__file__).parent.parent, Path(sys.argv[1])
audio, x, h0, lengths = (np.load(RELEASED / f"inputs/{n}.npy") for n in ("audio", "x", "h0", "len"))
rows = {"x": x, "h0": h0, "len": lengths}


def show(arrays):
    for name, array in arrays.items():
        print(name, *array.shape, *(f"{value:.6f}" for value in array.flat))


crnn = rnnc.load(LIBRARIES / "libcrnn.so")
assert (crnn.inputs, crnn.outputs) == (["audio"], ["scores", "summary"])
assert isinstance(crnn, rnnc.Model) and crnn.path.name == "libcrnn.so"
show(crnn.run({"audio": audio[:1, :, :1]}))
show(crnn.run({"audio": audio}, sizes={"T": 7}))
try:
    crnn.run({})
except rnnc.Error:
    print("refused 1")

stream = rnnc.load(LIBRARIES / "libstream.so", threads=2)
show(stream.run(rows))
show(stream.run(rows))
stream.reset()
show(stream.run(rows))

train = rnnc.load(LIBRARIES / "libtrain.so")
inputs = rows | load_file(RELEASED / "sources/tagger.safetensors")
outputs = train.run(inputs)
saved = {name: outputs.pop(name) for name in train.outputs if name.startswith("saved/")}
show(outputs)
show(train.backward(inputs | saved | {f"grad/{k}": np.cos(v) for k, v in outputs.items()}))

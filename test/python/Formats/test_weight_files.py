"""A safetensors file is read as its specification says."""

import json
import struct

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import rnnc
from language.diagnostics import refusal
from language.harness import write_model

MODEL = "axis t: T\ninput x[t]: [2]\nparam a: [2], b: [2]\noutput y = a * x[t] + b\n"


def entry(name, begin, end, shape=(2,)):
    fields = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    return f'"{name}": {json.dumps(fields)}'


A, B = entry("a", 0, 8), entry("b", 8, 16)
BROKEN = {
    "twice": ([A, B, B], 16),
    "overlaps": ([A, entry("b", 4, 12)], 12),
    "follows bytes": ([A, entry("b", 12, 20)], 20),
    "last 4 bytes": ([A, B], 20),
    "truncated": ([A, B], 12),
    "malformed entry": ([A, entry("b", 16, 8)], 16),
    "does not fit its shape": ([A, entry("b", 8, 16, (3,))], 16),
    "__metadata__": ([A, B, '"__metadata__": {"epoch": 3}'], 16),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_broken_file_is_refused_with_its_cause(cause, tmp_path):
    entries, data_bytes = BROKEN[cause]
    header, weights = f"{{{', '.join(entries)}}}".encode(), tmp_path / "w.safetensors"
    weights.write_bytes(struct.pack("<Q", len(header)) + header + bytes(data_bytes))
    message = refusal(write_model(tmp_path, MODEL), "--weights", weights)
    assert cause in message.split(weights.name)[-1]


def test_narrow_floats_are_widened_exactly(tmp_path):
    a = torch.tensor([1 / 3, 6e-8], dtype=torch.float16)
    b = torch.tensor([-1 / 3, 1e30], dtype=torch.bfloat16)
    save_file({"a": a, "b": b}, tmp_path / "w.safetensors", metadata={"format": "pt"})
    model = rnnc.compile(write_model(tmp_path, MODEL), weights=tmp_path / "w.safetensors")
    x = np.array([[[0, 0]], [[2**40, 2**127]]], np.float32)
    np.testing.assert_array_equal(
        model.run({"x": x})["y"], a.float().numpy() * x + b.float().numpy()
    )

"""Inputs that are neither dense nor float32, from NumPy, DLPack and .npy files."""

import numpy as np
import pytest
import torch

import rnnc
from support.cli import run_rnnc
from support.compare import assert_close
from support.compiling import compile_library, input_flags, load_arrays
from support.graphs import rename, to_onnx
from support.networks import Layer, Network
from support.reference import evaluate

NETWORK = Network([Layer()], outputs=("y",))
# Exact in every float type, so that all forms have one result.
X = np.round(NETWORK.inputs()["x"] * 8) / 8
EXPECTED = evaluate(NETWORK, {"x": X})

CONVERTED = {
    "float16": X.astype(np.float16),
    "longdouble": X.astype(np.longdouble),
    "fortran_float64": np.asfortranarray(X, np.float64),
    "strided_big_endian": np.repeat(X, 2, axis=1).astype(">f8")[:, ::2],
    "unaligned": np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    "field_of_records": np.rec.fromarrays([X, X.astype(np.int8)])["f0"],
    "lists": X.tolist(),
    "torch_transposed": torch.tensor(X.T.copy()).permute(2, 1, 0),
    "torch_offset": torch.tensor(np.stack([-X, X]))[1],
    "torch_float64": torch.tensor(X).double(),
}
REFUSED = {"complex": X.astype(np.complex64), "torch_bfloat16": torch.tensor(X).bfloat16()}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    model = rename(to_onnx(NETWORK), {"x": "signal"})
    return compile_library(model, tmp_path_factory.mktemp("library"), threads=1)


@pytest.mark.parametrize("form", CONVERTED)
def test_python_converts(form, library):
    assert_close(rnnc.load(library).run({"signal": CONVERTED[form]}), EXPECTED)


@pytest.mark.parametrize("form", REFUSED)
def test_python_refuses_by_name(form, library):
    with pytest.raises(rnnc.Error, match="'signal'"):
        rnnc.load(library).run({"signal": REFUSED[form]})


@pytest.mark.parametrize("dtype", ["<f2", ">f2", ">f4", "<f8", ">f8", np.longdouble])
@pytest.mark.parametrize("order", ["C", "F"])
def test_command_line_converts(dtype, order, library, tmp_path):
    arguments = input_flags({"signal": X.astype(dtype, order)}, tmp_path)
    run_rnnc("run", library, *arguments, "-o", tmp_path / "results")
    assert_close(load_arrays(tmp_path / "results"), EXPECTED)


def test_header_may_be_spelled_in_any_way(library, tmp_path):
    header = f'{{ "shape" :{X.shape},"fortran_order":True ,"descr":"=f4"}}\n'.encode()
    start = b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little")
    (tmp_path / "x.npy").write_bytes(start + header + X.tobytes("F"))
    run_rnnc("run", library, "--input", "signal=x.npy", "-o", "results", cwd=tmp_path)
    assert_close(load_arrays(tmp_path / "results"), EXPECTED)


@pytest.mark.parametrize("dtype", ["complex64", "U3"])
def test_command_line_refuses_by_name(dtype, library, tmp_path):
    arguments = input_flags({"signal": X.astype(dtype)}, tmp_path)
    result = run_rnnc("run", library, *arguments, "-o", tmp_path / "results", expect=1)
    assert "signal" in result.stderr
    assert not (tmp_path / "results").exists()

"""Names of nodes, sizes and files reach headers and pictures without breaking them."""

from xml.etree import ElementTree

import pytest

import rnnc
from support.cli import run_process, run_rnnc
from support.compare import assert_close
from support.graphs import rename, save, to_onnx
from support.networks import Layer, Network
from support.reference import evaluate

NETWORK = Network([Layer("LSTM"), Layer("GRU")], outputs=("y",))
PAIRS = {
    "colliding": ("a.b", "a/b"),
    "comments": ("*/ oops /*", "ends in \\"),
    "markup": ("<script>alert(1)</script>", "]]> &amp \"' <!--"),
    "keywords": ("int", "class"),
    "non_ascii": ("naïve", "時間"),
    "control": ("two\nlines??/", "bell\a\x1b\uffff"),
}


def named_model(first, second):
    """The two names serve for the input and output, the layers, and the open sizes."""
    model = rename(to_onnx(NETWORK), {"x": first, "y": second})
    model.graph.name = first
    names = {"layer0": first, "layer1": second, "T": first, "N": second}
    for node in model.graph.node:
        node.name = names.get(node.name, node.name)
    for value in (*model.graph.input, *model.graph.output):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_param = names[axis.dim_param]
    return model


def assert_header_compiles(header):
    for language in (("-xc", "-std=c99"), ("-xc++", "-std=c++17")):
        strict = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only")
        run_process("clang-22", *strict, *language, header)


@pytest.mark.parametrize("kind", PAIRS)
def test_header_compiles_and_the_library_keeps_the_names(kind, tmp_path):
    first, second = PAIRS[kind]
    path = save(named_model(first, second), tmp_path / "net.onnx")
    model = rnnc.compile(path, tmp_path / "libnet.so", threads=1)
    assert_header_compiles(tmp_path / "net.h")
    inputs = NETWORK.inputs()
    assert_close(model.run({first: inputs["x"]}), {second: evaluate(NETWORK, inputs)["y"]})


@pytest.mark.parametrize("kind", PAIRS)
def test_picture_is_valid_svg(kind, tmp_path):
    def elements(*names):
        model, picture = save(named_model(*names), tmp_path / "net.onnx"), tmp_path / "net.svg"
        run_rnnc("explain", model, "--threads", 1, "-o", picture)
        return {element.tag for element in ElementTree.parse(picture).iter()}

    assert elements(*PAIRS[kind]) == elements("first", "second")


@pytest.mark.parametrize("name", ["my-model.v2", "1st", "naïve", "int", "rnnc"])
def test_library_name_gives_a_header_that_compiles(name, tmp_path):
    save(NETWORK, tmp_path / "net.onnx")
    run_rnnc("compile", "net.onnx", "-o", f"lib{name}.so", "--threads", 1, cwd=tmp_path)
    (header,) = tmp_path.glob("*.h")
    assert_header_compiles(header)

"""Past each limit of docs/limits.md comes a refusal that names it."""

import numpy as np
import pytest
from onnx import TensorProto, helper, parser

import rnnc
from support.cli import run_rnnc
from support.compiling import refusal

HUGE = 2**63 - 1


def parse(body, signature="(float[N,4] x) => (float[] y)", constants=""):
    constants = f"<{constants}>" if constants else ""
    header = '<ir_version: 8, opset_import: ["": 18]>'
    return parser.parse_model(f"{header} g {signature} {constants} {{ {body} }}")


def write(model, folder):
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return folder / "net.onnx"


def refusal_of(model, folder):
    return refusal(write(model, folder).name, folder)


def imported(model, folder):
    return run_rnnc("compile", write(model, folder), "--emit", "rnn", "-o", "-").stdout


@pytest.mark.parametrize(("gibibytes", "limit"), [(2, "at most 2 GiB"), (8, "limit of 8 GiB")])
def test_file_size(gibibytes, limit, tmp_path):
    with (tmp_path / "net.onnx").open("wb") as sparse:
        sparse.truncate((gibibytes << 30) + 1)
    assert limit in refusal("net.onnx", tmp_path)


def test_node_count(tmp_path):
    model = parse("y = Relu(x)")
    model.graph.node.extend([helper.make_node("Relu", ["x"], [""])] * 200_000)
    assert "more than 200000 nodes" in refusal_of(model, tmp_path)


def test_input_count(tmp_path):
    inputs = ", ".join(f"float x{i}" for i in range(4096))
    model = parse("y = Relu(x0)", f"({inputs}) => (float y)")
    assert "limit of 4096" in refusal_of(model, tmp_path)


def nested_branches(depth):
    body = "y = Relu(x)"
    for _ in range(depth):
        then, otherwise = (f"b () => (float[] y) {{ {one} }}" for one in (body, "y = Neg(x)"))
        body = f"y = If<then_branch={then}, else_branch={otherwise}>(c)"
    return parse(body, constants="bool c = {1}")


def test_nesting(tmp_path):
    imported(nested_branches(16), tmp_path)
    assert "deeper than the limit of 16" in refusal_of(nested_branches(17), tmp_path)


def test_unrolling(tmp_path):
    # A sum across the rows is no cell.
    step = "u = ReduceSum(s) t = Add(s, u)"
    body = f"b (int64 i, bool c, float[N, 2] s) => (bool c, float[N, 2] t) {{ {step} }}"
    signature = "(float[N, 2] x) => (float[N, 2] y)"
    model = parse(f'y = Loop<body={body}>(n, "", x)', signature, "int64 n = {1025}")
    assert "more than 1024 steps" in refusal_of(model, tmp_path)


def test_long_chain_of_nodes(tmp_path):
    chain = " ".join(f"x{i + 1} = Identity(x{i})" for i in range(50_000))
    imported(parse(f"{chain} y = Relu(x50000)", "(float[4] x0) => (float[4] y)"), tmp_path)


def test_long_chain_within_a_node_is_left_for_run_time(tmp_path):
    parts = ", ".join(["c"] * 60_000)
    model = parse(f"y = Concat<axis=0>({parts})", constants="float[1] c = {1}")
    assert imported(model, tmp_path).count("tensor.insert_slice") == 60_000


@pytest.mark.parametrize(("count", "is_folded"), [(2**10, True), (2**31, False)])
def test_costly_constant_is_left_for_run_time(count, is_folded, tmp_path):
    model = parse(
        "e = Expand(c, s) y = ReduceSum(e)", constants=f"float c = {{1}}, int64[1] s = {{{count}}}"
    )
    assert ("linalg.generic" not in imported(model, tmp_path)) == is_folded


def test_memory_for_constants(tmp_path):
    model = parse("y = ConstantOfShape(s)", constants=f"int64[1] s = {{{2**31}}}")
    assert "limit of 512 MiB" in refusal_of(model, tmp_path)


def test_work_for_constants(tmp_path):
    constants = f"int8[2,2,2,2,2,2,2] c = {{{'1,' * 127}2}}, int64[7] r = {{8,8,8,8,8,8,8}}"
    model = parse("y = Tile(c, r)", "() => (int8[] y)", constants)
    assert "limit of 2^28 steps" in refusal_of(model, tmp_path)


def test_formula_that_doubles_with_each_node(tmp_path):
    squares = " ".join(f"s{i + 1} = Mul(s{i}, s{i})" for i in range(60))
    model = parse(f"s0 = Shape(x) {squares} y = Cast<to=1>(s60)", "(float[N] x) => (float[] y)")
    assert "limit of 4096 terms" in refusal_of(model, tmp_path)


@pytest.mark.parametrize(
    ("node", "numbers"),
    [
        ("Tile(x, n)", [1, 2**62]),
        ("Tile(x, n)", [2**62, 1]),
        ("Tile(x, n)", [1, 2**30]),
        ("Pad(x, n)", [0, HUGE, 0, HUGE]),
        ("Reshape(x, n)", [-1, 2**32, 2**32]),
        ("Expand(x, n)", [2**16, 2**16, 1, 1]),
        ("ConstantOfShape(n)", [2**32, 2**32]),
        ("Gather(x, n)", [HUGE]),
    ],
    ids=str,
)
def test_sizes_that_overflow(node, numbers, tmp_path):
    constants = f"int64[{len(numbers)}] n = {{{','.join(map(str, numbers))}}}"
    model = parse(f"y = {node}", "(float[3,4] x) => (float[] y)", constants)
    assert "limit of 2^31" in refusal_of(model, tmp_path)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (f"Cast<to={2**32 + 1}>(x)", "unknown type"),
        (f"Flatten<axis={HUGE}>(x)", "no axis"),
        (f"MaxPool<kernel_shape=[1], strides=[{HUGE}]>(x)", "'strides'"),
        (f"ConvTranspose<output_shape=[{HUGE}]>(x, x)", "limit of 2^31"),
        (f"RNN<hidden_size={2**62}>(x, x, x)", "'hidden_size'"),
    ],
    ids=lambda value: value.partition("<")[0],
)
def test_attributes_that_overflow(node, cause, tmp_path):
    assert cause in refusal_of(parse(f"y = {node}", "(float[2,2,2] x) => (float[] y)"), tmp_path)


@pytest.mark.parametrize(
    ("shape", "limit"), [("65536,65536", "limit of 2^31"), (",".join("1" * 17), "limit of 16")]
)
def test_tensor_size(shape, limit, tmp_path):
    model = parse("y = Relu(x)", f"(float[{shape}] x) => (float[] y)")
    assert limit in refusal_of(model, tmp_path)


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, y)",
        "a = Add(x, y) y = Relu(a)",
        "y = If<then_branch=b () => (float[] y) {}, else_branch=b () => (float[] x) {}>(c)",
    ],
    ids=["one node", "two nodes", "through a branch"],
)
def test_cycles(body, tmp_path):
    message = refusal_of(parse(body, constants="bool c = {1}"), tmp_path)
    assert "'y' is no input, no initializer and no output of an earlier node" in message


def test_short_data_for_a_large_shape(tmp_path):
    model = parse("y = Relu(w)", constants=f"float[{2**31}] w = {{1}}")
    assert "tensor 'w' has 1 elements of data" in refusal_of(model, tmp_path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "inside.bin"}, None),
        ({"location": "../outside.bin"}, "must lie in the model's folder"),
        ({"location": "{root}/outside.bin"}, "must lie in the model's folder"),
        ({"location": "link.bin"}, "must lie in the model's folder"),
        ({"location": "link/outside.bin"}, "must lie in the model's folder"),
        ({"location": "inside.bin", "offset": "1"}, "too short"),
        ({"location": "inside.bin", "offset": str(2**64 - 8)}, "too short"),
        ({"location": "inside.bin", "length": "8"}, "has 8 bytes of data"),
    ],
    ids=str,
)
def test_external_data(entries, cause, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (folder / "inside.bin", tmp_path / "outside.bin"):
        path.write_bytes(bytes(16))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "link").symlink_to(tmp_path)
    model = parse("y = Add(x, w)")
    weight = model.graph.initializer.add(
        name="w", dims=[4], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
    )
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value.format(root=tmp_path))
    if cause:
        assert cause in refusal_of(model, folder)
    else:
        imported(model, folder)


@pytest.mark.parametrize(
    "node",
    ["Gather(x, i)", "GatherElements(x, i)", "ScatterElements(x, i, u)", "ScatterND(x, i, u)"],
)
def test_indices_at_run_time(node, tmp_path):
    signature = "(float[N,1] x, int64[1,1] i, float[1,1] u) => (float[] y)"
    model = rnnc.compile(write(parse(f"y = {node}", signature), tmp_path), threads=1)
    data = {"x": np.zeros((4, 1), np.float32), "u": np.ones((1, 1), np.float32)}
    for index in (4, -5, 2**32, HUGE, -HUGE - 1):
        with pytest.raises(rnnc.Error, match="an index is outside its axis"):
            model.run(data | {"i": np.array([[index]])})
    for index in (3, -4):
        model.run(data | {"i": np.array([[index]])})


@pytest.mark.parametrize(
    ("shape", "limit"),
    [((2**30 + 1, 1, 0), r"limit of 2\^30"), ((2**18, 2**18 + 1, 0), r"limit of 2\^36")],
)
def test_sizes_at_run_time(shape, limit, tmp_path):
    path = write(parse("y = Relu(x)", "(float[A,B,C] x) => (float[] y)"), tmp_path)
    with pytest.raises(rnnc.Error, match=limit):
        rnnc.compile(path, threads=1).run({"x": np.empty(shape, np.float32)})

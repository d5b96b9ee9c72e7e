"""The generated header and library, as a C or C++ program sees them."""

import numpy as np
import pytest

from support.c_api import CallFailed, Context, Status
from support.cli import run_process
from support.compare import assert_close, assert_computes
from support.compiling import compile_library, needed_libraries
from support.graphs import rename, to_onnx
from support.networks import Layer, Network, stateful
from support.reference import evaluate

NETWORK = Network([stateful("LSTM", 40), stateful("GRU", 40)])
LANGUAGES = {"c99": ("-xc", "-std=c99"), "c++17": ("-xc++", "-std=c++17")}
CLANG = ("clang-22", "-Wall", "-Wextra", "-pedantic", "-Werror")

TWO_MODELS = r"""
#include "first.h"
#include "second.h"
#include "first.h"
#include <stdio.h>

int main(void) {
  const float x[2] = {0.5f, -1.0f};
  float a, b;
  first_context *first;
  second_context *second;
  if (first_create(&first, 0, 2, 1) != RNNC_OK || second_create(&second, 0, 2, 1) != RNNC_OK)
    return 1;
  if (first_run(first, 2, 1, x, &a) != RNNC_OK || second_run(second, 2, 1, x, &b) != RNNC_OK)
    return 2;
  if (first_descriptor() == second_descriptor() || first_workspace_bytes(2, 1) < 0)
    return 3;
  first_reset(first);
  first_destroy(first);
  second_destroy(second);
  printf("%.9g %.9g\n", a, b);
  return 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(NETWORK, tmp_path_factory.mktemp("library"), threads=1)


@pytest.mark.parametrize(
    "names",
    [
        ("a/b:0", "*/", "int", "class", "1st", "naïve", 'say "hi"\\', "two\nlines", "??/"),
        ("a.b", "a/b", "a_b", "a_b_1", "context", "T", "int64_t", "RNNC_OK", "NULL"),
    ],
    ids=["not_identifiers", "colliding"],
)
def test_header_compiles_whatever_the_tensors_are_called(names, tmp_path):
    plain = ("x", "h0", "c0", "h0_1", "y", "hn", "cn", "hn_1", "lengths")
    network = Network(NETWORK.layers, lengths=True)
    library = compile_library(
        rename(to_onnx(network), dict(zip(plain, names, strict=True))), tmp_path
    )
    (tmp_path / "use.c").write_text('#include "net.h"\n')
    for language in LANGUAGES.values():
        run_process(*CLANG, *language, "-fsyntax-only", tmp_path / "use.c")
    with Context(library, network, 5, 3) as context:
        assert_computes(context, network, network.inputs(5, 3))


def test_two_models_link_into_one_program(tmp_path):
    expected = []
    for name, op in [("first", "LSTM"), ("second", "GRU")]:
        network = Network([Layer(op, 1)], input_size=1, outputs=("hn",))
        compile_library(network, tmp_path, name)
        expected.append(evaluate(network, {"x": np.array([[[0.5]], [[-1.0]]])})["hn"].item())
    (tmp_path / "main.c").write_text(TWO_MODELS)
    linking = ("-L.", "-lfirst", "-lsecond", "-Wl,-rpath,$ORIGIN")
    for language in LANGUAGES.values():
        run_process(*CLANG, *language, "main.c", *linking, "-o", "main", cwd=tmp_path)
        printed = run_process(tmp_path / "main").stdout.split()
        assert_close({"hn": np.array(printed, float)}, {"hn": np.array(expected)})


@pytest.mark.parametrize(("steps", "batch"), [(6, 3), (5, 4)])
def test_larger_sizes_give_a_status_and_the_context_survives(steps, batch, library, capfd):
    with Context(library, NETWORK, 5, 3) as context:
        with pytest.raises(CallFailed) as failure:
            context.run(NETWORK.inputs(steps, batch))
        assert failure.value.status == Status.TOO_LARGE
        assert failure.value.message
        assert_computes(context, NETWORK, NETWORK.inputs(5, 3))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("threads", "steps", "batch"), [(-1, 5, 3), (1, -1, 3), (1, 5, -1)])
def test_create_refuses_negative_arguments(threads, steps, batch, library):
    with pytest.raises(CallFailed) as failure:
        Context(library, NETWORK, steps, batch, threads)
    assert failure.value.status == Status.INVALID_ARGUMENT


def test_create_refuses_sizes_whose_workspace_overflows(library):
    with pytest.raises(CallFailed):
        Context(library, NETWORK, 2**62, 2**62)


def test_single_threaded_library_stands_alone(library):
    assert {"libc"} <= needed_libraries(library) <= {"libc", "libm"}


@pytest.mark.parametrize(
    ("threads", "gemm", "extra"),
    [(2, "native", {"libomp"}), (1, "onednn", {"libdnnl"}), (2, "onednn", {"libomp", "libdnnl"})],
)
def test_library_needs_only_what_it_uses(threads, gemm, extra, tmp_path):
    library = compile_library(NETWORK, tmp_path, threads=threads, gemm=gemm, schedule="wavefront")
    assert needed_libraries(library) - {"libc", "libm"} == extra

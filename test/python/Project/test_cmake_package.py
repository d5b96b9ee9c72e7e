"""cmake --install, and rnnc_add_model in a user's project."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from support.cli import run_process
from support.compiling import needed_libraries

MODEL = """
axis t: T
input x[t]: [2]
param W: [2, 2]
h[t] = W @ x[t] + h[t-1]
output y = h[t]
"""

PROGRAM = r"""
#include "running_sum.h"
#include "seeded.h"
#include <stdio.h>

int main(void) {
  float x[] = {1, 2, 3, 4}, y[4];
  running_sum_context *context;
  if (!seeded_descriptor() || running_sum_create(&context, 0, 2, 1) != RNNC_OK ||
      running_sum_run(context, 2, 1, x, y) != RNNC_OK)
    return 1;
  printf("%g %g", y[2], y[3]);
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(rnnc 0.1 REQUIRED)
add_executable(program main.c)
rnnc_add_model(program MODEL running-sum.rnn WEIGHTS w.safetensors OPTIONS --threads 1)
rnnc_add_model(program MODEL running-sum.rnn NAME seeded OPTIONS --seed 1 --threads 1)
target_link_libraries(program m)

set_target_properties(program PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS program DESTINATION bin)
install(FILES ${running_sum_LIBRARY} ${seeded_LIBRARY} DESTINATION lib)
"""


def configure(folder, text, prefix, expect=0):
    (folder / "CMakeLists.txt").write_text(text)
    (folder / "main.c").write_text(PROGRAM)
    options = ("-GNinja", "-DCMAKE_C_COMPILER=clang-22", f"-DCMAKE_PREFIX_PATH={prefix}")
    return run_process("cmake", "-S", folder, "-B", folder / "build", *options, expect=expect)


def test_models_are_built_into_a_program_and_follow_their_weights(prefix, tmp_path):
    folder = tmp_path / "a project"
    folder.mkdir()
    (folder / "running-sum.rnn").write_text(MODEL)
    configure(folder, PROJECT, prefix)
    for scale, expected in ((1, "4 6"), (10, "40 60")):
        save_file({"W": scale * np.eye(2, dtype=np.float32)}, folder / "w.safetensors")
        run_process("cmake", "--build", folder / "build")
        assert run_process(folder / "build" / "program").stdout == expected

    run_process("cmake", "--install", folder / "build", "--prefix", tmp_path / "shipped")
    shutil.rmtree(folder)
    assert run_process(tmp_path / "shipped" / "bin" / "program").stdout == "40 60"


@pytest.mark.parametrize(("options", "others"), [("", set()), ("--threads 2", {"libomp"})])
def test_static_models_need_no_library_of_their_own(options, others, prefix, tmp_path):
    (tmp_path / "running-sum.rnn").write_text(MODEL)
    save_file({"W": np.eye(2, dtype=np.float32)}, tmp_path / "w.safetensors")
    project = PROJECT.split("set_target")[0].replace("OPTIONS", "STATIC OPTIONS")
    configure(tmp_path, project.replace("--threads 1", f"--gemm native {options}"), prefix)
    run_process("cmake", "--build", tmp_path / "build")
    program = tmp_path / "build" / "program"
    assert run_process(program).stdout == "4 6"
    assert needed_libraries(program) <= {"libc", "libm"} | others
    assert others or "dlopen" not in run_process("nm", "--dynamic", program).stdout


def test_a_call_without_a_model_is_refused(prefix, tmp_path):
    result = configure(tmp_path, PROJECT.replace("MODEL ", ""), prefix, expect=1)
    assert "usage: rnnc_add_model" in result.stderr


def test_rnnc_opt_is_installed(prefix):
    assert "module" in run_process(prefix / "bin" / "rnnc-opt", input="").stdout

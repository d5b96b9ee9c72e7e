"""The voice detector in C and the denoiser in Python, and what an audio callback needs."""

import sys

import numpy as np
import pytest

from support.audio import read_wav, write_wav
from support.cli import ROOT, run_process, run_rnnc
from support.compiling import needed_libraries

SILERO_FLAGS = "--shape input=1x576 --const sr=16000 --state state=stateN --threads 1"
# The 16 kHz branch's parameters; the file also holds an 8 kHz network.
SILERO_WEIGHT_BYTES = 4 * 309_633

# It has the kernel end it at any system call but exit.
SEALED_CALLER = r"""
#include "silero.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }

int main(void) {
  static float window[576], speech;
  silero_context *context;
  if (silero_create(&context, 0) != RNNC_OK || allocations == 0)
    return 1;
  int before = allocations, status = 0;
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
  struct sock_fprog filter = {4, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
    return 4;
  for (int call = 0; call < 10; ++call)
    status |= silero_run(context, window, &speech);
  syscall(SYS_exit, status ? 2 : allocations != before ? 3 : 0);
}
"""


@pytest.fixture(scope="module")
def silero(published_model, tmp_path_factory):
    library = tmp_path_factory.mktemp("silero") / "libsilero.so"
    model = published_model("silero_vad/silero_vad.onnx")
    run_rnnc("compile", model, *SILERO_FLAGS.split(), "-o", library)
    return library


def link(source, library):
    program, folder = library.with_name(source.stem), library.parent
    flags = ("-Wall", "-Werror", f"-I{folder}", f"-Wl,-rpath,{folder}")
    run_process("clang-22", *flags, source, library, "-o", program)
    return program


def test_silero_library_is_small_and_stands_alone(silero):
    assert needed_libraries(silero) <= {"libc", "libm"}
    assert silero.stat().st_size <= SILERO_WEIGHT_BYTES + 300_000


def test_run_neither_allocates_nor_calls_the_system(silero, tmp_path):
    (tmp_path / "sealed.c").write_text(SEALED_CALLER)
    run_process(link(tmp_path / "sealed.c", silero))


def test_voice_detector_finds_speech_between_silences(silero, recording, tmp_path):
    program = link(ROOT / "examples/vad/vad.c", silero)
    silence = np.zeros(2 * 16000)
    path = write_wav(tmp_path / "padded.wav", np.concatenate([silence, recording, silence]))
    stretches = np.array(run_process(program, path).stdout.split(), float).reshape(-1, 2)
    seconds = len(recording) / 16000
    assert 2 <= stretches.min() < stretches.max() <= 2.3 + seconds
    assert np.diff(stretches).sum() > seconds / 2
    narrow = write_wav(tmp_path / "narrow.wav", recording, rate=8000)
    assert "16 kHz" in run_process(program, narrow, expect=1).stderr


def test_denoiser_gives_its_authors_result(published_model, tmp_path):
    model, noisy, theirs = (
        published_model(f"gtcrn/{name}") for name in ("gtcrn.onnx", "mix.wav", "enh_stream.wav")
    )
    run_process(
        sys.executable, ROOT / "examples/denoise/denoise.py", model, noisy, tmp_path / "out"
    )
    # They reflect the signal at its ends, where the example pads with zeros.
    expected = read_wav(theirs)
    error = read_wav(tmp_path / "out")[: len(expected)] - expected
    assert np.std(error) < 0.02 * np.std(expected)

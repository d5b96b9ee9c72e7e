"""The package's native parts: its commands, and the libraries that compiled models need."""

import ctypes
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parent
# Only the self-contained wheel has this folder. Other installations use the system's libraries.
RUNTIME = PACKAGE / "runtime"


def load_bundled_runtime() -> None:
    """A model names these by soname, which finds a library that is already loaded."""
    for library in (*RUNTIME.glob("libomp.so.*"), *RUNTIME.glob("libdnnl.so.*")):
        ctypes.CDLL(str(library))


def _become(tool: str) -> NoReturn:
    if RUNTIME.is_dir():
        folders = [os.environ.get("LD_LIBRARY_PATH"), str(RUNTIME)]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    # Python ignores these two, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = PACKAGE / "bin" / tool
    os.execv(program, [str(program), *sys.argv[1:]])


def rnnc() -> NoReturn:
    _become("rnnc")


def rnnc_opt() -> NoReturn:
    _become("rnnc-opt")

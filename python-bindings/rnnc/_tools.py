"""The package's commands."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parent


def _become(tool: str) -> NoReturn:
    # Python ignores these two, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = PACKAGE / "bin" / tool
    os.execv(program, [str(program), *sys.argv[1:]])


def rnnc() -> NoReturn:
    _become("rnnc")


def rnnc_opt() -> NoReturn:
    _become("rnnc-opt")

"""Reads and runs the manual's code blocks."""

import os
import re
import sys
from pathlib import Path

from support.cli import RNNC, ROOT, run_process


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def run_shell(script, folder, **variables):
    (folder / "examples").symlink_to(ROOT / "examples")
    folders = [str(RNNC.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(folders)} | variables
    return run_process(
        "bash", "-ec", 'cc() { clang-22 "$@"; }\n' + script, cwd=folder, env=env
    ).stdout

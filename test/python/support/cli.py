"""Runs the rnnc command line from the build tree."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("RNNC_TEST_BUILD", ROOT / "build")).resolve()
RNNC = BUILD / "bin" / "rnnc"
# What `rnnc` becomes for all commands but compose. An emulator would not follow it there.
COMPILER = RNNC.with_name("rnnc-compiler")
# Far above any honest run: it turns a deadlock into a failure.
TIMEOUT_SECONDS = 300


def run_process(*command, expect=0, **options):
    """Runs a command in text mode and asserts its exit status."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        check=False,
        **options,
    )
    assert result.returncode == expect, (
        f"{' '.join(words)}\nexited with {result.returncode}, not {expect}\n"
        f"{result.stdout[-2000:]}{result.stderr[-4000:]}"
    )
    return result


def run_rnnc(*args, expect=0, **options):
    """Runs rnnc; `options` (cwd, env) go to subprocess.run."""
    return run_process(RNNC, *args, expect=expect, **options)

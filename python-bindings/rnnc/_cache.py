"""Compiled libraries kept on disk, for models whose weights come with each call."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import sys
import tempfile
import warnings
from pathlib import Path

from ._compile import COMPILER, run_compiler
from ._model import Model
from ._native import Error


def _folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RNNC_CACHE") or home / "rnnc" / "libraries")


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK)


@functools.cache
def _machine_and_compiler() -> str:
    lines = re.findall(
        r"^(?:model|flags|Features|CPU part|cache size).*", Path("/proc/cpuinfo").read_text(), re.M
    )
    with COMPILER.open("rb") as compiler:
        digest = hashlib.file_digest(compiler, "sha256").hexdigest()
    return repr((platform.machine(), sorted(set(lines)), digest))


@functools.lru_cache(maxsize=64)
def load_cached(source: bytes, flags: tuple[str, ...], threads: int, suffix: str = ".rnn") -> Model:
    flags = (*flags, f"--threads={threads}")
    key = hashlib.sha256(repr((source, flags, _machine_and_compiler())).encode()).hexdigest()
    library = _folder() / f"{key}.so"
    # A file that is missing or does not load is made anew.
    with contextlib.suppress(Error):
        return Model(library, threads)
    is_kept = _is_writable(library.parent)
    if not is_kept:
        warnings.warn(f"cannot write to {library.parent}; set RNNC_CACHE", stacklevel=2)
    print("rnnc: compiling a model for its first call, which takes seconds", file=sys.stderr)
    # Processes that compile at once each rename a whole, and equal, library into place.
    with tempfile.TemporaryDirectory(dir=library.parent if is_kept else None) as folder:
        model, fresh = Path(folder, f"model{suffix}"), Path(folder, "libmodel.so")
        model.write_bytes(source)
        run_compiler(model, fresh, flags, users_flags=False)
        return Model(fresh.replace(library) if is_kept else fresh, threads)

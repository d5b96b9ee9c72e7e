"""Compiled libraries kept on disk, for .rnn sources that hold no weights."""

import functools
import hashlib
import os
import platform
import re
import tempfile
from pathlib import Path

from ._compile import COMPILER, run_compiler
from ._model import Model


def _folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RNNC_CACHE") or home / "rnnc" / "libraries")


@functools.cache
def _machine_and_compiler() -> str:
    lines = re.findall(
        r"^(?:model|flags|Features|CPU part|cache size).*", Path("/proc/cpuinfo").read_text(), re.M
    )
    with COMPILER.open("rb") as compiler:
        digest = hashlib.file_digest(compiler, "sha256").hexdigest()
    return repr((platform.machine(), sorted(set(lines)), digest))


@functools.lru_cache(maxsize=64)
def load_cached(source: bytes, flags: tuple[str, ...]) -> Model:
    key = hashlib.sha256(repr((source, flags, _machine_and_compiler())).encode()).hexdigest()
    library = _folder() / f"{key}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        # Processes that compile at once each rename a whole, and equal, library into place.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            model, fresh = Path(folder, "model.rnn"), Path(folder, "libmodel.so")
            model.write_bytes(source)
            run_compiler(model, fresh, flags)
            fresh.replace(library)
    return Model(library)

"""Runs clang-tidy on the project's C++ files, skipping those that passed with the same content.

Usage: tidy.py [FILE...]. Verdicts lie in the user's cache, so that every clone shares them.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
SOURCE_FOLDERS = [ROOT / name for name in ("dialects", "lib", "python-bindings", "tools")]
VERDICTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rnnc" / "clang-tidy"
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def compile_commands() -> dict[Path, list[str]]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}
    return {
        source: command
        for source, command in commands.items()
        if any(source.is_relative_to(folder) for folder in SOURCE_FOLDERS)
    }


def project_files(source: Path, command: list[str]) -> set[Path]:
    """The source, and the project's headers that it reaches: written, generated or precompiled."""
    named = [Path(word.removeprefix("-I")) for word in command if str(ROOT) in word]
    folders = [path for path in named if path.is_dir()]
    pending = [source, *(path for path in named if path.suffix in (".h", ".hxx"))]
    found: set[Path] = set()
    while pending:
        path = pending.pop().resolve()
        if path not in found and path.is_relative_to(ROOT) and path.is_file():
            found.add(path)
            for name in INCLUDE.findall(path.read_text()):
                pending += [folder / name for folder in (path.parent, *folders)]
    return found


def verdict_path(source: Path, command: list[str], version: str) -> Path:
    files = [ROOT / ".clang-tidy", *sorted(project_files(source, command))]
    content = "\0".join([version, *command, *(path.read_text() for path in files)])
    return VERDICTS / hashlib.sha256(content.replace(str(ROOT), "").encode()).hexdigest()


def check(source: Path, verdict: Path) -> bool:
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", BUILD, source], capture_output=True, text=True, check=False
    )
    if result.returncode == 0:
        verdict.touch()
        print(f"ok {source.relative_to(ROOT)}", flush=True)
    else:
        print(f"FAILED {source.relative_to(ROOT)}\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    commands = compile_commands()
    sources = [Path(name).resolve() for name in sys.argv[1:]] or sorted(commands)
    if unknown := [str(source) for source in sources if source not in commands]:
        sys.exit(f"error: not in compile_commands.json: {', '.join(unknown)}")
    if not sources:
        sys.exit("error: compile_commands.json names none of the project's files")

    VERDICTS.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    verdicts = {source: verdict_path(source, commands[source], version) for source in sources}
    stale = {source: verdict for source, verdict in verdicts.items() if not verdict.exists()}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, stale, stale.values())).count(False)
    print(f"{len(sources)} files: {len(sources) - len(stale)} unchanged, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

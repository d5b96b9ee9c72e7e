"""Runs clang-tidy on every C and C++ file, skipping those that passed with the same content.

Usage: tidy.py [FILE...]. Verdicts lie in the user's cache, so that every clone shares them.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
BATCH = 8
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
SOURCE_FOLDERS = ["benchmarks", "dialects", "examples", "lib", "python-bindings", "test", "tools"]
RELEASED = ROOT / "test/released"  # Its files are never edited.
HEADERS = BUILD / "tidy-headers"
SHARED = Path(os.environ.get("RNNC_TEST_DATA", ROOT.parent / "shared"))
SILERO = SHARED / "models/silero_vad/silero_vad.onnx"
BIGRAM = HEADERS / "bigram.rnn"
BIGRAM_SOURCE = """\
axis t: T
input token[t]: int
param table: [256, 256]
output logits = lookup(table, token[t])
"""
# The C programs include generated headers. These are the arguments that make each.
MODELS = {
    "amplifier": ["examples/amplifier/amplifier.rnn", "--stream", "--runtime-weights"],
    "lstm": ["examples/models/lstm.rnn", "--seed=1"],
    "net": ["examples/models/gru.rnn", "--seed=1"],
    # Any model from bytes to logits has rwkv7.rnn's interface, and this one compiles quickly.
    "rwkv7": [str(BIGRAM), "--seed=1"],
    "recogniser": [str(HEADERS / "recogniser.rnn"), "--seed=1"],
    "translator": ["examples/translate/search.rnn", "--seed=1"],
    "silero": [str(SILERO), "--shape=input=1x576", "--const=sr=16000", "--state=state=stateN"],
}
TEST_MACROS = ["-DJOB_STEPS=1", "-DJOB_BATCH=1", '-DFOLDER="out"']
C_FLAGS = [f"-I{ROOT / 'include'}", "-isystem", str(HEADERS), *TEST_MACROS]
VERDICTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rnnc" / "clang-tidy"
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def generate_headers() -> None:
    HEADERS.mkdir(exist_ok=True)
    BIGRAM.write_text(BIGRAM_SOURCE)
    shutil.copy(ROOT / "examples/recognise/recogniser.rnn", HEADERS)
    script = f"import graphs; graphs.write_graphs(graphs.Path({str(HEADERS)!r}))"
    subprocess.run([sys.executable, "-Bc", script], cwd=ROOT / "examples/recognise", check=True)
    for name, arguments in MODELS.items():
        command = [str(BUILD / "bin/rnnc"), "compile", *arguments, "--threads=1"]
        subprocess.run([*command, "-o", HEADERS / f"lib{name}.so"], cwd=ROOT, check=True)


def compile_commands() -> dict[Path, list[str]]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    built = {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}
    commands: dict[Path, list[str]] = {}
    for folder in SOURCE_FOLDERS:
        commands |= dict.fromkeys((ROOT / folder).rglob("*.c"), C_FLAGS)
        for source in (ROOT / folder).rglob("*.cpp"):
            # For a file that only the sanitized build has, clang-tidy takes a neighbour's flags.
            neighbours = (built[other] for other in built if other.parent == source.parent)
            commands[source] = built.get(source) or next(neighbours, C_FLAGS)
    return {source: commands[source] for source in commands if not source.is_relative_to(RELEASED)}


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


def in_batches(sources: list[Path], commands: dict[Path, list[str]]) -> list[list[Path]]:
    """Most of a check's time goes to the precompiled headers, so neighbours share that."""
    groups: dict[Path, list[Path]] = {}
    for source in sources:
        key = source.parent if "-include-pch" in commands[source] else source
        groups.setdefault(key, []).append(source)
    return [
        group[first : first + BATCH]
        for group in groups.values()
        for first in range(0, len(group), BATCH)
    ]


def check(batch: list[Path], verdicts: dict[Path, Path]) -> int:
    """Checks the files as one, and gives the number with findings."""
    source, *others = batch
    is_users_program = source.suffix == ".c" or source.is_relative_to(ROOT / "examples")
    flags = ["--", *C_FLAGS] if is_users_program else ["-p", str(BUILD)]
    flags += [f"--extra-arg=-include{other}" for other in others]
    if others:
        flags.append("--checks=-bugprone-suspicious-include")
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", source, *flags], capture_output=True, text=True, check=False
    )
    if result.returncode == 0:
        for passed in batch:
            verdicts[passed].touch()
            print(f"ok {passed.relative_to(ROOT)}", flush=True)
        return 0
    if others:  # Two files may just have a private name in common.
        return check(batch[::2], verdicts) + check(batch[1::2], verdicts)
    print(f"FAILED {source.relative_to(ROOT)}\n{result.stdout}{result.stderr}", flush=True)
    return 1


def main() -> int:
    commands = compile_commands()
    sources = [Path(name).resolve() for name in sys.argv[1:]] or sorted(commands)
    if unknown := [str(source) for source in sources if source not in commands]:
        sys.exit(f"error: not a source of the project: {', '.join(unknown)}")

    if not SILERO.exists() and os.environ.get("CI") != "true":
        print(f"skipping examples/vad: {SILERO} is missing")
        del MODELS["silero"]
        sources = [source for source in sources if source.parent != ROOT / "examples/vad"]
    generate_headers()
    VERDICTS.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    verdicts = {source: verdict_path(source, commands[source], version) for source in sources}
    stale = {source: verdict for source, verdict in verdicts.items() if not verdict.exists()}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(partial(check, verdicts=stale), in_batches(list(stale), commands)))
    print(f"{len(sources)} files: {len(sources) - len(stale)} unchanged, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

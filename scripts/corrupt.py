"""Compiles seeded corruptions of valid model files. Each must compile or be refused with a message.

Exits 1 if any crashes, hangs or fails in silence, and keeps those inputs.
"""

import argparse
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples" / "models"
MEMORY_BYTES, SECONDS, AT_A_TIME = 4 * 10**9, 30, 2
INTEGERS = (0, 1, -1, 2, 3, -7, 255, 65536, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 1e-45, 3e38, float("inf"), float("nan"))
NUMERALS = [str(number).encode() for number in (*INTEGERS, 10**30, "1e999")]
# Inputs whose names start with a capital become weights.
GRAPHS = {
    "lstm": """(float[T,N,3] x, int32[N] lengths, float[2,8,3] W, float[2,8,2] R, float[2,16] B,
                float[2,6] P, float[4,3] Dense) => (float[T,N,3] y, float[2,N,2] hn)
        <int64[3] shape = {0, 0, -1}> {
        h, hn = LSTM<hidden_size=2, direction="bidirectional", clip=3.0>(x, W, R, B, lengths, , , P)
        rows = Transpose<perm=[0, 2, 1, 3]>(h)
        joined = Reshape(rows, shape)
        scores = MatMul(joined, Dense)
        y = Softmax<axis=2>(scores) }""",
    "gru": """(int64[T,N] x, float[5,3] Table, float[1,6,3] W, float[1,6,2] R) => (float[1,N,2] y)
        <int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}, int64[1] end = {9999},
         int64[1] zero = {0}> {
        embedded = Gather(Table, x)
        sizes = Shape(x)
        batch = Gather(sizes, one)
        shape = Concat<axis=0>(one, batch, two)
        h0 = ConstantOfShape(shape)
        h = GRU<hidden_size=2, linear_before_reset=1>(embedded, W, R, , , h0)
        squeezed = Squeeze(h, one)
        y = Slice(squeezed, last, end, zero) }""",
    "scan": """(float[1,2,9] x, float[3,2,3] W, float[1,3] Start) => (float[9,1,3] y)
        <int64[6] pads = {0, 0, 2, 0, 0, 0}> {
        padded = Pad(x, pads)
        filtered = Conv<kernel_shape=[3], strides=[1], dilations=[1], group=1>(padded, W)
        steps = Transpose<perm=[2, 0, 1]>(filtered)
        final, y = Scan<num_scan_inputs=1, body=step(float[1,3] h, float[1,3] u)
            => (float[1,3] next, float[1,3] shown) {
            sum = Add(h, u)
            next = Tanh(sum)
            shown = Identity(next) }>(Start, steps) }""",
}


def make_onnx(name: str, folder: Path) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {name}{GRAPHS[name]}')
    rng = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name[0].isupper()]:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        weight = rng.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, value.name))
        model.graph.input.remove(value)
    path = folder / f"{name}.onnx"
    onnx.save(model, path)
    return path


def compile_command(compiler: Path, path: Path) -> list[str]:
    """Weights are named after the example that they belong to."""
    arguments: list[str | Path] = [path]
    if path.suffix == ".safetensors":
        arguments = [EXAMPLES / f"{path.stem.split('-')[-1]}.rnn", "--weights", path]
    elif path.suffix == ".rnn":
        arguments += ["--seed", "0"]
    return [str(word) for word in (compiler, "compile", *arguments, "--threads", "1")]


def make_originals(compiler: Path, folder: Path) -> list[list[Path]]:
    """Valid files, by format."""

    def emit(model: Path, form: str, name: str) -> Path:
        command = [*compile_command(compiler, model), "--emit", form, "-o", str(folder / name)]
        subprocess.run(command, check=True)
        return folder / name

    graphs = [make_onnx(name, folder) for name in GRAPHS]
    forms = ("rnn", "sched")
    return [
        graphs,
        # RWKV-7's honest compile time is too near the limit.
        sorted(path for path in EXAMPLES.glob("*.rnn") if path.stem != "rwkv7"),
        [emit(graph, form, f"{graph.stem}_{form}.mlir") for graph in graphs for form in forms],
        [emit(EXAMPLES / f"{n}.rnn", "weights", f"{n}.safetensors") for n in ("elman", "lstm_2d")],
    ]


def flip_bytes(data: bytes, rng: random.Random) -> bytes:
    flipped = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        flipped[rng.randrange(len(data))] ^= rng.choice((1 << rng.randrange(8), 0xFF))
    return bytes(flipped)


def truncate(data: bytes, rng: random.Random) -> bytes:
    return data[: rng.randrange(len(data))]


def splice(data: bytes, rng: random.Random) -> bytes:
    source, target = rng.randrange(len(data)), rng.randrange(len(data))
    copied, dropped = rng.randrange(64), rng.randrange(64)
    return data[:target] + data[source : source + copied] + data[target + dropped :]


def replace_numeral(text: bytes, rng: random.Random) -> bytes:
    # Not those in names, such as %12 and f32, or in a comment.
    found = re.finditer(rb"(?m)^# .*|(?<![\w%#.])(\d+)(?!x[0-9A-F]{8})", text)
    start, end = rng.choice([match.span() for match in found if match[1]])
    return text[:start] + rng.choice(NUMERALS) + text[end:]


def swap_word(text: bytes, rng: random.Random) -> bytes:
    victim, other = rng.sample(list(re.finditer(rb"%\w+|\b[A-Za-z_]\w*", text)), 2)
    return text[: victim.start()] + other[0] + text[victim.end() :]


def corrupt_safetensors_header(data: bytes, rng: random.Random) -> bytes:
    end = 8 + int.from_bytes(data[:8], "little")
    header = rng.choice((replace_numeral, replace_numeral, swap_word, splice))(data[8:end], rng)
    length = rng.choice(INTEGERS) if rng.random() < 0.15 else len(header)
    return length.to_bytes(8, "little", signed=True) + header + data[end:]


def fields_of(message: Any) -> Iterator[tuple[Any, str, Any]]:
    """The owner, name and value of every field that is set, at any depth."""
    for field, value in message.ListFields():
        yield message, field.name, value
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from fields_of(child)


def corrupt_onnx_field(data: bytes, rng: random.Random) -> bytes:
    """The result still parses, so it reaches the importer."""
    model = onnx.load_from_string(data)
    fields = list(fields_of(model))
    words = ["", *(value for _, _, value in fields if isinstance(value, str))]
    words += [name for node in model.graph.node for name in node.output]

    def other(value: Any) -> Any:
        if isinstance(value, bytes):
            return rng.choice((flip_bytes, truncate))(value, rng)
        return rng.choice({str: words, float: FLOATS, int: INTEGERS}[type(value)])

    while model.SerializeToString() == data:
        owner, name, value = rng.choice(fields)
        try:
            if rng.random() < 0.1:
                owner.ClearField(name)
            elif isinstance(value, int | float | str | bytes):
                setattr(owner, name, other(value))
            elif not hasattr(value, "ListFields"):
                index = rng.randrange(len(value))
                if rng.random() < 0.15:
                    del value[index]
                elif rng.random() < 0.15 or hasattr(value[index], "ListFields"):
                    value.append(value[index])
                else:
                    value[index] = other(value[index])
        except ValueError:  # The field's type cannot hold that number.
            continue
    return bytes(model.SerializeToString())


BLIND = (flip_bytes, truncate, splice)
MUTATIONS = {
    ".onnx": BLIND + (corrupt_onnx_field,) * 9,
    ".rnn": BLIND + (replace_numeral, swap_word) * 3,
    ".mlir": BLIND + (replace_numeral, replace_numeral, swap_word) * 2,
    ".safetensors": BLIND + (corrupt_safetensors_header,) * 5,
}


@dataclass(frozen=True)
class Outcome:
    suffix: str
    verdict: str
    details: str = ""


def attempt(compiler: Path, originals: list[list[Path]], keep: Path, seed: int) -> Outcome:
    rng = random.Random(seed)
    (group,) = rng.choices(originals, weights=(4, 3, 2, 1))
    original = rng.choice(group)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"corrupt-{seed}-{original.name}")
        path.write_bytes(rng.choice(MUTATIONS[path.suffix])(original.read_bytes(), rng))
        limits = ["env", f"TMPDIR={folder}", "prlimit", f"--as={MEMORY_BYTES}", "--core=0"]
        command = [*limits, *compile_command(compiler, path), "-o", f"{folder}/libmodel.so"]
        try:
            done = subprocess.run(command, capture_output=True, timeout=SECONDS, check=False)
        except subprocess.TimeoutExpired:
            reason = f"no end after {SECONDS} s"
        else:
            message = done.stderr.decode(errors="replace").strip()
            if done.returncode == 0:
                return Outcome(path.suffix, "compiled")
            if done.returncode == 1 and message:
                return Outcome(path.suffix, "refused")
            reason = f"status {done.returncode}: {message[:120]!r}"
        keep.mkdir(parents=True, exist_ok=True)
        again = shlex.join(compile_command(compiler, Path(shutil.copy(path, keep))))
        return Outcome(path.suffix, "failed", f"{reason}\n    {again} -o libmodel.so")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="default: %(default)s")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=ROOT / "build" / "corrupt", metavar="FOLDER")
    parser.add_argument("--compiler", type=Path, default=ROOT / "build" / "bin" / "rnnc")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.count)
    tally: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(AT_A_TIME) as pool:
        originals = make_originals(given.compiler, Path(folder))
        for outcome in pool.map(partial(attempt, given.compiler, originals, given.keep), seeds):
            tally[outcome.suffix, outcome.verdict] += 1
            if outcome.details:
                print(outcome.details, flush=True)
    print(f"{tally.total()} corruptions")
    for suffix in MUTATIONS:
        counts = (f"{tally[suffix, word]} {word}" for word in ("compiled", "refused", "failed"))
        print(f"{suffix:>12}: {', '.join(counts)}")
    return int(any(verdict == "failed" for _, verdict in tally))


if __name__ == "__main__":
    sys.exit(main())

"""`rnnc compose` beside fstcompose, and the files that it reads."""

import os
import struct

import pytest

from support.cli import RNNC, run_process, run_rnnc
from support.fsts import random_text, shell, total_cost


def compose(folder, *flags, expect=0):
    return run_rnnc("compose", "a.fst", "b.fst", "-o", "c.fst", *flags, cwd=folder, expect=expect)


def write_pair(folder, first, second, flags=""):
    for name, text in zip("ab", (first, second), strict=True):
        (folder / f"{name}.txt").write_text(text)
        shell(f"fstcompile {flags} {name}.txt {name}.fst", folder)


def by_openfst(folder):
    shell("fstarcsort --sort_type=olabel a.fst | fstcompose - b.fst theirs.fst", folder)


def count(name, folder):
    info = shell(f"fstinfo {name}", folder)
    return [int(info.split(f"# of {what} ")[1].split()[0]) for what in ("states", "arcs")]


def paths(name, folder):
    """All of an acyclic FST's, with their labels and costs."""
    rows = [line.split() for line in shell(f"fstprint {name}", folder).splitlines()]

    def walk(state):
        for row in (row for row in rows if row[0] == state):
            if len(row) <= 2:
                yield "", "", float([*row, 0][1])
                continue
            for read, written, cost in walk(row[1]):
                yield row[2].strip("0") + read, row[3].strip("0") + written, float(row[4]) + cost

    return sorted(walk(rows[0][0])) if rows else []


@pytest.mark.parametrize("seed", range(12))
def test_each_path_is_there_once(seed, tmp_path):
    texts = (random_text(2 * seed + side, arcs=40, labels=2, is_acyclic=True) for side in (0, 1))
    write_pair(tmp_path, *texts)
    compose(tmp_path)
    by_openfst(tmp_path)
    ours, theirs = paths("c.fst", tmp_path), paths("theirs.fst", tmp_path)
    assert [path[:2] for path in ours] == [path[:2] for path in theirs]
    assert [path[2] for path in ours] == pytest.approx([path[2] for path in theirs], abs=1e-4)
    assert ours


@pytest.mark.parametrize("arc_type", ["standard", "log"])
@pytest.mark.parametrize("seed", range(6))
def test_cycles(seed, arc_type, tmp_path):
    texts = (random_text(2 * seed + side, least_cost=2.5) for side in (0, 1))
    write_pair(tmp_path, *texts, flags=f"--arc_type={arc_type}")
    compose(tmp_path)
    by_openfst(tmp_path)
    assert count("c.fst", tmp_path) == count("theirs.fst", tmp_path)
    ours, theirs = (total_cost(f"cat {name}.fst", tmp_path) for name in ("c", "theirs"))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_threads_and_formats_do_not_matter(tmp_path):
    write_pair(tmp_path, *(random_text(side, 120, 840, 4) for side in (0, 1)))
    by_openfst(tmp_path)
    compose(tmp_path, "--threads", 1)
    expected = (tmp_path / "c.fst").read_bytes()
    assert count("c.fst", tmp_path) == count("theirs.fst", tmp_path)
    assert count("c.fst", tmp_path)[1] > 100_000
    for threads, change in enumerate(
        [
            "fstcompile a.txt | fstconvert --fst_type=const > a.fst",
            "fstcompile a.txt | fstconvert --fst_type=const --fst_align - a.fst",
            r"(printf '\xef\xbb\xbf'; sed 's/$/\r/' a.txt) > a.fst",
        ],
        start=2,
    ):
        shell(change, tmp_path)
        compose(tmp_path, "--threads", threads)
        assert (tmp_path / "c.fst").read_bytes() == expected


def test_a_long_way_back_to_the_only_final_state(tmp_path):
    """Trimming sweeps from the last state, against which all these arcs lead."""
    lines = [f"0 {state} 1 1\n{state} {state - 1} 2 2" for state in range(2, 99)]
    write_pair(
        tmp_path, "\n".join(["0 1 1 1", *lines, "0 99 1 1\n99 99 2 2\n1"]), "0 0 1 1\n0 0 2 2\n0"
    )
    compose(tmp_path)
    assert count("c.fst", tmp_path) == [99, 195]


def test_symbols_are_kept_and_compared(tmp_path):
    (tmp_path / "x.syms").write_text("<eps> 0\ncafé 1\n")
    (tmp_path / "y.syms").write_text("<eps> 0\ntea 1\n")
    flags = "--keep_isymbols --keep_osymbols --isymbols=x.syms --osymbols=x.syms"
    write_pair(tmp_path, "0 1 café café\n1\n", "0 1 café <eps>\n1\n", flags)
    compose(tmp_path)
    assert shell("fstprint c.fst", tmp_path) == "0\t1\tcafé\t<eps>\n1\n"
    shell("fstsymbols --isymbols=y.syms b.fst b.fst", tmp_path)
    assert "output symbols are not" in compose(tmp_path, expect=1).stderr


def test_no_common_path_gives_an_empty_fst(tmp_path):
    write_pair(tmp_path, "0 1 1 1\n1\n", "0 1 2 2\n1\n")
    compose(tmp_path)
    assert count("c.fst", tmp_path) == [0, 0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], "cut short"),
        (lambda data: data[:70] + struct.pack("<q", 1 << 40) + data[78:], "cut short"),
        (lambda data: data[:90] + struct.pack("<i", 7) + data[94:], "leads to no state"),
        (lambda data: data[:86] + struct.pack("<f", float("nan")) + data[90:], "NaN"),
        (lambda data: data.replace(b"vector", b"../../"), "its type is '../../'"),
        (lambda data: data.replace(b"\x08\0\0\0standard", b"\x05\0\0\0log64"), "'log64'"),
        (lambda data: data.replace(b"\x08\0\0\0standard", b"\x03\0\0\0log"), "log arcs"),
    ],
)
def test_a_bad_file_is_refused(damage, message, tmp_path):
    write_pair(tmp_path, "0 1 1 1\n1\n", "0 1 1 1\n1\n")
    (tmp_path / "a.fst").write_bytes(damage((tmp_path / "a.fst").read_bytes()))
    assert message in compose(tmp_path, expect=1).stderr
    assert not (tmp_path / "c.fst").exists()


def test_nothing_is_written_that_should_not_be(tmp_path):
    write_pair(tmp_path, "0 1 1 1 -3e38\n1\n", "0 1 1 1 -3e38\n1\n")
    assert "add up to -Infinity" in compose(tmp_path, expect=1).stderr
    write_pair(tmp_path, "0 1 1 1\n1\n", "0 1 1 1\n1\n")
    os.mkfifo(tmp_path / "c.fst")
    assert "'c.fst': not a regular file" in compose(tmp_path, expect=1).stderr
    assert (tmp_path / "c.fst").is_fifo()


@pytest.mark.skipif("sanitized" in str(RNNC), reason="ASan needs all of the address space")
def test_a_result_past_the_limit_is_refused_in_little_memory(tmp_path):
    (tmp_path / "a.fst").write_text("0 0 1 1\n" * 20_000 + "0\n")
    command = ("prlimit", f"--as={1 << 30}", RNNC, "compose", "a.fst", "a.fst", "-o", "c.fst")
    assert "above the limit" in run_process(*command, cwd=tmp_path, expect=1).stderr

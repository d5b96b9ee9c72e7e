"""Random transducers, and OpenFst's tools as their oracle."""

import numpy as np

from support.cli import run_process


def shell(script, folder):
    return run_process("bash", "-eo", "pipefail", "-c", script, cwd=folder).stdout


def random_text(seed, states=8, arcs=26, labels=3, is_acyclic=False, least_cost=1.5):
    """A quarter of the labels on each side are epsilon. The costs let cycles have finite sums."""
    random = np.random.default_rng(seed)
    lines = []
    for arc in range(arcs):
        source, target = (arc, arc + 1) if arc < states - 1 else random.integers(states, size=2)
        if is_acyclic and source >= target:
            continue
        read, written = random.integers(labels + 1, size=2)
        lines.append(f"{source} {target} {read} {written} {least_cost + random.random():.4f}")
    finals = {states - 1, *random.integers(states, size=2)}
    return "\n".join([*lines, *(f"{state} {random.random():.4f}" for state in finals), ""])


def total_cost(command, folder):
    """Of the FST that a pipeline prints, in its own semiring."""
    printed = shell(f"{command} | fstconnect | tee total.fst | fstinfo", folder)
    start = printed.split("initial state")[1].split()[0]
    lines = shell("fstshortestdistance --reverse --delta=1e-9 total.fst", folder).splitlines()
    return float(dict(line.split() for line in lines).get(start, "inf"))

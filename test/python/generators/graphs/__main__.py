"""Checks random graphs against ONNX Runtime, and prints a line for each failure."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from . import blame, reports
from .plans import batches
from .sampling import random_graph
from .trial import compiler_flags, find_fault


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m generators.graphs", description=__doc__)
    parser.add_argument("first", help="the first seed, or a saved .onnx or .onnxtxt file to replay")
    parser.add_argument("count", nargs="?", type=int, default=1, help="how many seeds")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each failing graph")
    parser.add_argument(
        "--shrink", action=argparse.BooleanOptionalAction, help="default with --keep"
    )
    parser.add_argument("--verbose", action="store_true", help="print whole messages and graphs")
    return parser.parse_args()


def replay(path):
    model, plan = reports.load(path)
    fault = find_fault(model, plan)
    verdict = f"{fault.kind}: {fault.message}" if fault else "ok"
    print(f"{path} ({' '.join(compiler_flags(plan))}): {verdict}")
    return bool(fault)


def sweep(arguments):
    kinds = Counter()
    shrinks = bool(arguments.keep) if arguments.shrink is None else arguments.shrink
    for seeds in batches(int(arguments.first), arguments.count):
        for found in blame.failures([random_graph(seed) for seed in seeds]):
            failure = blame.shrink(found) if shrinks else found
            kinds[failure.fault.kind] += 1
            if arguments.keep:
                reports.save(failure, arguments.keep)
            describe = reports.in_full if arguments.verbose else reports.one_line
            print(describe(failure), flush=True)
    tally = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    print(f"{arguments.count} graphs: {tally or 'no failure'}")
    return bool(kinds)


if __name__ == "__main__":
    arguments = parse_arguments()
    sys.exit(sweep(arguments) if arguments.first.isdigit() else replay(Path(arguments.first)))

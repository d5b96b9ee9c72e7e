"""Times rnnc and prints a Markdown table. Exits 1 if rnnc refused a model or got it wrong."""

import argparse
import signal
import sys
from collections.abc import Callable, Collection

from benchmarks import custom, published, ragged, schedules, stacks, training
from benchmarks.report import Report


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
        return name

    return parse


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    return lambda names: [one_of(choices)(name) for name in dict.fromkeys(names.split(","))]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = parser.add_subparsers(dest="suite", required=True)

    def add(
        name: str, summary: str | None, cases: Collection[str] = (), peers: Collection[str] = ()
    ) -> None:
        suite = suites.add_parser(name, help=summary, description=summary)
        suite.add_argument("--rounds", type=int, default=11, help="default: %(default)s")
        if cases:
            suite.add_argument(
                "cases", nargs="*", type=one_of(cases), default=list(cases), help=", ".join(cases)
            )
        if peers:
            suite.add_argument("--peers", type=some_of(peers), default=peers, help=",".join(peers))

    add("stacks", stacks.__doc__, stacks.CASES, stacks.PEERS)
    add("schedules", schedules.__doc__, stacks.CASES)
    add("ragged", ragged.__doc__)
    add("custom", custom.__doc__)
    add("published", published.__doc__, published.CASES, published.PEERS)
    add("training", training.__doc__, training.CASES)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    # Unwind when terminated: a frozen contender would never notice that its parent is gone.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    report = Report()
    match arguments.suite:
        case "stacks":
            stacks.run(report, arguments.cases, arguments.peers, arguments.rounds)
        case "schedules":
            schedules.run(report, arguments.cases, arguments.rounds)
        case "ragged":
            ragged.run(report, arguments.rounds)
        case "custom":
            custom.run(report, arguments.rounds)
        case "published":
            published.run(report, arguments.cases, arguments.peers, arguments.rounds)
        case "training":
            training.run(report, arguments.cases, arguments.rounds)
    report.finish(arguments.rounds)
    return 1 if report.rnnc_failed else 0


if __name__ == "__main__":
    sys.exit(main())

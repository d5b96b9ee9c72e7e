"""Times rnnc and prints a Markdown table. Exits 1 if rnnc refused a model or got it wrong."""

import argparse
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from benchmarks import (
    amplifier,
    custom,
    decoding,
    endurance,
    graphs,
    modern,
    modern_training,
    neighbours,
    operator_cases,
    operators,
    page,
    precision,
    published,
    ragged,
    scaling,
    scan,
    schedules,
    serving,
    stacks,
    training,
    whole,
)
from benchmarks.report import Report


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
        return name

    return parse


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    return lambda names: [one_of(choices)(name) for name in dict.fromkeys(names.split(","))]


def make_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = parser.add_subparsers(dest="suite", required=True)

    def add(
        name: str, summary: str | None, cases: Collection[str] = (), peers: Collection[str] = ()
    ) -> None:
        suite = suites.add_parser(name, help=summary, description=summary)
        suite.add_argument("--rounds", type=int, default=11, help="default: %(default)s")
        suite.add_argument("--write", action="store_true", help="put the table in the manual")
        if cases:
            families = (stacks.ALL_CASES.keys(), modern.ALL_CASES.keys())
            known = next((family for family in families if set(cases) <= family), cases)
            suite.add_argument(
                "cases", nargs="*", type=one_of(known), default=list(cases), help=", ".join(known)
            )
        if peers:
            suite.add_argument("--peers", type=some_of(peers), default=peers, help=",".join(peers))

    add("stacks", stacks.__doc__, stacks.CASES, stacks.PEERS)
    add("shapes", "The same on other shapes.", stacks.OTHER_CASES, stacks.PEERS)
    add("published", published.__doc__, published.CASES, published.PEERS)
    add("whole", whole.__doc__, whole.CASES, published.PEERS)
    add("operators", operators.__doc__, operator_cases.CASES)
    add("modern", modern.__doc__, modern.CASES, modern.PEERS)
    add("modern-shapes", "The same on other shapes.", modern.OTHER_CASES, modern.PEERS)
    add("amplifier", amplifier.__doc__, amplifier.CASES)
    suites.choices["amplifier"].add_argument(
        "--baseline", type=Path, help="another build's rnnc, whose ONNX form is timed too"
    )
    add("serving", serving.__doc__)
    add("custom", custom.__doc__)
    add("ragged", ragged.__doc__)
    add("scan", scan.__doc__)
    add("training", training.__doc__, training.CASES)
    add("modern-training", modern_training.__doc__, modern_training.CASES)
    add("precision", precision.__doc__, precision.CASES)
    add("schedules", schedules.__doc__, stacks.ALL_CASES)
    suites.choices["schedules"].add_argument("--tune", action="store_true", help="time it too")
    add("scaling", scaling.__doc__)
    add("decoding", decoding.__doc__)
    add("compose", "rnnc compose beside fstcompose.")
    add("search", "Pruned search beside kaldi-decoder.")
    add("ctc", "rnnc.torch.ctc_loss beside PyTorch's.")
    add("endurance", endurance.__doc__)
    add("neighbours", neighbours.__doc__, neighbours.CASES)
    names = list(suites.choices)
    add("all", "Every suite in turn.")
    return parser, names


def run_suite(arguments: argparse.Namespace) -> Report:
    report, rounds = Report(), arguments.rounds
    match arguments.suite:
        case "stacks" | "shapes":
            stacks.run(report, arguments.cases, arguments.peers, rounds)
        case "published" | "whole":
            models = published.CASES | whole.CASES
            cases = {case: models[case] for case in arguments.cases}
            published.run(report, cases, arguments.peers, rounds)
        case "operators":
            operators.run(report, arguments.cases, rounds)
        case "modern" | "modern-shapes":
            modern.run(report, arguments.cases, arguments.peers, rounds)
        case "amplifier":
            amplifier.run(report, arguments.cases, rounds, arguments.baseline)
        case "serving":
            serving.run(report, rounds)
        case "custom":
            custom.run(report, rounds)
        case "ragged":
            ragged.run(report, rounds)
        case "scan":
            scan.run(report, rounds)
        case "training":
            training.run(report, arguments.cases, rounds)
        case "modern-training":
            modern_training.run(report, arguments.cases, rounds)
        case "precision":
            precision.run(report, arguments.cases, rounds)
        case "schedules":
            schedules.run(report, arguments.cases, rounds, arguments.tune)
        case "scaling":
            scaling.run(report)
        case "decoding":
            decoding.run(report, rounds)
        case "compose":
            graphs.run_compose(report, rounds)
        case "search":
            graphs.run_search(report, rounds)
        case "ctc":
            graphs.run_ctc(report, rounds)
        case "endurance":
            endurance.run(report)
        case "neighbours":
            neighbours.run(report, arguments.cases, rounds)
    report.finish(f"python -m benchmarks {arguments.suite} --rounds {rounds}")
    return report


def main() -> int:
    parser, names = make_parser()
    given = parser.parse_args()
    if given.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    # Unwind when terminated: a frozen contender would never notice that its parent is gone.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    every = [parser.parse_args([name, f"--rounds={given.rounds}"]) for name in names]
    failed = False
    for arguments in every if given.suite == "all" else [given]:
        report = run_suite(arguments)
        failed |= report.rnnc_failed
        if given.write:
            page.write(arguments.suite, report.lines)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

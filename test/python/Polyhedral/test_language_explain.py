"""`rnnc explain` describes a model's schedule as text and as a picture."""

from xml.etree import ElementTree

import pytest

from language.harness import EXAMPLES
from support.cli import run_rnnc

HEADINGS = ("dependences", "slices", "schedule", "critical path", "predicted speed-up")
SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize(
    ("example", "flags"),
    [
        ("lstm", ""),
        ("lstm", "--threads 48"),
        ("lstm", "--threads 4 --schedule wavefront --size T=200 --size N=2"),
        ("bilstm_concat", "--threads 2 --schedule bidirectional"),
        ("dilated", "--threads 2 --schedule slices"),
        ("feedback", "--threads 1"),
        ("lstm_2d", "--threads 48"),
    ],
)
def test_explain_prints_every_section_and_draws_the_schedule(example, flags, tmp_path):
    picture = tmp_path / "schedule.svg"
    model = EXAMPLES / f"{example}.rnn"
    lines = run_rnnc("explain", model, *flags.split(), "-o", picture).stdout.splitlines()
    for heading in HEADINGS:
        assert any(line.startswith(heading) for line in lines), heading

    root = ElementTree.parse(picture).getroot()
    assert root.tag == f"{SVG}svg"
    assert root.findall(f".//{SVG}rect")

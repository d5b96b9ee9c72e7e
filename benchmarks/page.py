"""Keeps the manual's tables, and the chart that is drawn from them, up to date."""

import math
import re
from collections.abc import Sequence

from benchmarks import ROOT

PAGES = [ROOT / "docs" / "results.md", ROOT / "docs" / "experiments.md"]
CHARTED = {
    "stacks": "Stacks, against the fastest peer",
    "shapes": "Other shapes, against the fastest peer",
    "published": "Published models, against the fastest peer",
    "whole": "Whole models, against the fastest peer",
    "modern": "Matrix and image states, against the fastest peer",
    "training": "Training, against PyTorch",
}
ROW, LABELS, OCTAVE, WIDTH = 15, 190, 95, 720


def _section(suite: str) -> re.Pattern[str]:
    return re.compile(f"<!-- {suite} -->.*?<!-- end -->", re.S)


def _speed_ups(table: str) -> dict[str, float]:
    rows = [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("| ")]
    cells = {row[0]: row[rows[0].index("Speed-up")].split()[0] for row in rows[1:]}
    return {case: float(cell) for case, cell in cells.items() if cell[0].isdigit()}


def _draw(page: str) -> str:
    """Bars on a logarithmic scale, which go left from 1 for a loss."""
    shapes, y = [], 0
    for suite, title in CHARTED.items():
        y += 2 * ROW
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{title}</text>')
        for case, ratio in _speed_ups(_section(suite).findall(page)[0]).items():
            y += ROW
            left, right = sorted((LABELS, LABELS + round(OCTAVE * math.log2(ratio))))
            colour = "#3b78b5" if ratio >= 1 else "#c0392b"
            bar = f'x="{left}" y="{y - 10}" width="{max(right - left, 1)}" height="11"'
            shapes.append(f'<text x="20" y="{y}">{case}</text><rect {bar} fill="{colour}"/>')
            shapes.append(f'<text x="{right + 5}" y="{y}">{ratio:.2f}&#215;</text>')
    size = f'width="{WIDTH}" height="{y + ROW}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def write(suite: str, lines: Sequence[str]) -> None:
    table = "\n".join([f"<!-- {suite} -->", "", *lines, "", "<!-- end -->"])
    for page in PAGES:
        text = _section(suite).sub(lambda _: table, page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
    chart = _draw(PAGES[0].read_text(encoding="utf-8"))
    PAGES[0].with_suffix(".svg").write_text(chart, encoding="utf-8")

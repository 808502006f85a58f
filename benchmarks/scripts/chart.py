#!/usr/bin/env python3
"""Draw docs/speed.svg from the first table of docs/performance.md, so that the two cannot disagree."""

import itertools
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
LABEL_WIDTH, UNIT_WIDTH, ROW_HEIGHT, TOP = 290, 100, 22, 52


def read_ratios() -> list[tuple[str, float]]:
    """Each row's model and test, and its ratio."""
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    table = itertools.takewhile(
        lambda line: line.startswith("|"), itertools.dropwhile(lambda line: not line.startswith("|"), lines)
    )
    header, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    ratio = header.index("Ratio")
    return [(f"{row[0]}, {row[1]}", float(row[ratio].rstrip("\N{MULTIPLICATION SIGN}"))) for row in rows]


def draw(ratios: list[tuple[str, float]]) -> str:
    width = LABEL_WIDTH + round(UNIT_WIDTH * max(ratio for _, ratio in ratios)) + 60
    bottom = TOP + ROW_HEIGHT * len(ratios)
    peer = LABEL_WIDTH + UNIT_WIDTH
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">Tokens a second, as a multiple of llama.cpp\'s with CUDA</text>',
    ]
    for row, (label, ratio) in enumerate(ratios):
        top, length = TOP + ROW_HEIGHT * row, round(UNIT_WIDTH * ratio)
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{top + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length}" height="16" fill="#3b75af"/>',
            f'<text x="{LABEL_WIDTH + length + 6}" y="{top + 13}">{ratio:.2f}</text>',
        ]
    parts += [
        f'<line x1="{peer}" y1="{TOP - 6}" x2="{peer}" y2="{bottom}" stroke="black" stroke-dasharray="4 3"/>',
        f'<text x="{peer}" y="{TOP - 10}" text-anchor="middle">llama.cpp</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def main() -> None:
    draft = DOCS / "speed.svg.tmp"
    draft.write_text(draw(read_ratios()), encoding="utf-8")
    draft.replace(DOCS / "speed.svg")


if __name__ == "__main__":
    main()

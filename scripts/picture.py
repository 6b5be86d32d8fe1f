#!/usr/bin/env python3
"""Draws the README's picture from the real screen of `crashdive demo`. Needs tmux and a release build."""

import html
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tmux import Terminal

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS, WIDTH, HEIGHT, MARGIN = 90, 24, 8.4, 18, 10


@dataclass(frozen=True)
class Pen:
    color: str = "#d8dee9"
    background: str = ""
    bold: bool = False
    underline: bool = False


def changed(pen: Pen, codes: list[int]) -> Pen:
    while codes:
        match codes:
            case [38 | 48 as layer, 2, red, green, blue, *codes]:
                color = f"#{red:02x}{green:02x}{blue:02x}"
                pen = replace(pen, color=color) if layer == 38 else replace(pen, background=color)
            case [code, *codes]:
                pens = {0: Pen(), 1: replace(pen, bold=True), 4: replace(pen, underline=True)}
                pens |= {39: replace(pen, color=Pen.color), 49: replace(pen, background="")}
                pen = pens.get(code, pen)
    return pen


def shapes(screen: str) -> Iterator[str]:
    pen = Pen()
    for row, line in enumerate(screen.splitlines()):
        column, y = 0, MARGIN + row * HEIGHT
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not text:
                pen = changed(pen, [int(code or 0) for code in codes.split(";")])
                continue
            x, width = MARGIN + column * WIDTH, len(text) * WIDTH
            if pen.background:
                yield f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{HEIGHT}" fill="{pen.background}"/>'
            if text.strip():
                style = ' font-weight="bold"' * pen.bold + ' text-decoration="underline"' * pen.underline
                yield f'<text x="{x:.1f}" y="{y + 14}" textLength="{width:.1f}" fill="{pen.color}"{style}>{html.escape(text)}</text>'
            column += len(text)


def main() -> None:
    with Terminal(f"COLORTERM=truecolor exec {ROOT}/target/release/crashdive --theme dark demo", COLUMNS, ROWS) as terminal:
        terminal.wait_for("attention.py")
        time.sleep(0.5)
        screen = terminal.tmux("capture-pane", "-p", "-e", "-N")
    size = f'width="{COLUMNS * WIDTH + 2 * MARGIN:.0f}" height="{ROWS * HEIGHT + 2 * MARGIN}"'
    font = (
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14" xml:space="preserve" style="white-space:pre"'
    )
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', f'<rect {size} rx="6" fill="#171b22"/>']
    (ROOT / "docs/screen.svg").write_text("\n".join([*lines, *shapes(screen), "</svg>\n"]))


if __name__ == "__main__":
    main()

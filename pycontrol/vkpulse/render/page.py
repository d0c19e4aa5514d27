"""Lays out paragraphs and tables for a terminal. Nothing that it prints is read as markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Span, Text

from vkpulse.text import clipped, printable

_WIDEST = 110
_LONGEST_NAME = 200
_FOR_ASCII = str.maketrans({"µ": "u", "×": "x", "±": "+-", "≥": ">=", "≤": "<=", "°": "", "→": "->", "…": "..."})
_BARS_IN_ASCII = str.maketrans("▏▎▍▌▋▊▉█", "...#####")


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[str] = ()
    style: str = ""


Table = tuple[Row, list[Row]]  # its heading and its rows


class Page:
    """What a feature shows itself on. The HTML export has a subclass, which takes the same calls down."""

    most_source_lines: int | None = None  # where even a detailed listing has to keep to the hottest

    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        self._width = min(self._console.width, _WIDEST) if self._console.is_terminal else 80
        self._lines: list[Text] = []

    def section(self, title: str) -> None:
        """In HTML, what follows gets a box with this title. A terminal has the tables' own headings."""

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def paragraph(self, text: str, style: str = "", bullet: str = "") -> None:
        lines = Text(self._safe(text), style).wrap(self._console, self._width - len(bullet), overflow="fold")
        for index, line in enumerate(lines):
            line.rstrip()
            self._lines.append(Text(" " * len(bullet) if index else bullet, style) + line)

    def command(self, text: str) -> None:
        """Unbroken, so that it can be pasted."""
        self._lines.append(Text(self._safe(text), "dim"))

    def unwrapped(self, line: Text, heat: float = 0) -> None:
        """A line of a listing. HTML shades it by its heat, from 0 to 1, and keeps a bold first line in view."""
        plain = line.plain if self._console.encoding.startswith("utf") else line.plain.translate(_BARS_IN_ASCII)
        safe = Text(self._safe(plain), line.style, spans=[Span(*span) for span in line.spans])
        if safe.cell_len > self._width:
            safe.truncate(self._width - 3)
            safe.append("...", "dim")
        self._lines.append(safe)

    def table(self, heading: Row, rows: Sequence[Row]) -> None:
        self.gap()
        self._lines += table_lines(heading, rows, self._width, self._safe)

    def flows(self, title: str, steps: Sequence[tuple[str, str]], flows: Sequence[tuple[int, int, str]]) -> None:
        """Only HTML draws this: steps, each with a text and a kind, and named arrows from one to a later one."""

    def print(self) -> None:
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)

    def _safe(self, text: str) -> str:
        text = printable(text)
        if self._console.encoding.startswith("utf"):
            return text
        return text.translate(_FOR_ASCII).encode("ascii", "backslashreplace").decode()


def table_lines(heading: Row, rows: Sequence[Row], width: int, safe: Callable[[str], str] = printable) -> list[Text]:
    """Names on the left and figures on the right. A name too long for its column gets lines of its own."""
    rows = [Row(heading.name, heading.cells, "bold"), *rows]
    cells = [[*map(safe, row.cells), *[""] * (len(heading.cells) - len(row.cells))] for row in rows]
    names = [safe(clipped(row.name, _LONGEST_NAME)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    longest = max(map(cell_len, names))
    spacing = 2 if longest + sum(widths) + 2 * len(widths) <= width else 1
    name_width = min(longest, max(width - sum(widths) - spacing * len(widths), 0))

    lines: list[Text] = []
    for row, name, own in zip(rows, names, cells, strict=True):
        figures = "".join(
            " " * (spacing + room - cell_len(cell)) + cell for cell, room in zip(own, widths, strict=True)
        )
        # A name may run on into the blanks before the first figure.
        room = name_width + len(figures) - len(figures.lstrip()) - 1 if figures.strip() else width
        fits = cell_len(name) <= room
        if not fits:
            lines += [Text(part, row.style) for part in chop_cells(name, width)]
        if fits or figures.strip():
            lead = name if fits else ""
            padding = " " * max(room + 1 - cell_len(lead), 0)
            lines.append(Text((lead + padding + figures.lstrip()).rstrip(), row.style))
    return lines

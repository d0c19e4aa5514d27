"""Lays out paragraphs and tables for a terminal. Nothing that it prints is read as markup."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Span, Text

from vkpulse.render.shortening import shortened, wrapped
from vkpulse.text import clipped, printable

_WIDEST = 110
_LONGEST_NAME = 200
_NARROWEST_NAME = 12
_MOST_COMMAND_LINES = 3
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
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

    def __init__(self, file: TextIO, *, full: bool = True, program: Sequence[str] = (), width: int = 0) -> None:
        self.full = full  # False for the one-screen report, where only the answers belong
        self._program = program
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        has_width = self._console.is_terminal or os.environ.get("COLUMNS", "").isdigit()
        self._width = min(width or (self._console.width if has_width else 80), _WIDEST)
        self._lines: list[Text] = []

    @property
    def lines(self) -> list[Text]:
        return self._lines

    def section(self, title: str) -> None:
        """In HTML, what follows gets a box with this title. A terminal has the tables' own headings."""

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def paragraph(self, text: str, style: str = "", bullet: str = "") -> None:
        bullet = self._safe(bullet)
        lines = Text(self._safe(text), style).wrap(self._console, max(self._width - len(bullet), 2), overflow="fold")
        for index, line in enumerate(lines):
            line.rstrip()
            self._lines.append(Text(" " * len(bullet) if index else bullet, style) + line)

    def command(self, text: str) -> None:
        """Unbroken, so that it can be pasted."""
        self._lines.append(Text(self._safe(text), "dim"))

    def suggest(self, text: str) -> None:
        """A command for the user to run. The program takes the place of a final APP, if it can be pasted as it is."""
        words = _SHELL_WORD.findall(text)
        program = [shlex.quote(word) for word in self._program] if text.endswith(" -- APP") else []
        lines = _continued([*words[:-1], *program], self._width)
        fits = len(lines) <= _MOST_COMMAND_LINES and all(cell_len(line) <= self._width for line in lines)
        is_pasteable = program and fits and all(self._safe(word) == word for word in program)
        for line in lines if is_pasteable else _continued(words, self._width):
            self.command(line)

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
        self._lines += table_lines(heading, rows, self._width, self._safe, shorten=not self.full)

    def flows(self, title: str, steps: Sequence[tuple[str, str]], flows: Sequence[tuple[int, int, str]]) -> None:
        """Only HTML draws this: steps, each with a text and a kind, and named arrows from one to a later one."""

    def tracks(self, start: int, end: int, tracks: Sequence[tuple[str, str, Sequence[float]]]) -> None:
        """Only HTML draws this: quantities over time, each with its name, its unit and its values at even steps."""

    def print(self) -> None:
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)

    def _safe(self, text: str) -> str:
        text = printable(text)
        if self._console.encoding.startswith("utf"):
            return text
        return text.translate(_FOR_ASCII).encode("ascii", "backslashreplace").decode()


def _continued(words: Sequence[str], width: int) -> list[str]:
    """As lines for a shell."""
    lines = list(words[:1])
    for index, word in enumerate(words[1:], 2):
        if cell_len(f"{lines[-1]} {word}") > width - 2 * (index < len(words)):
            lines[-1:] = [f"{lines[-1]} \\", " "]
        lines[-1] += f" {word}"
    return lines


def table_lines(
    heading: Row, rows: Sequence[Row], width: int, safe: Callable[[str], str] = printable, *, shorten: bool = False
) -> list[Text]:
    """Names on the left and figures on the right. A name too long for its column goes on below, between words.

    With `shorten` it loses its middle instead, unless two names would then look the same.
    """
    rows = [Row(heading.name, heading.cells, "bold"), *rows]
    cells = [[*map(safe, row.cells), *[""] * (len(heading.cells) - len(row.cells))] for row in rows]
    names = [safe(clipped(row.name, _LONGEST_NAME)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    longest = max(map(cell_len, names))
    spacing = 2 if longest + sum(widths) + 2 * len(widths) <= width else 1
    name_width = min(longest, max(width - sum(widths) - spacing * len(widths), 0))
    if shorten and name_width >= _NARROWEST_NAME:
        short = [shortened(safe(row.name), name_width, safe("…")) for row in rows]
        names = short if len(set(short)) >= len(set(names)) else names

    lines: list[Text] = []
    for row, name, own in zip(rows, names, cells, strict=True):
        figures = "".join(
            " " * (spacing + room - cell_len(cell)) + cell for cell, room in zip(own, widths, strict=True)
        )
        # A name may run on into the blanks before the first figure.
        room = name_width + len(figures) - len(figures.lstrip()) - 1 if figures.strip() else width
        if cell_len(name) <= room:
            parts, at = [name], 0
        elif room >= _NARROWEST_NAME:
            parts, at = wrapped(name, room), 0
        else:
            parts, at = [*wrapped(name, width), ""], -1
        parts[at] += " " * (room + 1 - cell_len(parts[at])) + figures.lstrip()
        lines += [Text(part.rstrip(), row.style) for part in parts]
    return lines

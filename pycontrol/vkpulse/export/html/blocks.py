"""Takes down what the terminal report would print, so that the page says the same in the same words."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from vkpulse.export.html.charts import Chart, tracks_chart
from vkpulse.render.page import Page, Row

_MOST_PLAIN_LINES = 1000


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""
    term: str = ""  # what it defines, in a list of facts


@dataclass(frozen=True)
class Table:
    heading: Row
    rows: Sequence[Row]


@dataclass(frozen=True)
class Line:
    pieces: list[tuple[str, str]]  # text and style
    style: str = ""
    heat: float = 0


@dataclass
class Listing:
    lines: list[Line]
    left_out: int = 0


@dataclass(frozen=True)
class Flows:
    title: str
    steps: Sequence[tuple[str, str]]
    flows: Sequence[tuple[int, int, str]]


@dataclass(frozen=True)
class Plot:
    chart: Chart


Block = Paragraph | Table | Listing | Flows | Plot
Sections = dict[str, list[Block]]  # by title


class _HtmlPage(Page):
    most_source_lines = 2000

    def __init__(self) -> None:
        super().__init__(io.StringIO())
        self.sections: Sections = {}
        self.section("")

    def section(self, title: str) -> None:
        self._blocks = self.sections.setdefault(title, [])

    def paragraph(self, text: str, style: str = "", bullet: str = "") -> None:
        self._blocks.append(Paragraph(text, f"{style} point" if bullet == "- " else style, bullet.strip(" -!")))

    def command(self, text: str) -> None:
        if len((listing := self._listing()).lines) < _MOST_PLAIN_LINES:
            listing.lines.append(Line([(text, "")]))
        else:
            listing.left_out += 1

    def unwrapped(self, line: Text, heat: float = 0) -> None:
        parts = line.divide(sorted({edge for span in line.spans for edge in (span.start, span.end)}))
        pieces = [(part.plain, " ".join(str(span.style) for span in part.spans)) for part in parts if part.plain]
        self._listing().lines.append(Line(pieces, str(line.style), heat))

    def table(self, heading: Row, rows: Sequence[Row]) -> None:
        self._blocks.append(Table(heading, rows))

    def flows(self, title: str, steps: Sequence[tuple[str, str]], flows: Sequence[tuple[int, int, str]]) -> None:
        self._blocks.append(Flows(title, steps, flows))

    def tracks(self, start: int, end: int, tracks: Sequence[tuple[str, str, Sequence[float]]]) -> None:
        self._blocks.append(Plot(tracks_chart(start, end, tracks)))

    def _listing(self) -> Listing:
        if not self._blocks or not isinstance(listing := self._blocks[-1], Listing):
            self._blocks.append(listing := Listing([]))
        return listing


def sections_of(write: Callable[..., None], *arguments: Any, **options: Any) -> Sections:
    """`write` takes a Page, and then the arguments."""
    page = _HtmlPage()
    write(page, *arguments, **options)
    return {title: blocks for title, blocks in page.sections.items() if blocks}


def blocks_of(write: Callable[..., None], *arguments: Any) -> list[Block]:
    return [block for blocks in sections_of(write, *arguments).values() for block in blocks]

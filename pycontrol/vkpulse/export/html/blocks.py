"""Takes down the terminal report's paragraphs and tables, so that the page says the same in the same words."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vkpulse.render.page import Page, Row

_MOST_LINES = 1000


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""
    term: str = ""  # what it defines, in a list of facts


@dataclass(frozen=True)
class Table:
    heading: Row
    rows: Sequence[Row]


@dataclass
class Listing:
    lines: list[str]
    left_out: int = 0


Block = Paragraph | Table | Listing


class _Notes(Page):
    def __init__(self) -> None:
        super().__init__(io.StringIO())
        self.blocks: list[Block] = []

    def paragraph(self, text: str, style: str = "", bullet: str = "") -> None:
        self.blocks.append(Paragraph(text, f"{style} point" if bullet == "- " else style, bullet.strip(" -!")))

    def command(self, text: str) -> None:
        if not self.blocks or not isinstance(listing := self.blocks[-1], Listing):
            self.blocks.append(listing := Listing([]))
        if len(listing.lines) < _MOST_LINES:
            listing.lines.append(text)
        else:
            listing.left_out += 1

    def table(self, heading: Row, rows: Sequence[Row]) -> None:
        self.blocks.append(Table(heading, rows))


def blocks_of(write: Callable[..., None], *arguments: Any) -> list[Block]:
    """`write` takes a Page, and then the arguments."""
    notes = _Notes()
    write(notes, *arguments)
    return notes.blocks

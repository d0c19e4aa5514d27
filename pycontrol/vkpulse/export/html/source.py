"""A kernel's line profile, for the HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from vkpulse.export.html.blocks import Block, Paragraph, Table
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.lines.text import finding, heading, latency, listing, method, tables
from vkpulse.render.page import Row

_MOST_LINES = 2000
_MOST_ROWS = 20


@dataclass(frozen=True)
class SourceLine:
    pieces: list[tuple[str, str]]  # text and style
    heat: float  # from 0 to 1
    style: str


@dataclass(frozen=True)
class ProfileView:
    finding: str
    heading: str
    lines: list[SourceLine]
    tables: list[Block]
    notes: list[Block]


def profile_view(profile: LineProfile) -> ProfileView:
    return ProfileView(
        finding=finding(profile),
        heading=heading(profile).plain,
        lines=[SourceLine(_pieces(row.text), row.heat, str(row.text.style)) for row in listing(profile, _MOST_LINES)],
        tables=[_shortened(head, rows) for head, rows in tables(profile)],
        notes=[
            *map(Paragraph, (*profile.probes.notes, *latency(profile))),
            Paragraph(" ".join(method(profile)), "dim"),
        ],
    )


def _shortened(head: Row, rows: Sequence[Row]) -> Table:
    more = len(rows) - _MOST_ROWS
    return Table(head, [*rows[:_MOST_ROWS], Row(f"and {more:,} more", style="dim")] if more > 0 else rows)


def _pieces(text: Text) -> list[tuple[str, str]]:
    parts = text.divide(sorted({edge for span in text.spans for edge in (span.start, span.end)}))
    return [(part.plain, " ".join(str(span.style) for span in part.spans)) for part in parts if part.plain]

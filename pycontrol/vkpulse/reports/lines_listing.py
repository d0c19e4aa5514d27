"""Source with counts and heat in its margin, for the report and for the live view."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from vkpulse.analysis.lines.results import Inside, Line
from vkpulse.text import number, percent, printable

_HEAT = ((0.5, "bold red"), (0.2, "red"), (0.05, "yellow"))  # by the part of the hottest line's
_BLOCKS = " ▏▎▍▌▋▊▉█"
_BAR = 4
_CONTEXT = 2
_LONGEST = 400


@dataclass(frozen=True)
class ListingRow:
    text: Text
    heat: float = 0  # from 0 to 1


def heading(inside: Inside) -> Text:
    share, lanes = f"{'~time':>6}" if _has_times(inside) else "", f"{'lanes':>6}" if inside.lanes else ""
    return Text(f"{share} {'':{_BAR}}{'runs':>10}{lanes} {'line':>5}", "bold")


def listing(inside: Inside, most_lines: int | None = None) -> list[ListingRow]:
    """Every line; or, if there are more than `most_lines`, the hottest with a little around each."""
    top = max((_amount(line) for line in inside.lines), default=0) or 1
    figures = {(line.file, line.line): line for line in inside.lines}
    rows: list[ListingRow] = []
    for file, places in groupby(sorted(_shown(inside, most_lines)), key=lambda place: place[0]):
        rows.append(ListingRow(Text(printable(file), "bold")))
        previous = None
        for _, at in places:
            if previous is not None and at > previous + 1:
                rows.append(ListingRow(Text(f"{'…':>{len(heading(inside))}}", "dim")))
            rows.append(_row(inside, at, inside.texts.get(file, {}).get(at, ""), figures.get((file, at)), top))
            previous = at
    return rows


def _has_times(inside: Inside) -> bool:
    return bool(inside.clock) and not inside.distortion


def _amount(line: Line) -> float:
    return line.executions if line.share is None else line.share


def _shown(inside: Inside, most_lines: int | None) -> set[tuple[str, int]]:
    everything = {(line.file, line.line) for line in inside.lines}
    everything.update((file, at) for file, text in inside.texts.items() for at in text)
    if most_lines is None or len(everything) <= most_lines:
        return everything
    shown: set[tuple[str, int]] = set()
    for line in sorted(inside.lines, key=_amount, reverse=True):
        if len(shown) >= most_lines or not line.executions:
            break
        shown.update(everything.intersection(_around(line)))
    return shown


def _around(line: Line) -> Iterator[tuple[str, int]]:
    return ((line.file, at) for at in range(line.line - _CONTEXT, line.line + _CONTEXT + 1))


def _row(inside: Inside, at: int, text: str, line: Line | None, top: float) -> ListingRow:
    heat = _amount(line) / top if line and not inside.distortion else 0
    style = next((style for least, style in _HEAT if heat >= least), "")
    share = percent(line.share, 1) if line and line.share and line.share >= 0.0005 else ""
    lanes = f"{line.lanes:.1f}" if line and line.lanes else ""
    diverges = line and line.lanes and inside.lanes and line.lanes < 0.75 * inside.lanes
    eighths = round(heat * _BAR * 8)
    bar = (_BLOCKS[-1] * (eighths // 8) + _BLOCKS[eighths % 8])[:_BAR]
    row = Text.assemble(
        (f"{share:>6}" if _has_times(inside) else "", style),
        (f" {bar:{_BAR}}", style),
        f"{number(line.executions) if line else '':>10}",
        (f"{lanes:>6}" if inside.lanes else "", "cyan" if diverges else ""),
        (f" {at:>5}  ", "dim"),
        (printable(text[:_LONGEST].expandtabs(4).rstrip()), style if line and line.executions else "dim"),
    )
    row.rstrip()
    return ListingRow(row, heat)

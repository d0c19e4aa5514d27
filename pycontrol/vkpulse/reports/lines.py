"""The inside of a kernel, for a terminal."""

from collections.abc import Sequence
from typing import TextIO

from vkpulse.analysis.lines.results import Branch, Inside, Time
from vkpulse.analysis.lines.tables import idle_lanes
from vkpulse.reports.lines_findings import finding, latency, method, place
from vkpulse.reports.lines_listing import heading, listing
from vkpulse.reports.page import Page, Row
from vkpulse.text import number, percent

_MOST_ROWS = 8
_MOST_LINES = 70
_MOST_ARMS = 3


def print_lines(inside: Inside, kernel_name: str, file: TextIO, *, everything: bool = False) -> None:
    page = Page(file)
    lines_details(page, inside, kernel_name, everything=everything)
    page.print()


def lines_details(page: Page, inside: Inside, kernel_name: str, *, everything: bool = False) -> None:
    """Unless `everything` is asked for, long tables and long sources are cut to their hottest parts."""
    page.paragraph(f"Inside {kernel_name}: {finding(inside)}", "bold")
    for head, rows in tables(inside):
        shown = rows if everything else rows[:_MOST_ROWS]
        page.table(head, [*shown, *([Row(f"and {len(rows) - len(shown)} more", style="dim")] * (rows != shown))])
    page.gap()
    page.unwrapped(heading(inside))
    for row in listing(inside, None if everything else _MOST_LINES):
        page.unwrapped(row.text)
    page.gap()
    for note in (*inside.notes, *latency(inside)):
        page.paragraph(note, bullet="- ")
    page.paragraph(" ".join(method(inside)), "dim")


def tables(inside: Inside) -> list[tuple[Row, Sequence[Row]]]:
    """Headings and rows, for what ran."""
    cycles = [f"mean {inside.clock_unit}", "worst"] if inside.clock else []
    time = ["time"] if inside.clock else []
    functions = [
        Row(each.name, [*_share(each.share, each.time), *_total(each.time), number(each.calls), *_cycles(each.time)])
        for each in inside.functions
        if each.calls
    ]
    loops = [
        Row(
            f"{place(inside, each.where)} in {each.function}",
            [*_total(each.time), number(each.iterations), _lanes(each.lanes), *_cycles(each.time)],
        )
        for each in inside.loops
        if each.entries
    ]
    barriers = [
        Row(
            f"{place(inside, each.where)} in {each.function}",
            [*_total(each.time), number(each.executions), *_cycles(each.time)],
        )
        for each in inside.barriers
        if each.executions
    ]
    branches = [
        Row(f"{place(inside, each.where)} in {each.function}", [number(each.executions), *_arms(each)])
        for each in inside.branches
        if idle_lanes(each)
    ]
    found: list[tuple[Row, Sequence[Row]]] = [
        (Row("Function", [*(["own time", "with calls"] if inside.clock else []), "calls", *cycles]), functions),
        (Row("Loop", [*time, "iterations", "lanes", *cycles]), loops),
        (Row("Barrier", [*time, "runs", *cycles]), barriers),
        (Row("Divergent branch", ["runs", "taken", "lanes"]), branches),
    ]
    return [(head, rows) for head, rows in found if rows]


def _arms(branch: Branch) -> list[str]:
    """The most taken of a switch's, in their order. The way around an `if` goes without saying."""
    named = [arm for arm in branch.arms if arm.where and arm.executions]
    most = sorted(named, key=lambda arm: -arm.executions)[:_MOST_ARMS]
    shown = [arm for arm in named if any(arm is each for each in most)]
    rest = len(branch.arms) > 2 and sum(arm.executions for arm in shown) < branch.executions
    taken = [percent(arm.executions / branch.executions) for arm in shown]
    return [" / ".join(taken + ["..."] * rest), " / ".join(_lanes(arm.lanes) for arm in shown)]


def _share(share: float | None, time: Time | None) -> list[str]:
    return [("" if time.measured else "~") + percent(share, 1)] if time else []


def _total(time: Time | None) -> list[str]:
    return _share(time.share, time) if time else []


def _cycles(time: Time | None) -> list[str]:
    if not time:
        return []
    mean = "-" if time.mean is None else ("" if time.measured else "~") + number(round(time.mean))
    return [mean, "-" if time.worst is None else number(round(time.worst))]


def _lanes(lanes: float | None) -> str:
    return "-" if lanes is None else f"{lanes:.1f}"

"""A line profile as sentences, tables and annotated source, for the terminal, the HTML page and the live view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import TextIO

from rich.text import Text

from vkpulse.features.lines.results import Barrier, Branch, Line, LineProfile, Loop, Place, Timed
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, grid, number, percent, printable

_MOST_ROWS = 8
_MOST_LINES = 70
_MOST_ARMS = 3


_NOTABLE = 0.1
_MOST_WAITS = 3


_HEAT = ((0.5, "bold red"), (0.2, "red"), (0.05, "yellow"))  # by the part of the hottest line's
_BLOCKS = " ▏▎▍▌▋▊▉█"
_BAR_WIDTH = 4
_CONTEXT = 2
_LONGEST = 400


def print_lines(profile: LineProfile, kernel_name: str, file: TextIO, *, everything: bool = False) -> None:
    page = Page(file)
    lines_details(page, profile, kernel_name, everything=everything)
    page.print()


def lines_details(page: Page, profile: LineProfile, kernel_name: str, *, everything: bool = False) -> None:
    """Unless `everything` is asked for, long tables and long sources are cut to their hottest parts."""
    stage = profile.probes.stage
    inside = kernel_name if stage == "compute" else f"the {stage} shader of {kernel_name}"
    page.paragraph(f"Inside {inside}: {finding(profile)}", "bold")
    for head, rows in tables(profile):
        shown = rows if everything else rows[:_MOST_ROWS]
        page.table(head, [*shown, *([Row(f"and {len(rows) - len(shown)} more", style="dim")] * (rows != shown))])
    page.gap()
    page.unwrapped(heading(profile))
    for row in listing(profile, page.most_source_lines if everything else _MOST_LINES):
        page.unwrapped(row.text, row.heat)
    page.gap()
    for note in (*profile.probes.notes, *latency(profile)):
        page.paragraph(note, bullet="- ")
    page.paragraph(" ".join(method(profile)), "dim")


def tables(profile: LineProfile) -> list[tuple[Row, Sequence[Row]]]:
    """Headings and rows, for what ran."""
    cycles = [f"mean {profile.probes.clock_unit}", "worst"] if profile.probes.clock else []
    time = ["time"] if profile.probes.clock else []
    functions = [
        Row(each.name, [*_shares(each, each.share, each.total_share), number(each.calls), *_ticks(each)])
        for each in profile.functions
        if each.calls
    ]
    loops = [
        Row(
            f"{place(profile, each)} in {each.function}",
            [*_shares(each, each.share), number(each.iterations), _lanes(each.lanes), *_ticks(each)],
        )
        for each in profile.loops
        if each.entries
    ]
    barriers = [
        Row(
            f"{place(profile, each)} in {each.function}",
            [*_shares(each, each.share), number(each.executions), *_ticks(each)],
        )
        for each in profile.barriers
        if each.executions
    ]
    branches = [
        Row(f"{place(profile, each)} in {each.function}", [number(each.executions), *_arms(each)])
        for each in profile.branches
        if each.idle_lanes
    ]
    found: list[tuple[Row, Sequence[Row]]] = [
        (Row("Function", [*(["own time", "with calls"] if profile.probes.clock else []), "calls", *cycles]), functions),
        (Row("Loop", [*time, "iterations", "lanes", *cycles]), loops),
        (Row("Barrier", [*time, "runs", *cycles]), barriers),
        (Row("Divergent branch", ["runs", "taken", "lanes"]), branches),
    ]
    return [(head, rows) for head, rows in found if rows]


def _arms(branch: Branch) -> list[str]:
    """The most taken of a switch's, in their order. The way around an `if` goes without saying."""
    named = [arm for arm in branch.arms if arm.file is not None and arm.executions]
    most = sorted(named, key=lambda arm: -arm.executions)[:_MOST_ARMS]
    shown = [arm for arm in named if any(arm is each for each in most)]
    rest = len(branch.arms) > 2 and sum(arm.executions for arm in shown) < branch.executions
    taken = [percent(arm.executions / branch.executions) for arm in shown]
    return [" / ".join(taken + ["..."] * rest), " / ".join(_lanes(arm.lanes) for arm in shown)]


def _shares(timed: Timed, *shares: float | None) -> list[str]:
    return [_percent(share, timed, 1) for share in shares if share is not None]


def _ticks(timed: Timed) -> list[str]:
    if timed.share is None:
        return []
    mean = "-" if timed.mean_cycles is None else "~" * bool(timed.estimated) + number(timed.mean_cycles)
    return [mean, "-" if timed.max_cycles is None else number(timed.max_cycles)]


def _lanes(lanes: float | None) -> str:
    return "-" if lanes is None else f"{lanes:.1f}"


def place(profile: LineProfile, where: Place | Line | Loop | Barrier) -> str:
    """Names the file only where there are several."""
    if where.file is None:
        return "an unknown line"
    alone = not profile.listed or profile.listed[0].file == profile.listed[-1].file
    return f"line {where.line}" if alone else f"{PurePosixPath(where.file).name}:{where.line}"


def finding(profile: LineProfile) -> str:
    if not profile.probes.invocations and profile.probes.stage != "compute":
        return "No invocation ran in this render pass. Pick another with --nth."
    if not profile.probes.invocations:
        return "No invocation ran in this execution. Pick another with --nth, --groups or --push."
    if not profile.probes.clock:
        busiest = max(profile.listed, key=lambda line: line.executions)
        where = place(profile, busiest)
        return f"The most executed is {where}: {counted(busiest.executions, 'time')}. {_divergence(profile)}".strip()
    if profile.probes.distortion:
        return f"{profile.probes.distortion} {_divergence(profile)}".strip()
    return " ".join(filter(None, [_costliest(profile), _barriers(profile), _divergence(profile)]))


def method(profile: LineProfile) -> Iterator[str]:
    """How the figures came about, and how far the probes disturbed them."""
    probes = profile.probes
    groups = grid(probes.groups) if probes.groups else ""
    shape = groups and f" of {groups} workgroup{'s' * (groups != '1')}"
    lanes = f", {probes.lanes:.3g} to a subgroup" if probes.lanes else ""
    invocations = f"{counted(probes.invocations, 'invocation')}{lanes}"
    if probes.stage == "compute":
        yield f"Counts are exact, for one execution{shape} ({invocations})."
    else:
        area = f" of {grid(probes.render_area)}" if probes.render_area else ""
        helpers = " Helper invocations are left out." * (probes.stage == "fragment")
        yield f"Counts are exact, for its draws in one render pass{area} ({invocations}).{helpers}"
    if not probes.clock:
        return
    source = "the same execution" if probes.timed_with_counts else counted(probes.timed_runs, "other execution")
    if probes.slowdown:
        slowdown = (
            f"The probes made {'it' if probes.stage == 'compute' else 'the pass'} take {probes.slowdown:.2f}× as long"
        )
    elif probes.stage == "compute":
        slowdown = "The kernel ran too few times to measure how much the probes slow it"
    else:
        slowdown = "How much the probes slow the pass is unknown"
    whose = "a subgroup's" if probes.lanes else "an invocation's"
    yield (
        f"Times are {whose}, in {probes.clock_unit} of the {probes.clock} clock, from {source}. {slowdown}; "
        f"their own work was {percent(probes.subtracted)} of the time, which is subtracted."
    )
    if probes.queued:
        yield (
            f"For {percent(probes.queued)} of it, subgroups waited for their turn on a core; "
            "only the worst times include that."
        )
    yield "~ marks an estimate: measured time, spread by counts and by the kind of instruction."


def latency(profile: LineProfile) -> Iterator[str]:
    if not profile.probes.hottest_line:
        return
    later = [wait for wait in profile.waits if wait.charged_later]
    for wait in later[:_MOST_WAITS]:
        load, use = place(profile, wait.load), place(profile, wait.use)
        yield f"The load on {load} is waited for on {use}; an estimate of that wait is charged to the load."
    if len(later) > _MOST_WAITS:
        yield f"So it is for {counted(len(later) - _MOST_WAITS, 'more load')}; --json lists them."
    if not later and profile.waits and profile.lines:
        load, use = place(profile, profile.waits[0].load), place(profile, profile.waits[0].use)
        yield f"A load's latency is charged to its own line, though the GPU stalls later: for {load}, on {use}."


def _costliest(profile: LineProfile) -> str:
    function, sentences = profile.functions[0], []
    if len(profile.functions) > 1:
        calls = ""
        if function.max_cycles is not None and function.total_share != 1:
            mean, worst = number(function.mean_cycles or 0), number(function.max_cycles)
            calls = f": {mean} {profile.probes.clock_unit} a call, {worst} at worst"
        sentences.append(f"{function.name} takes {_percent(function.share, function)} of the time{calls}.")
    elif profile.loops and ((loop := profile.loops[0]).share or 0) >= _NOTABLE:
        sentences.append(f"The loop on {place(profile, loop)} takes {_percent(loop.share, loop)} of the time.")
    if hottest := profile.probes.hottest_line:
        sentences.append(f"The hottest is {place(profile, hottest)} (~{percent(max(map(_amount, profile.listed)))}).")
    return " ".join(sentences)


def _percent(share: float | None, timed: Timed, digits: int = 0) -> str:
    return "~" * bool(timed.estimated) + percent(share, digits)


def _barriers(profile: LineProfile) -> str:
    share = sum(barrier.share or 0 for barrier in profile.barriers)
    return f"Waiting at barriers takes {percent(share)}." if share >= _NOTABLE else ""


def _divergence(profile: LineProfile) -> str:
    for loop in profile.loops:
        matters = loop is profile.loops[0] if loop.share is None else loop.share >= _NOTABLE
        if matters and loop.lanes and profile.probes.lanes and loop.lanes < 0.6 * profile.probes.lanes:
            where = place(profile, loop)
            return f"Only {loop.lanes:.1f} of {profile.probes.lanes:.3g} lanes are active in the loop on {where}."
    return ""


@dataclass(frozen=True)
class ListingRow:
    text: Text
    heat: float = 0  # from 0 to 1


def heading(profile: LineProfile) -> Text:
    share, lanes = f"{'~time':>6}" if _has_times(profile) else "", f"{'lanes':>6}" if profile.probes.lanes else ""
    return Text(f"{share} {'':{_BAR_WIDTH}}{'runs':>10}{lanes} {'line':>5}", "bold")


def listing(profile: LineProfile, most_lines: int | None = None) -> list[ListingRow]:
    """Every line; or, if there are more than `most_lines`, the hottest with a little around each."""
    top = max((_amount(line) for line in profile.listed), default=0) or 1
    figures = {(line.file, line.line): line for line in profile.listed}
    rows: list[ListingRow] = []
    for file, places in groupby(sorted(_shown(profile, most_lines)), key=lambda place: place[0]):
        rows.append(ListingRow(Text(printable(file), "bold")))
        previous = None
        for _, at in places:
            if previous is not None and at > previous + 1:
                rows.append(ListingRow(Text(f"{'…':>{len(heading(profile))}}", "dim")))
            rows.append(_row(profile, at, profile.texts.get(file, {}).get(at, ""), figures.get((file, at)), top))
            previous = at
    return rows


def _has_times(profile: LineProfile) -> bool:
    return bool(profile.probes.clock) and not profile.probes.distortion


def _amount(line: Line) -> float:
    return line.executions if line.share is None else line.share


def _shown(profile: LineProfile, most_lines: int | None) -> set[tuple[str, int]]:
    everything = {(line.file, line.line) for line in profile.listed}
    everything.update((file, at) for file, text in profile.texts.items() for at in text)
    if most_lines is None or len(everything) <= most_lines:
        return everything
    shown: set[tuple[str, int]] = set()
    for line in sorted(profile.listed, key=_amount, reverse=True):
        if len(shown) >= most_lines or not line.executions:
            break
        shown.update(everything.intersection(_around(line)))
    return shown


def _around(line: Line) -> Iterator[tuple[str, int]]:
    return ((line.file, at) for at in range(line.line - _CONTEXT, line.line + _CONTEXT + 1))


def _row(profile: LineProfile, at: int, text: str, line: Line | None, top: float) -> ListingRow:
    heat = _amount(line) / top if line and not profile.probes.distortion else 0
    style = next((style for least, style in _HEAT if heat >= least), "")
    share = percent(line.share, 1) if line and line.share and line.share >= 0.0005 else ""
    lanes = f"{line.lanes:.1f}" if line and line.lanes else ""
    diverges = line and line.lanes and profile.probes.lanes and line.lanes < 0.75 * profile.probes.lanes
    eighths = round(heat * _BAR_WIDTH * 8)
    bar = (_BLOCKS[-1] * (eighths // 8) + _BLOCKS[eighths % 8])[:_BAR_WIDTH]
    row = Text.assemble(
        (f"{share:>6}" if _has_times(profile) else "", style),
        (f" {bar:{_BAR_WIDTH}}", style),
        f"{number(line.executions) if line else '':>10}",
        (f"{lanes:>6}" if profile.probes.lanes else "", "cyan" if diverges else ""),
        (f" {at:>5}  ", "dim"),
        (printable(text[:_LONGEST].expandtabs(4).rstrip()), style if line and line.executions else "dim"),
    )
    row.rstrip()
    return ListingRow(row, heat)

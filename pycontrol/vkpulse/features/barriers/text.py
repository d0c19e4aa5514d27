"""The barrier check in words and tables."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from vkpulse.features.barriers.results import (
    Confirmation,
    CriticalPath,
    Dependencies,
    Doubt,
    Masks,
    MemoryRange,
    Needed,
    Race,
    Unknown,
    Unneeded,
)
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, interval_text, ratio_text
from vkpulse.text import clipped, counted, duration, number, percent, size

_MOST_UNNEEDED = 10
_MOST_OTHERS = 4
_MOST_IN_PATH = 12
_LONGEST_NAME = 80

# Each completes "It is unknown, since".
DOUBT_TEXTS: dict[Doubt, str] = {
    "addresses": "a shader nearby uses device addresses",
    "arrays": "a shader nearby uses an unbounded array of descriptors",
    "descriptors": "a dispatch nearby has descriptors that cannot be followed",
    "shader": "a shader nearby could not be read",
    "resource": "work nearby uses a sparse, shared, depth or swapchain resource",
    "pass": "it may be for a render pass",
    "command": "it may be for a command whose accesses are unknown",
    "event": "it waits for an event, or may be for one",
    "semaphore": "it may carry on what a semaphore orders for only some stages",
    "ownership": "it may be for a transfer of ownership",
    "host": "it may be for the host",
    "poll": "otherwise only a poll, or another thread's wait, orders the work",
    "race": "it lies within a possible race",
    "driver": "otherwise only a barrier without access masks orders the work, and older Mesa drivers ignore those",
    "limit": "the search for a chain of barriers took too long",
}


def show_dependencies(page: Page, found: Dependencies) -> None:
    page.gap()
    page.paragraph(_finding(found), "bold")
    if found.not_checked:
        page.paragraph(
            f"{counted(found.unknown, 'barrier')} could not be checked, since {found.not_checked}.", "yellow"
        )
    # A gain that rests on barriers which must stay is no headline.
    if first := next((each for each in found.confirmed if not each.needed_elsewhere), None):
        page.paragraph(_confirmed(first), STYLES.get(first.verdict, ""))
    if found.missing:
        pairs = sum(race.count for race in found.missing)
        page.paragraph(f"{counted(pairs, 'pair')} of commands may race, with nothing that orders them.", "yellow")
    _unneeded_table(page, found)
    _confirmed_table(page, found.confirmed)
    _list(page, "Possible races", found.missing, "Commands that share a bound range may touch different bytes of it.")
    _list(page, "Wider than needed", found.wider, "A call that serves several places needs the masks of them all.")
    _list(page, "Needed", found.needed)
    _unknown_table(page, found.unknown_places)
    if found.critical_path and found.critical_path.time:
        page.gap()
        page.paragraph(_critical_path(found.critical_path))
    for move in found.moves[:_MOST_OTHERS]:
        page.paragraph(
            f"{_name(move.kernel)}{_inside(move.label)} could run beside {_name(move.beside)}, if it were recorded "
            f"next to it ({counted(move.count, 'time')}; up to {duration(move.overlap)} would overlap).",
            bullet="- ",
        )
    if found.chart and found.chart.flows:
        page.flows("Dependencies in the costliest batch", found.chart.steps, found.chart.flows)
    page.gap()


def _finding(found: Dependencies) -> str:
    if not found.barriers:
        return "The program ran no barrier."
    unneeded, wider, needed = (sum(each.count for each in own) for own in (found.unneeded, found.wider, found.needed))
    others = {"needed": needed, "wider than needed": wider, "unknown": found.unknown}
    rest = ", ".join(f"{count:,} {'is' if count == 1 else 'are'} {name}" for name, count in others.items() if count)
    if needed == found.barriers:
        return "The only barrier is needed." if needed == 1 else f"All {needed:,} barriers are needed."
    if not unneeded:
        return f"No barrier is known to be unneeded: of {found.barriers:,}, {rest}."
    sentence = f"{unneeded:,} of {counted(found.barriers, 'barrier')} {'is' if unneeded == 1 else 'are'} unneeded"
    sentence += f"; {rest}." if rest else "."
    if found.saving is None or not found.busy:
        return sentence
    if not found.saving:
        return f"{sentence} Removing the unneeded would probably save nothing."
    share = percent(min(found.saving / found.busy, 1))
    return f"{sentence} Removing the unneeded would save about {duration(found.saving)}, {share} of the busy time."


def _confirmed(first: Confirmation) -> str:
    subject = f"Measured without {counted(first.left_out, 'barrier')}, the command buffer {_span(first)}"
    if first.ratio is None or first.verdict == "unclear":
        return f"{subject} shows no clear difference in {counted(first.turns, 'turn')}. Let it run longer."
    if first.verdict == "same":
        return f"{subject} takes the same time."
    return f"{subject} is {first.verdict}: it takes {change_text(first.ratio)}."


def _unneeded_table(page: Page, found: Dependencies) -> None:
    if not found.unneeded:
        return
    shown = found.unneeded[:_MOST_UNNEEDED]
    rows = [Row(_between(each), [_which(each.which), number(each.count), duration(each.saving)]) for each in shown]
    page.table(Row("Unneeded, between", ["which", "count", "saving"]), rows)
    note = "They can be removed all together."
    if any(each.which is not None for each in shown):
        note += " 'Which' counts the barriers from the first of the two commands; the others there must stay."
    if any(each.which == () for each in shown):
        note += " Where it varies, debug labels can tell them apart."
    if found.overlaps_nothing:
        note += " This driver overlaps nothing, so a GPU may save more."
    elif not found.confirmed:
        note += " Savings are estimates; --confirm measures them."
    page.paragraph(_more(found.unneeded, _MOST_UNNEEDED) + note, "dim")


def _which(ordinals: tuple[int, ...] | None) -> str:
    if ordinals is None:
        return "all"
    runs = [[each for _, each in own] for _, own in groupby(enumerate(ordinals), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ",".join(words[:_MOST_OTHERS] + ["…"] * (len(words) > _MOST_OTHERS)) or "varies"


def _confirmed_table(page: Page, confirmed: list[Confirmation]) -> None:
    if not confirmed:
        return
    rows = [
        Row(
            _span(each),
            [
                *(number(each.left_out), duration(each.original_median), duration(each.median)),
                *(ratio_text(each.ratio), interval_text(each.ratio_interval), each.verdict),
            ],
            STYLES.get(each.verdict, ""),
        )
        for each in confirmed[:_MOST_UNNEEDED]
    ]
    page.table(Row("Command buffer", ["fewer", "with", "without", "ratio", "interval", "verdict"]), rows)
    note = _more(confirmed, _MOST_UNNEEDED)
    if elsewhere := sum(each.needed_elsewhere for each in confirmed):
        note += (
            f"{elsewhere:,} of the barriers that were left out must stay, for what other command buffers do. "
            "The real gain is that much smaller."
        )
    if note:
        page.paragraph(note.strip(), "dim")


def _list(page: Page, title: str, places: Sequence[Needed | Race], note: str = "") -> None:
    if not places:
        return
    page.gap()
    page.paragraph(title, "bold")
    for each in places[:_MOST_OTHERS]:
        text = f"{number(each.count)}× {_between(each)}: {each.reason}{_where(each.range)}."
        if isinstance(each, Needed) and each.would_do:
            text += f" {_masks(each.would_do)} would do."
        page.paragraph(text, bullet="- ")
    if note := (_more(places, _MOST_OTHERS) + note).strip():
        page.paragraph(note, "dim")


def _unknown_table(page: Page, places: list[Unknown]) -> None:
    counts: Counter[Doubt] = Counter()
    for each in places:
        counts[each.reason] += each.count
    if counts:
        page.gap()
        page.paragraph("Unknown", "bold")
    for reason, count in counts.most_common():
        example = next(each for each in places if each.reason == reason)
        lead = "" if example.count == count else "such as "
        page.paragraph(f"{number(count)}× {lead}{_between(example)}: {DOUBT_TEXTS[reason]}.", bullet="- ")


def _critical_path(path: CriticalPath) -> str:
    runs = [(_name(title), len(list(own))) for title, own in groupby(path.kernels)]
    names = [name if count == 1 else f"{name} ×{count:,}" for name, count in runs]
    return (
        f"In the costliest batch of several commands, the critical path takes {duration(path.time)} of the "
        f"work's {duration(path.work_time)}, through {len(path.kernels):,} of {counted(path.works, 'command')}: "
        f"{' → '.join(names[:_MOST_IN_PATH])}{' → …' if len(names) > _MOST_IN_PATH else '.'}"
    )


def _between(place: Unneeded | Needed | Unknown | Race) -> str:
    label = None if isinstance(place, Race) else place.label
    return f"{_name(place.earlier or '(start)')} → {_name(place.later or '(end)')}{_inside(label)}"


def _span(each: Confirmation) -> str:
    return _name(each.first or "") + ("" if each.first == each.last else f" … {_name(each.last or '')}")


def _name(title: str) -> str:
    return clipped(title, _LONGEST_NAME)


def _inside(label: str | None) -> str:
    return f" in '{_name(label)}'" if label else ""


def _where(memory: MemoryRange | None) -> str:
    if memory is None:
        return ""
    stretch = "" if memory.size is None else f", {size(memory.size)} at offset {memory.offset:,}"
    return f" of {'' if memory.resource.startswith('binding') else 'the '}{_name(memory.resource)}{stretch}"


def _masks(masks: Masks) -> str:
    halves = ((masks.src_stages, masks.src_access), (masks.dst_stages, masks.dst_access))
    return " → ".join(f"{' | '.join(stages)} ({' | '.join(access)})" for stages, access in halves)


def _more(places: Sequence[object], shown: int) -> str:
    return f"And {len(places) - shown:,} more; --json lists all. " if len(places) > shown else ""

"""The counters' part of a report."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import without
from vkpulse.features.counters.analysis import MOST_OTHER_WORK, Counters, Use, summarise_counters
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, percent, rate

_MOST_KERNELS, _MOST_KERNELS_IN_FULL = 3, 50
_NEARLY_ALL = 0.98


class Column(NamedTuple):
    heading: str
    name: str  # of its track
    unit: str
    scale: float  # from the trace's unit


COLUMNS = (
    Column("read", "DRAM reads", "GB/s", 1e-9),
    Column("written", "DRAM writes", "GB/s", 1e-9),
    Column("DRAM", "DRAM use", "%", 1),
    Column("issue", "Issue slots used", "%", 1),
    Column("warps", "Warp slots used", "%", 1),
    Column("tensor", "Tensor cores busy", "%", 1),
)


class _Keys(Struct):
    counters: Counters


def analyse(analysed: AnalysedTrace, gpu: int) -> Counters | None:
    return summarise_counters(analysed, gpu)


def show(page: Page, found: Counters, detailed: bool) -> None:
    tracks = found.tracks
    named = zip(COLUMNS, tracks.values, strict=True)
    page.tracks(tracks.start, tracks.end, [(each.name, each.unit, (own * each.scale).tolist()) for each, own in named])
    page.table(*counter_rows(found, _MOST_KERNELS_IN_FULL if page.full else _MOST_KERNELS))
    page.paragraph(" ".join(caveats(found)), "dim")


def json_keys(found: Counters) -> _Keys:
    return _Keys(without(found, "tracks"))


def counter_rows(found: Counters, most_kernels: int) -> tuple[Row, list[Row]]:
    rows = [_row("mean", found.mean), _row("highest", found.highest)]
    rows += [_row(f"in {each.name}", each.mean) for each in found.kernels[:most_kernels]]
    if left_out := len(found.kernels[most_kernels:]):
        rows.append(Row(f"and {counted(left_out, 'more kernel')}", style="dim"))
    return Row("Hardware counters", [each.heading for each in COLUMNS]), rows


def _row(name: str, use: Use) -> Row:
    rates, shares = astuple(use)[:2], astuple(use)[2:]
    return Row(name, [*("-" if each is None else rate(each, "B") for each in rates), *map(percent, shares)])


def caveats(found: Counters) -> list[str]:
    part = f", for {percent(found.coverage)} of the time" * (found.coverage < _NEARLY_ALL)
    sentences = [f"Percentages are of the peak. The whole GPU was sampled every {duration(found.interval_ns)}{part}."]
    if (found.other_work or 0) > MOST_OTHER_WORK:
        sentences.append(
            f"It was also at work for {percent(found.other_work)} of the time in which this program gave it none. "
            "Other work is in these figures, so kernels get none."
        )
    elif found.kernels:
        sentences.append("A kernel's figures are from the middle of those executions that were timed alone.")
    else:
        sentences.append(
            "No execution that was timed alone held enough samples. Try --timing each, or 'vkpulse explain' for a "
            "short kernel."
        )
    return sentences

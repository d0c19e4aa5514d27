"""When a GPU was busy, when it sat idle, and why."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from vkpulse.analysis.arrays import median, rows_by_key, sum_by
from vkpulse.analysis.intervals import Cover, gaps
from vkpulse.analysis.results import Bubble, BubblePlace, Cause, Usage
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline, processes_of
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import IN_FENCE, NONE, Bools, Ints, Trace

MOST_BUBBLES = 100
_SHORTEST_STALL = 10_000
_STALL_IN_STAMP_GAPS = 8
_CAUSES: tuple[Cause, ...] = get_args(Cause)
_CPU, _SEMAPHORE, _BARRIER, _DISPLAY = range(len(_CAUSES))
REASONS = (*_CAUSES, "compiling")
_LONGEST_LAUNCH = 200_000


@dataclass(frozen=True, eq=False)
class Stalls:
    """Barriers that took much longer than a timestamp does. Shorter ones count as busy time."""

    execution: Ints
    start: Ints
    end: Ints


@dataclass(frozen=True, eq=False)
class Bubbles:
    start: Ints
    end: Ints
    cause: Ints
    compiling: Bools
    before: Ints  # sites
    after: Ints

    @property
    def reason(self) -> Ints:
        """An index into REASONS."""
        return np.where(self.compiling, REASONS.index("compiling"), self.cause)


def typical_stamp_gap(trace: Trace, gpu: int) -> int | None:
    """The time between two timestamps with no work between them."""
    batches = trace.batches
    return median(batches.stamp_gap[(batches.gpu == gpu) & (batches.stamp_gap != NONE)])


def find_stalls(trace: Trace, gpu: int) -> Stalls:
    executions, batches = trace.executions, trace.batches
    stamp_gap = typical_stamp_gap(trace, gpu) or 0
    long = np.flatnonzero(trace.barrier_gaps.duration > max(_SHORTEST_STALL, _STALL_IN_STAMP_GAPS * stamp_gap))
    batch = executions.batch[trace.barrier_gaps.execution[long]]
    # In a batch that the layer serialised, its own barriers may have caused the gap.
    long = long[(batches.gpu[batch] == gpu) & ~batches.serialised[batch]]
    execution = trace.barrier_gaps.execution[long]
    end = batches.start[executions.batch[execution]] + executions.offset[execution]
    return Stalls(execution, end - trace.barrier_gaps.duration[long] + stamp_gap, end)


def busy_cover(trace: Trace, timeline: Timeline, batches: Bools, ends: Ints, stalls: Stalls) -> Cover:
    """The batches from their starts to `ends`, less their stalls."""
    cut = batches[trace.executions.batch[stalls.execution]]
    return Cover.of(np.append(timeline.start[batches], stalls.end[cut]), np.append(ends[batches], stalls.start[cut]))


def measure_usage(trace: Trace, timeline: Timeline, selection: Selection, gpu: int, stalls: Stalls) -> Usage:
    own = timeline.has_work & (trace.batches.gpu == gpu)
    if not (own & (timeline.start < selection.end) & (timeline.end >= selection.start)).any():
        return Usage(0, 0, 0)
    # What began before the phase, or belongs to other labels, still keeps the GPU from being idle.
    first = max(int(timeline.start[own].min()), selection.start)
    last = min(int(timeline.end[own].max()), selection.end)

    def covered(rows: Bools, ends: Ints) -> int:
        before, until = busy_cover(trace, timeline, rows, ends, stalls).reached(np.array([first, last])).tolist()
        return max(int(until - before), 0)

    occupied, busy = covered(own, timeline.end), covered(own, timeline.busy_until)
    if selection.sites.all():
        starts, ends = timeline.start[own], timeline.end[own]
        ended, began = gaps(starts, ends)
        starts, ends = np.clip(ends[ended], first, last), np.clip(starts[began], first, last)
        unknown = int((ends - starts)[_unwatched(trace, timeline, own, starts, ends)].sum())
        return Usage(busy, max(last - first - occupied - unknown, 0), occupied - busy)

    # A label's time is that of its work, and the gaps with its work on both sides.
    on_gpu = trace.kernel_gpus[trace.sites.kernel] == gpu
    bubbles = find_bubbles(trace, timeline, selection, gpu, stalls)
    labelled = round(selection.total[on_gpu].sum()) or covered(own & selection.batches, timeline.end)
    return Usage(min(labelled, busy), int((bubbles.end - bubbles.start).sum()), 0)


def find_bubbles(trace: Trace, timeline: Timeline, selection: Selection, gpu: int, stalls: Stalls) -> Bubbles:
    """Only times in which no batch can have been running, so an untimed submit is never a bubble."""
    batches, layouts, executions = trace.batches, trace.layouts, trace.executions
    rows = np.flatnonzero(timeline.has_work & (batches.gpu == gpu))
    starts = np.concatenate([timeline.earliest[rows], stalls.end])
    ends = np.concatenate([timeline.latest[rows], stalls.start])
    ended, began = gaps(starts, ends)

    previous = np.maximum(stalls.execution - 1, 0)
    follows_work = (stalls.execution > 0) & (executions.batch[previous] == executions.batch[stalls.execution])
    before = np.concatenate(
        [layouts.last_site[batches.layout[rows]], np.where(follows_work, executions.site[previous], NONE)]
    )[ended]
    after = np.concatenate([layouts.first_site[batches.layout[rows]], executions.site[stalls.execution]])[began]
    start, end = ends[ended], starts[began]

    next_batch = np.concatenate([rows, executions.batch[stalls.execution]])[began]
    cause = np.where(began >= len(rows), _BARRIER, _causes(trace, timeline, next_batch, start, end))

    known = ~_unwatched(trace, timeline, rows, start, end)
    start, end = np.maximum(start, selection.start), np.minimum(end, selection.end)
    chosen = np.append(selection.sites, selection.sites.all())
    kept = known & (end > start) & chosen[before] & chosen[after]
    compiles = trace.compiles
    compiling = (cause == _CPU) & _mostly_within(start, end, compiles.start, compiles.start + compiles.duration)
    return Bubbles(start[kept], end[kept], cause[kept], compiling[kept], before[kept], after[kept])


def idle_by_cause(trace: Trace, timeline: Timeline, selection: Selection, gpu: int, stalls: Stalls) -> dict[str, int]:
    """By REASONS. It counts estimated gaps too, since next to untimed submits little time is known to be idle."""
    expected = replace(timeline, earliest=timeline.start, latest=timeline.end)
    bubbles = find_bubbles(trace, expected, selection, gpu, stalls)
    totals = sum_by(bubbles.reason, bubbles.end - bubbles.start, len(REASONS))
    return {reason: round(total) for reason, total in zip(REASONS, totals.tolist(), strict=True) if total}


def _causes(trace: Trace, timeline: Timeline, next_batch: Ints, start: Ints, end: Ints) -> Ints:
    """Why the GPU was idle between two batches."""
    batches = trace.batches
    delays = (batches.start - batches.submitted)[batches.start != NONE]
    launch = min(3 * quantile(delays, 0.1), _LONGEST_LAUNCH) if len(delays) else 0
    submitted = batches.submitted[next_batch]
    # It had been with the driver for most of the gap, and for longer than starting takes.
    held_back = (submitted < (start + end) // 2) & (end - submitted > launch)
    was_queued = np.maximum(submitted, batches.returned[next_batch]) + launch < start
    return np.select(
        [
            held_back & _waits(trace, timeline)[next_batch],
            was_queued,
            _waited_for_display(trace, next_batch, start, end),
        ],
        [_SEMAPHORE, _BARRIER, _DISPLAY],
        _CPU,
    )


def _unwatched(trace: Trace, timeline: Timeline, rows: Bools | Ints, starts: Ints, ends: Ints) -> Bools:
    """Gaps that are not idle time: those between two processes, and those in which unrecorded work may have run."""
    began, ended = timeline.start[rows], timeline.end[rows]
    spans = [(began[own].min(), ended[own].max()) for _, own in rows_by_key(processes_of(trace)[rows])]
    first, last = np.array(spans, np.int64).reshape(-1, 2).T
    before, after = gaps(first, last)
    holes = [*trace.missing, *zip(last[before], first[after], strict=True)]
    begins, finishes = np.sort(np.array(holes, float).reshape(-1, 2), axis=0).T
    return np.asarray(np.searchsorted(begins, ends) > np.searchsorted(finishes, starts, "right"))


def _waits(trace: Trace, timeline: Timeline) -> Bools:
    """A batch also waits when one without work does so just before it."""
    waits = trace.batches.waits.copy()
    if not waits.any():
        return waits
    for _, rows in rows_by_key(trace.batches.queue):
        working = timeline.has_work[rows]
        waits[rows[working]] = np.diff(np.cumsum(waits[rows])[working], prepend=0) > 0
    return waits


def _waited_for_display(trace: Trace, next_batch: Ints, start: Ints, end: Ints) -> Bools:
    """Gaps for most of which the process that submitted next was blocked in acquire or present."""
    waited = np.zeros(len(start), bool)
    if trace.frames:
        calls = trace.frames.blocks
        returned = calls.time + np.maximum(calls.duration - calls.cpu, 0)  # work inside a present is no wait
        for process, rows in rows_by_key(processes_of(trace)[next_batch]):
            own = (calls.process == process) & (calls.kind != IN_FENCE)
            waited[rows] = _mostly_within(start[rows], end[rows], calls.time[own], returned[own])
    return waited


def _mostly_within(start: Ints, end: Ints, call_starts: Ints, call_ends: Ints) -> Bools:
    """Gaps of which the calls cover more than half."""
    return 2 * Cover.of(call_starts, call_ends).between(start, end) > end - start


def longest_bubbles(bubbles: Bubbles, site_titles: list[str | None]) -> list[Bubble]:
    duration = bubbles.end - bubbles.start
    return [
        Bubble(
            int(bubbles.start[row]),
            int(duration[row]),
            _CAUSES[bubbles.cause[row]],
            bool(bubbles.compiling[row]),
            site_titles[bubbles.before[row]],
            site_titles[bubbles.after[row]],
        )
        for row in np.argsort(-duration, kind="stable")[:MOST_BUBBLES]
    ]


def bubble_places(trace: Trace, bubbles: Bubbles, site_titles: list[str | None], steady_from: int) -> list[BubblePlace]:
    """Bubbles with the same cause and the same work on both sides, by their total."""
    kernel = np.append(trace.sites.kernel, [NONE]).astype(np.int64) + 1
    in_startup = bubbles.start < steady_from
    place = (
        kernel[bubbles.before] << 34
        | kernel[bubbles.after] << 4
        | bubbles.cause << 2
        | bubbles.compiling << 1
        | in_startup
    )
    places = []
    for _, rows in rows_by_key(place):
        durations, one = bubbles.end[rows] - bubbles.start[rows], rows[0]
        places.append(
            BubblePlace(
                cause=_CAUSES[bubbles.cause[one]],
                compiling=bool(bubbles.compiling[one]),
                before=site_titles[bubbles.before[one]],
                after=site_titles[bubbles.after[one]],
                in_startup=bool(in_startup[one]),
                count=len(rows),
                total=int(durations.sum()),
                median=round(quantile(durations, 0.5)),
                longest=int(durations.max()),
            )
        )
    return sorted(places, key=lambda place: -place.total)[:MOST_BUBBLES]

"""Each queue's work in time, and what a row of equal columns shows of it."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import expand_ranges, median, sum_by
from vkpulse.analysis.idle import Stalls, busy_cover, find_bubbles
from vkpulse.analysis.intervals import Cover
from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.load import unmeasured_cover
from vkpulse.trace.tables import NONE, Floats, Ints, Queue

_PROBES_PER_COLUMN = 5
_MOST_IN_A_SPAN = 64  # of the executions that share a span, this many are searched for distinct kernels


@dataclass(frozen=True)
class Spans:
    """Sorted by start."""

    start: Ints
    end: Ints
    what: Ints

    @classmethod
    def of(cls, start: Ints, end: Ints, what: Ints) -> "Spans":
        order = np.argsort(start, kind="stable")
        return cls(start[order], end[order], what[order])

    def at(self, times: Ints) -> Ints:
        """The row that began last and holds each time, or NONE."""
        rows = np.searchsorted(self.start, times, side="right") - 1
        if not len(self.start):
            return rows
        return np.where((rows >= 0) & (self.end[rows] > times), rows, NONE)


@dataclass(frozen=True)
class QueueLane:
    queue: Queue
    executions: Spans  # of kernels
    batches: Spans  # of the kernel that is expected to take most of each
    measured: Cover
    estimated: Cover  # where the untimed batches probably ran
    possible: Cover  # where they may have run


@dataclass(frozen=True)
class Lanes:
    start: int
    end: int
    queues: list[QueueLane]
    bubbles: Spans  # of REASONS
    detailed: Spans  # the batches whose executions were timed
    rhythm: int  # the typical time from one batch to the next
    titles: list[str]  # by kernel
    colours: list[int]


@dataclass(frozen=True)
class Columns:
    measured: Floats
    estimated: Floats
    possible: Floats
    kernels: list[list[int]]  # timed in the column; several where they overlap
    likely: Ints  # the main kernel of the batch there, or NONE


def lanes_of(analysed: AnalysedTrace, gpu: int, stalls: Stalls, colours: list[int]) -> Lanes:
    trace, timeline = analysed.trace, analysed.timeline
    batches, executions = trace.batches, trace.executions
    working = np.flatnonzero(timeline.has_work & (batches.gpu == gpu))
    main_kernel = _main_kernels(analysed)
    timed = batches.start != NONE
    queues = []
    for queue in np.unique(batches.queue[working]).tolist():
        on_queue = timeline.has_work & (batches.queue == queue)
        rows = np.flatnonzero(on_queue)
        # An estimate is an average, and may be longer than the time in which this batch can have run.
        ends = np.minimum(timeline.end, timeline.latest)[rows]
        starts = np.maximum(ends - (timeline.end - timeline.start)[rows], timeline.earliest[rows])
        starts, is_untimed = np.minimum(starts, ends), ~timed[rows]
        own = np.flatnonzero((batches.queue == queue)[executions.batch])
        began = batches.start[executions.batch[own]] + executions.offset[own]
        queues.append(
            QueueLane(
                queue=trace.queues[queue],
                executions=Spans.of(began, began + executions.duration[own], trace.sites.kernel[executions.site[own]]),
                batches=Spans.of(starts, ends, main_kernel[batches.layout[rows]]),
                measured=busy_cover(trace, timeline, on_queue & timed, timeline.end, stalls),
                estimated=Cover.of(starts[is_untimed], ends[is_untimed]),
                possible=unmeasured_cover(analysed, on_queue & ~timed),
            )
        )
    bubbles = find_bubbles(trace, timeline, analysed.phase, gpu, stalls)
    detailed = working[batches.timed[working] > 0]
    starts = np.sort(timeline.start[working])
    end = int(timeline.end[working].max(initial=0))
    return Lanes(
        start=int(starts.min(initial=end)),
        end=end,
        queues=queues,
        bubbles=Spans.of(bubbles.start, bubbles.end, bubbles.reason),
        detailed=Spans.of(batches.start[detailed], batches.end[detailed], detailed),
        rhythm=median(np.diff(starts, append=end)) or 1,
        titles=titles_of(trace),
        colours=colours,
    )


def _main_kernels(analysed: AnalysedTrace) -> Ints:
    """By layout."""
    layouts, chosen = analysed.trace.layouts, analysed.phase
    rows, layout = expand_ranges(layouts.first_tally, layouts.tallies)
    site = layouts.tally_site[rows]
    kernels = max(len(analysed.trace.kernels), 1)
    pairs, pair = np.unique(layout * kernels + analysed.trace.sites.kernel[site], return_inverse=True)
    time = sum_by(pair, layouts.tally_count[rows] * (chosen.total / np.maximum(chosen.count, 1))[site], len(pairs))
    main = np.full(len(layouts.tallies), NONE)
    layout, kernel = np.divmod(pairs[np.argsort(time, kind="stable")], kernels)
    main[layout] = kernel  # the last assignment stays
    return main


def columns_of(lane: QueueLane, edges: Ints) -> Columns:
    steps = (np.arange(_PROBES_PER_COLUMN) + 0.5) / _PROBES_PER_COLUMN
    probes = edges[:-1, None] + (np.diff(edges)[:, None] * steps).astype(np.int64)
    return Columns(
        measured=lane.measured.fractions(edges),
        estimated=lane.estimated.fractions(edges),
        possible=lane.possible.fractions(edges),
        kernels=[_sharing(lane.executions, row) for row in _most_seen(lane.executions, edges, probes).tolist()],
        likely=np.append(lane.batches.what, [NONE])[_most_seen(lane.batches, edges, probes)],
    )


def _most_seen(spans: Spans, edges: Ints, probes: Ints) -> Ints:
    """By column: a span of the kind that most probes hit; failing that, one that begins in it or reaches into it."""
    rows = spans.at(probes)
    what = np.append(spans.what, [NONE])[rows]
    votes = (what[:, :, None] == what[:, None, :]).sum(axis=2) * (rows != NONE)
    best = rows[np.arange(len(rows)), votes.argmax(axis=1)]
    begun = np.searchsorted(spans.start, edges)
    return np.where(best != NONE, best, np.where(np.diff(begun) > 0, begun[:-1], spans.at(edges[:-1])))


def _sharing(spans: Spans, row: int) -> list[int]:
    """The kernels that share the row's span. One that overlaps only with itself is listed twice."""
    if row == NONE:
        return []
    first, last = spans.start.searchsorted([spans.start[row], spans.start[row] + 1]).tolist()
    distinct = list(dict.fromkeys(spans.what[first : min(last, first + _MOST_IN_A_SPAN)].tolist()))
    return distinct * 2 if len(distinct) == 1 < last - first else distinct

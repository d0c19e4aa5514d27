"""What the program's barriers cost, and where a submit's time goes from the call until the program sees its result."""

import math

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, ratio, rows_by_key, sum_by
from vkpulse.analysis.kernels import count_by_title
from vkpulse.analysis.model import tally_of
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.features.profile.results import BarrierRun, Barriers, Latencies, RoundTrips, Spread, SubmitKind
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import NONE, Bools, Floats, Ints, Trace

ASSUMED_LANES = 8192  # a modest GPU, for drivers that do not say
_SMALL = 0.5  # of the GPU's lanes
_FEWEST_BARRIERS = 3
_MOST_RUNS = 10
SHORTEST_LAUNCH = 150  # ns between independent dispatches; an H200 needs 190
_MOST_KINDS = 20
_LONGEST_ROUND_TRIP = 1_000_000


def barrier_costs(
    trace: Trace, selection: Selection, typical: Selection, gpu: int, stamp_gap: int | None, titles: list[str]
) -> Barriers:
    """`typical` is the part of the phase from which a run's time is best taken."""
    chosen = selection.batches & (trace.batches.gpu == gpu)
    gaps = trace.barrier_gaps
    durations = gaps.duration
    if len(trace.gpus) > 1 or selection.executions is not None:
        own = chosen[trace.executions.batch[gaps.execution]]
        durations = durations[own if selection.executions is None else own & selection.executions[gaps.execution]]

    layout = trace.batches.layout[chosen]
    count = int(trace.layouts.barriers[layout].sum())
    total = None
    if len(durations) and stamp_gap is not None:
        # Barriers in a row are measured as one gap.
        places = max(
            int(np.minimum(trace.layouts.barriers, trace.layouts.overlap_sets - 1)[layout].sum()), len(durations)
        )
        total = round(max(float(durations.mean()) - stamp_gap, 0) * places)
    runs = _runs(trace, chosen, typical, gpu, titles) if count else []
    return Barriers(count, len(durations), total, runs, checked="SyncEvent" in trace.records)


def lanes_filled(trace: Trace, gpu: int) -> Floats:
    """By variant: the part of the GPU's lanes that it takes; infinite for what is no direct dispatch."""
    lanes = trace.gpus[gpu].lanes or ASSUMED_LANES
    filled = np.full(len(trace.variants.kernel), np.inf)
    for variant, (row, words) in enumerate(zip(trace.variants.kernel.tolist(), trace.variants.words, strict=True)):
        kernel = trace.kernels[row]
        if kernel.kind == "dispatch" and kernel.first_batches and kernel.summary.workgroup_size and all(words[:3]):
            # A workgroup takes whole subgroups.
            filled[variant] = math.prod(words[:3]) * max(math.prod(kernel.summary.workgroup_size), 32) / lanes
    return filled


def _runs(trace: Trace, chosen: Bools, typical: Selection, gpu: int, titles: list[str]) -> list[BarrierRun]:
    layouts, sites, members = trace.layouts, trace.sites, trace.members
    size = sum_by(members.overlap_set, members.count, 0)
    filled = sum_by(members.overlap_set, members.count * lanes_filled(trace, gpu)[members.variant], 0)
    time = (
        ratio(sum_by(sites.overlap_set, typical.total, len(size)), sum_by(sites.overlap_set, typical.count, len(size)))
        * size
    )
    kernel = np.zeros(len(size), np.int64)
    kernel[members.overlap_set] = trace.variants.kernel[members.variant]

    uses = sum_by(trace.batches.layout[chosen], None, len(layouts.overlap_sets))
    used = np.flatnonzero(uses)
    rows, layout = expand_ranges(
        (np.cumsum(layouts.overlap_sets) - layouts.overlap_sets)[used], layouts.overlap_sets[used]
    )
    small = ((filled < _SMALL) & (time > 0))[layouts.sequence[rows]]
    begins = (np.diff(layout, prepend=NONE) != 0) | ~np.append(False, small[:-1])
    set_id, layout, first = layouts.sequence[rows][small], layout[small], np.flatnonzero(begins[small])
    if not len(first):
        return []
    length = np.diff(first, append=len(set_id))
    dispatches, run_time = np.add.reduceat(size[set_id], first), np.add.reduceat(time[set_id], first)
    at_best = np.maximum.reduce(
        [
            np.maximum.reduceat(time[set_id], first),
            np.add.reduceat(time[set_id] * filled[set_id], first),
            dispatches * SHORTEST_LAUNCH,
        ]
    )

    long = np.flatnonzero(length > _FEWEST_BARRIERS)
    ends = np.stack(
        [kernel[set_id[first]], kernel[set_id[first + length - 1]], length, dispatches.astype(np.int64)], axis=1
    )
    runs = []
    for _, alike in rows_by_key(np.unique(ends[long], axis=0, return_inverse=True)[1].ravel()):
        same = long[alike]
        weights = uses[used[layout[first[same]]]]
        mean_time, mean_best = (
            round(float(np.average(values[same], weights=weights))) for values in (run_time, at_best)
        )
        first_kernel, last_kernel, sets, works = ends[same[0]].tolist()
        runs.append(
            BarrierRun(
                first=titles[first_kernel],
                last=titles[last_kernel],
                dispatches=works,
                barriers=sets - 1,
                count=round(weights.sum()),
                time=mean_time,
                without_barriers=None if trace.gpus[gpu].is_cpu else min(mean_best, mean_time),
            )
        )
    return sorted(runs, key=lambda run: -run.count * run.time)[:_MOST_RUNS]


def _spread(durations: Ints) -> Spread | None:
    if not len(durations):
        return None
    durations = np.maximum(durations, 0)  # the GPU may start before the call returns
    return Spread(len(durations), round(quantile(durations, 0.5)), int(durations.max()), int(durations.sum()))


def submit_latencies(trace: Trace, timeline: Timeline, chosen: Bools) -> Latencies:
    batches = trace.batches

    def between(earlier: Ints, later: Ints, among: Bools) -> Spread | None:
        return _spread((later - earlier)[chosen & among & (earlier != NONE) & (later != NONE)])

    # Serialised work ran longer than it does unobserved, so it counts only where there is nothing else.
    as_written = timeline.has_work & ~batches.serialised
    work = as_written if (chosen & as_written & (batches.start != NONE)).any() else timeline.has_work
    return Latencies(
        call=between(batches.submitted, batches.returned, batches.first_of_call),
        queued=between(batches.returned, batches.start, work),
        running=between(batches.start, batches.end, work),
        until_seen=between(batches.end, batches.seen, work),
        round_trip=between(batches.submitted, batches.seen, work),
    )


def round_trips(trace: Trace, timeline: Timeline, chosen: Bools) -> RoundTrips:
    batches = trace.batches
    rows = np.flatnonzero(chosen & timeline.has_work)
    rows = rows[np.argsort(batches.submitted[rows], kind="stable")]
    last, following = rows[:-1], rows[1:]
    ended = np.maximum.accumulate(timeline.end[rows])[:-1]
    waited = (batches.seen[last] != NONE) & (batches.seen[last] <= batches.submitted[following])
    returning = np.clip(batches.seen[last] - ended, 0, None)
    launching = np.clip(timeline.start[following] - np.maximum(batches.submitted[following], ended), 0, None)
    # A program that looks only much later was busy with something else.
    waited &= returning + launching < _LONGEST_ROUND_TRIP
    return RoundTrips(int(waited.sum()), int((returning + launching)[waited].sum()))


def submit_kinds(trace: Trace, timeline: Timeline, chosen: Bools, titles: list[str]) -> list[SubmitKind]:
    """For work that no timestamp covers, by total."""
    batches = trace.batches
    rows = np.flatnonzero(chosen & timeline.from_cpu & (batches.seen != NONE))
    by_content: dict[tuple[tuple[str, int], ...], list[Ints]] = {}
    for layout, own in rows_by_key(batches.layout[rows]):
        sites, counts = tally_of(trace, layout)
        members = count_by_title(titles, trace.sites.kernel[sites], counts)
        by_content.setdefault(tuple(members.items()), []).append(batches.seen[rows[own]] - batches.submitted[rows[own]])
    kinds = [
        SubmitKind(list(content), spread)
        for content, parts in by_content.items()
        if (spread := _spread(np.concatenate(parts)))
    ]
    return sorted(kinds, key=lambda kind: -kind.round_trip.total)[:_MOST_KINDS]

"""Where a submit's time goes, from the call until the program sees the result."""

from collections import Counter

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.results import Latencies, Spread, SubmitKind
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import NONE, Bools, Ints, Trace

_MOST_KINDS = 20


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


def submit_kinds(trace: Trace, timeline: Timeline, chosen: Bools, titles: list[str]) -> list[SubmitKind]:
    """For work that no timestamp covers, by total."""
    batches, layouts = trace.batches, trace.layouts
    rows = np.flatnonzero(chosen & timeline.from_cpu & (batches.seen != NONE))
    by_content: dict[tuple[tuple[str, int], ...], list[Ints]] = {}
    for layout, own in rows_by_key(batches.layout[rows]):
        tallies = slice(layouts.first_tally[layout], layouts.first_tally[layout] + layouts.tallies[layout])
        members: Counter[str] = Counter()
        for kernel, count in zip(
            trace.sites.kernel[layouts.tally_site[tallies]], layouts.tally_count[tallies].tolist(), strict=True
        ):
            members[titles[kernel]] += count
        by_content.setdefault(tuple(members.items()), []).append(batches.seen[rows[own]] - batches.submitted[rows[own]])
    kinds = [
        SubmitKind(list(content), spread)
        for content, parts in by_content.items()
        if (spread := _spread(np.concatenate(parts)))
    ]
    return sorted(kinds, key=lambda kind: -kind.round_trip.total)[:_MOST_KINDS]

"""Fills what a short stretch lacks from what earlier ones measured.

`auto` samples seldom, so a stretch may hold no sample of a kernel, or none at all.
"""

from dataclasses import replace

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, ratio, sum_by
from vkpulse.analysis.results import KernelResult, Latencies
from vkpulse.features.profile.analysis import AnalysedTrace
from vkpulse.trace.tables import COLD, NONE, Floats


def time_each(analysed: AnalysedTrace) -> Floats:
    """By kernel: the GPU time of one execution after its first; NaN where the stretch has no sample of that."""
    trace, cells, size = analysed.trace, analysed.trace.cells, len(analysed.trace.kernels)
    kernel, cold = trace.sites.kernel[cells.site], cells.flags & COLD != 0
    total = sum_by(trace.sites.kernel, analysed.phase.total - analysed.phase.warm_up, size)
    count = sum_by(trace.sites.kernel, analysed.phase.count, size)
    return np.where(sum_by(kernel, ~cold, size) > 0, ratio(np.maximum(total, 0), count), np.nan)


def with_recalled_lengths(analysed: AnalysedTrace, measured: Floats, recalled: Floats) -> AnalysedTrace:
    """Gives untimed batches of unsampled kernels their recalled length; failing that, all that they may have taken."""
    trace, timeline, layouts = analysed.trace, analysed.timeline, analysed.trace.layouts
    rows, layout = expand_ranges(layouts.first_tally, layouts.tallies)
    kernel, size = trace.sites.kernel[layouts.tally_site[rows]], len(layouts.tallies)
    unsampled = sum_by(layout, np.isnan(measured[kernel]), size)[trace.batches.layout] > 0
    guessed = unsampled & (trace.batches.start == NONE)
    if not guessed.any():
        return analysed
    length = sum_by(layout, layouts.tally_count[rows] * recalled[kernel], size)[trace.batches.layout]
    start = np.where(guessed & np.isnan(length), timeline.earliest, timeline.start)
    end = np.where(guessed, np.maximum(np.fmin(start + length, timeline.latest), start), timeline.end).astype(np.int64)
    busy_until = np.where(guessed, end, timeline.busy_until)
    return replace(analysed, timeline=replace(timeline, start=start, end=end, busy_until=busy_until))


def with_recalled_shares(results: list[KernelResult], recalled: list[float | None]) -> list[KernelResult]:
    """`recalled` has the total of each result that lacks a sample, and None for the others."""
    if all(total is None for total in recalled):
        return results
    totals = [result.total or 0 if total is None else total for result, total in zip(results, recalled, strict=True)]
    shares = [total / max(sum(totals), 1) for total in totals]
    return [
        replace(result, total=round(total) or None, share=share or None, share_interval=(0, 1))
        for result, total, share in zip(results, totals, shares, strict=True)
    ]


def with_recalled_latencies(latest: Latencies, earlier: Latencies) -> Latencies:
    return Latencies(**{name: spread or getattr(earlier, name) for name, spread in vars(latest).items()})

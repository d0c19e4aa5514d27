"""Counts and times of the work in a phase."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, sum_by
from vkpulse.analysis.model import Model, batches_holding, tallies_of
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.tables import ALONE, COLD, NONE, SKIPPED, Bools, Cells, Floats, Ints, Trace


@dataclass(frozen=True, eq=False)
class Selection:
    """Work belongs to the phase in which it starts. A batch that was timed in full is split; any other stays whole."""

    start: int
    end: int
    sites: Bools
    batches: Bools  # those with some work in the phase
    executions: Bools | None  # None where that is all of them
    cells: Cells
    # By site.
    count: Floats  # all that were submitted
    timed: Floats
    skipped: Floats  # the timed ones that the GPU is known to have skipped
    total: Floats
    estimated: Floats  # the part of the total that was not measured
    warm_up: Floats  # the part of the total by which first executions outlasted later ones


def select(trace: Trace, model: Model, timeline: Timeline, window: tuple[int, int], sites: Bools) -> Selection:
    start, end = window
    batches = trace.batches
    inside = (timeline.start >= start) & (timeline.start < end)
    straddles = ((timeline.start < start) & (timeline.end > start)) | (inside & (timeline.end > end))
    split = model.whole & straddles
    inside &= ~split
    cells, split_rows = _cells_in(trace, inside, split, window, sites)

    size = len(sites)
    weight = timeline.own_fraction[cells.batch]
    share, replaced = model.shares(trace, cells.batch, cells.site, cells.flags, cells.count, cells.time)
    timed = sum_by(cells.site, cells.count, size)
    # A kernel that never ran again has nothing to compare with, and its time counts as real work.
    repeated = np.where(
        model.measured[trace.sites.overlap_set],
        model.span[trace.sites.overlap_set].min(axis=1) * model.fraction,
        np.nan,
    )
    usual = cells.count * np.where(
        cells.flags & ALONE, model.warm[trace.sites.variant[cells.site]], repeated[cells.site]
    )

    # Untimed work is what the other batches hold, less what was timed in them.
    partial = np.flatnonzero(inside & ~model.whole)
    scale = model.scale * timeline.own_fraction
    kind_of_batch, kind, period, site, count = tallies_of(trace, batches.layout[partial], model.period[partial])
    timed_too = cells.count * ~model.whole[cells.batch]
    untimed = sum_by(site, count * sum_by(kind_of_batch, None, 0)[kind], size) - sum_by(cells.site, timed_too, size)
    expected = count * model.expected(trace, site, period) * sum_by(kind_of_batch, scale[partial], 0)[kind]
    measured_instead = timed_too * model.expected(trace, cells.site, model.period[cells.batch]) * scale[cells.batch]
    guessed = (
        np.maximum(sum_by(site, expected, size) - sum_by(cells.site, measured_instead, size), 0) * (untimed > 0) * sites
    )

    chosen = inside.copy()
    chosen[cells.batch] = True
    executions = None
    if not (inside.all() and sites.all()):
        executions = inside[trace.executions.batch]
        if not sites.all():
            executions &= sites[trace.executions.site]
        executions[split_rows] = True
    if not sites.all():
        chosen &= batches_holding(trace, sites)
    return Selection(
        start=start,
        end=end,
        sites=sites,
        batches=chosen,
        executions=executions,
        cells=cells,
        count=timed + untimed * sites,
        timed=timed,
        skipped=sum_by(cells.site, cells.count * (cells.flags & SKIPPED != 0), size),
        total=sum_by(cells.site, share * weight, size) + guessed,
        estimated=sum_by(cells.site, share * weight * replaced, size) + guessed,
        warm_up=sum_by(
            cells.site, np.nan_to_num(np.maximum(share - usual, 0)) * weight * (cells.flags & COLD != 0), size
        ),
    )


def _cells_in(trace: Trace, inside: Bools, split: Bools, window: tuple[int, int], sites: Bools) -> tuple[Cells, Ints]:
    """The cells of the batches inside, and one for each chosen execution of the split batches; and those executions."""
    cells, executions = trace.cells, trace.executions
    kept = inside[cells.batch] & sites[cells.site]
    first_cells = np.flatnonzero(np.diff(cells.batch, prepend=NONE))
    order = cells.batch[first_cells]  # batches' executions lie together, in the same order as their cells
    lengths = trace.batches.timed[order]
    rows, _ = expand_ranges((np.cumsum(lengths) - lengths)[split[order]], lengths[split[order]])
    began = trace.batches.start[executions.batch[rows]] + executions.offset[rows]
    rows = rows[(began >= window[0]) & (began < window[1]) & sites[executions.site[rows]]]
    return Cells(
        batch=np.concatenate([cells.batch[kept], executions.batch[rows]]),
        site=np.concatenate([cells.site[kept], executions.site[rows]]),
        flags=np.concatenate([cells.flags[kept], executions.flags[rows]]),
        count=np.concatenate([cells.count[kept], np.ones(len(rows), np.int32)]),
        time=np.concatenate([cells.time[kept], executions.duration[rows]]),
    ), rows

"""Cuts an analysed trace into steps of time for the charts, and thins one that would cost too much to analyse."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.idle import Stalls, busy_cover
from vkpulse.analysis.load import where_recorded
from vkpulse.analysis.selection import Selection, select
from vkpulse.features.draws.parts import Parts, parts_in
from vkpulse.trace.tables import ALONE, NONE, BarrierGaps, Bools, Cells, Executions, Floats, Ints, Labels, Trace


@dataclass(frozen=True)
class Step:
    """By kernel: the work that began in it."""

    count: Floats
    timed: Floats
    total: Floats
    estimated: Floats


def _selection(analysed: AnalysedTrace, start: int, end: int) -> Selection:
    return select(analysed.trace, analysed.model, analysed.timeline, (start, end), analysed.phase.sites)


def step_of(analysed: AnalysedTrace, start: int, end: int) -> Step:
    """A pass has the time of its draws too."""
    trace, chosen = analysed.trace, _selection(analysed, start, end)
    count, timed, total, estimated = (
        sum_by(trace.sites.kernel, column, len(trace.kernels))
        for column in (chosen.count, chosen.timed, chosen.total, chosen.estimated)
    )
    return Step(count, timed, total, estimated)


def parts_of(analysed: AnalysedTrace, start: int, end: int) -> list[Parts]:
    return list(parts_in(analysed, _selection(analysed, start, end))) if analysed.trace.draws else []


def totals_by_row(analysed: AnalysedTrace, start: int, end: int) -> Floats:
    totals = step_of(analysed, start, end).total
    for parts in parts_of(analysed, start, end):
        whole, totals[parts.of.row] = totals[parts.of.row], 0
        totals += whole * sum_by(parts.of.kernel, parts.warm, len(totals))
    return totals


def busy_and_submit_rate(analysed: AnalysedTrace, gpu: int, stalls: Stalls, edges: Ints) -> tuple[Floats, Floats]:
    batches, timeline = analysed.trace.batches, analysed.timeline
    on_gpu = batches.gpu == gpu
    busy = busy_cover(analysed.trace, timeline, on_gpu & timeline.has_work, timeline.busy_until, stalls).fractions(
        edges
    )
    submitted = np.sort(batches.submitted[on_gpu & batches.first_of_call])
    rate = np.diff(np.searchsorted(submitted, edges)) * 1e9 / np.maximum(np.diff(edges), 1)
    return where_recorded(analysed, edges, busy), where_recorded(analysed, edges, rate)


_RANDOM_SEED = 0
_MOST_LABELS = 100
_Table = TypeVar("_Table", Cells, Executions)


def thinned(samples: Ints, most: int) -> Ints:
    """At random, since every nth would fall into step with a kernel that takes its sizes in turn."""
    if len(samples) <= most:
        return samples
    return samples[np.random.default_rng(_RANDOM_SEED).integers(len(samples), size=most)]


def thinned_trace(trace: Trace, most: int) -> Trace:
    """With about `most` timed executions. The other batches become as if timed only as a whole."""
    batches, cells, executions = trace.batches, trace.cells, trace.executions
    if len(executions.batch) <= most:
        return trace
    kept = np.random.default_rng(_RANDOM_SEED).random(len(batches.timed)) < most / len(executions.batch)
    kept |= batches.has_first_execution
    kept[executions.batch[-1]] = True
    # Each kind of batch needs a sample, however rare it is.
    timed = np.flatnonzero(batches.timed)
    kept[timed[np.unique(batches.layout[timed], return_index=True)[1]]] = True

    own_time = cells.time / np.where(cells.flags & ALONE, 1, trace.sites.set_size[cells.site])
    work_time = sum_by(cells.batch, own_time, len(kept)).astype(np.int64)
    rows = kept[executions.batch]
    gaps = rows[trace.barrier_gaps.execution]
    return replace(
        trace,
        batches=replace(batches, timed=batches.timed * kept, open_time=batches.open_time + work_time * ~kept),
        executions=_rows_of(executions, rows),
        cells=_rows_of(cells, kept[cells.batch]),
        barrier_gaps=BarrierGaps(
            np.flatnonzero(rows).searchsorted(trace.barrier_gaps.execution[gaps]), trace.barrier_gaps.duration[gaps]
        ),
    )


def with_few_labels(trace: Trace) -> Trace:
    """Or with none. The view needs them only to say where a device was lost, and adding up many takes long."""
    if len(trace.labels.text) <= _MOST_LABELS or trace.lost_devices:
        return trace
    sites = replace(trace.sites, label=np.full_like(trace.sites.label, NONE))
    return replace(trace, labels=Labels(trace.labels.parent[:0], []), sites=sites)


def _rows_of(table: _Table, rows: Bools) -> _Table:
    return replace(table, **{name: column[rows] for name, column in vars(table).items()})

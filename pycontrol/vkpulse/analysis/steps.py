"""Cuts a study into steps of time, for the live view's charts."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.idle import Stalls
from vkpulse.analysis.lanes import cover_of, missing_of
from vkpulse.analysis.report import Study
from vkpulse.analysis.selection import select
from vkpulse.trace.tables import ALONE, COLD, Floats, Ints

_RANDOM_SEED = 0


@dataclass(frozen=True)
class Step:
    """By kernel: the work that began in it."""

    count: Floats
    timed: Floats
    total: Floats
    estimated: Floats
    executions: Ints  # the rows of those that were timed


def step_of(study: Study, start: int, end: int) -> Step:
    trace = study.trace
    chosen = select(trace, study.model, study.timeline, (start, end), study.phase.sites)
    count, timed, total, estimated = (
        sum_by(trace.sites.kernel, column, len(trace.kernels))
        for column in (chosen.count, chosen.timed, chosen.total, chosen.estimated)
    )
    rows = np.arange(len(trace.executions.batch)) if chosen.executions is None else np.flatnonzero(chosen.executions)
    return Step(count, timed, total, estimated, rows)


def times_alone(study: Study, rows: Ints) -> tuple[Ints, Ints]:
    """Among those executions, the kernel and time of each that ran alone and was not a first."""
    executions = study.trace.executions
    rows = rows[executions.flags[rows] & (ALONE | COLD) == ALONE]
    return study.trace.sites.kernel[executions.site[rows]], executions.duration[rows]


def thinned(samples: Ints, most: int) -> Ints:
    """At random, since every nth would fall into step with a kernel that takes its sizes in turn."""
    if len(samples) <= most:
        return samples
    return samples[np.random.default_rng(_RANDOM_SEED).integers(len(samples), size=most)]


def busy_and_submit_rate(study: Study, gpu: int, stalls: Stalls, edges: Ints) -> tuple[Floats, Floats]:
    batches, timeline = study.trace.batches, study.timeline
    on_gpu = batches.gpu == gpu
    busy = cover_of(study, np.flatnonzero(on_gpu & timeline.has_work), timeline.busy_until, stalls).fractions(edges)
    submitted = np.sort(batches.submitted[on_gpu & batches.first_of_call])
    rate = np.diff(np.searchsorted(submitted, edges)) * 1e9 / np.maximum(np.diff(edges), 1)
    return where_recorded(study, edges, busy), where_recorded(study, edges, rate)


def where_recorded(study: Study, edges: Ints, values: Floats) -> Floats:
    """NaN for each step of which records are missing."""
    return np.where(missing_of(study.trace).fractions(edges) > 0, np.nan, values)

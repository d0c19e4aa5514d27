"""Places every batch in time: where it was measured, or where the model expects it."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import rows_by_key, running_maximum
from vkpulse.analysis.intervals import own_fraction
from vkpulse.analysis.model import Model
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import NONE, Bools, Floats, Ints, Trace

_USUAL_DELAYS = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """By batch."""

    has_work: Bools
    start: Ints
    end: Ints
    busy_until: Ints  # the end, had timing not kept its work from overlapping
    earliest: Ints  # between these two, it may have been running
    latest: Ints
    from_cpu: Bools  # no timestamp says how long it ran, so it counts from its submit until it was seen to end
    own_fraction: Floats  # below 1 where other queues ran beside it
    unexplained: Ints  # how much longer than is usual the program waited after its estimated end


def place_batches(trace: Trace, model: Model) -> Timeline:
    batches = trace.batches
    timed = batches.start != NONE
    has_work = timed | (trace.layouts.works[batches.layout] > 0)
    gpu_has_times = np.bincount(batches.gpu[timed], minlength=len(trace.gpus)) > 0
    from_cpu = has_work & ~gpu_has_times[batches.gpu]
    process = processes_of(trace)
    last_event = np.zeros(len(trace.processes) + 1, np.int64)
    np.maximum.at(
        last_event, process, np.maximum.reduce([batches.submitted, batches.returned, batches.seen, batches.end])
    )

    start = np.where(timed, batches.start, batches.submitted)
    end = np.where(timed, batches.end, batches.submitted)
    latest = end.copy()
    for _, rows in rows_by_key(batches.queue):
        if timed[rows].all():
            continue
        ended_by = np.where(
            timed[rows],
            batches.start[rows],
            np.where(batches.seen[rows] == NONE, last_event[process[rows]], batches.seen[rows]),
        )
        ended_by = np.maximum(np.minimum.accumulate(ended_by[::-1])[::-1], batches.submitted[rows])
        latest[rows] = np.where(timed[rows], batches.end[rows], ended_by)
        rows = rows[has_work[rows]]  # noqa: PLW2901
        if from_cpu[rows].any():
            end[rows] = np.where(batches.seen[rows] == NONE, batches.submitted[rows], latest[rows])
            start[rows] = np.minimum(np.maximum(start[rows], np.concatenate([[0], end[rows][:-1]])), end[rows])
        elif not timed[rows].all():
            start[rows], end[rows] = _queue_up(trace, model, rows, latest[rows])

    busy_until = end - np.rint(model.lost_overlap).astype(np.int64)
    fraction = np.ones(len(timed))
    for _, rows in rows_by_key(batches.gpu):
        fraction[rows] = own_fraction(start[rows], busy_until[rows])
    earliest = np.where(timed, batches.start, batches.submitted)
    unexplained = _unexplained_waits(trace, model, end) * ~from_cpu
    return Timeline(has_work, start, end, busy_until, earliest, latest, from_cpu, fraction, unexplained)


def processes_of(trace: Trace) -> Ints:
    """By batch."""
    return np.array([queue.process for queue in trace.queues], int)[trace.batches.queue]


def _unexplained_waits(trace: Trace, model: Model, end: Ints) -> Ints:
    """A sample can miss a rare slow execution, but the program's wait for it cannot."""
    batches = trace.batches
    blocked = (batches.seen != NONE) & (batches.wait_began < end) & ~batches.waits & (model.duration > 0)
    blocked &= ~batches.altered
    delay = batches.seen - end
    usual = delay[blocked & (batches.start != NONE)]
    if not len(usual):
        return np.zeros(len(end), np.int64)
    # Only the last of the batches that one wait ended says anything.
    last = np.zeros(len(end), bool)
    for _, rows in rows_by_key(batches.queue):
        last[rows] = np.diff(batches.seen[rows], append=NONE) != 0
    excess = delay - model.duration - _USUAL_DELAYS * quantile(usual, 0.9)
    return np.asarray(np.maximum(excess, 0) * (blocked & last & (batches.start == NONE)), np.int64)


def _queue_up(trace: Trace, model: Model, rows: Ints, latest: Ints) -> tuple[Ints, Ints]:
    """Runs one queue's untimed batches one after another, each no sooner than it can have started."""
    batches = trace.batches
    timed = batches.start[rows] != NONE
    submitted = batches.submitted[rows]
    duration = np.where(timed, batches.end[rows] - batches.start[rows], np.rint(model.duration[rows])).astype(np.int64)
    delays = (batches.start[rows] - submitted)[timed]
    ready = submitted + (int(quantile(delays, 0.1)) if len(delays) else 0)
    # What waits for a semaphore is best placed by its end. What is late would run into the next measured batch.
    last_start = np.maximum(latest - duration, submitted)
    is_last_before_bound = np.append(latest[1:] > latest[:-1], True)
    ready = np.where(batches.waits[rows] & is_last_before_bound, last_start, np.minimum(ready, last_start))
    ready = np.where(timed, batches.start[rows], ready)

    # Each starts when it is ready or when the one before ends, but a measured start overrules all estimates before it.
    work_before = np.cumsum(duration) - duration
    start = work_before + running_maximum(ready - work_before, restarts=timed)
    # Estimates may not run past the queue's last known moment.
    limit = latest.max()
    return np.minimum(start, limit), np.minimum(start + duration, limit)

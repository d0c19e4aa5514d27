"""Where start-up ends and the steady state begins."""

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.results import Startup
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.tables import Trace

_COVERED = 0.95


def steady_state_begins(trace: Trace, timeline: Timeline, everything: Selection) -> int:
    """Once the kernels that do nearly all the later work have each run; a rare late one does not prolong start-up."""
    size = len(trace.kernels)
    later = np.maximum(sum_by(trace.sites.kernel, everything.total - everything.warm_up, size), 0)
    if not later.any():
        later = np.maximum(sum_by(trace.sites.kernel, everything.count, size) - 1, 0)
    # A recording that began late may hold no kernel's true first execution.
    cold_end = timeline.end * trace.batches.has_first_execution
    warm_at = np.array([min(cold_end[kernel.first_batches], default=0) for kernel in trace.kernels], np.int64)
    if not later.any():
        return int(warm_at.max(initial=0))
    order = np.argsort(warm_at)
    covered = np.cumsum(later[order])
    last = int(np.searchsorted(covered, _COVERED * covered[-1]))

    # Minor kernels that follow soon, before the number of batches has doubled, belong to start-up too.
    batches_by = np.searchsorted(np.sort(timeline.end[timeline.has_work]), warm_at[order], side="right")
    return int(warm_at[order[np.searchsorted(batches_by, 2 * batches_by[last], side="right") - 1]])


def describe_startup(trace: Trace, gpu: int, until: int, warm_up: float) -> Startup:
    compiles = trace.compiles
    early = (compiles.gpu == gpu) & (compiles.start < until)
    return Startup(
        duration=until,
        pipelines=int(early.sum()),
        compiling=busy_time(compiles.start[early], (compiles.start + compiles.duration)[early]),
        first_executions=round(warm_up),
    )

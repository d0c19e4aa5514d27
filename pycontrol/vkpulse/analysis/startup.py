"""Where start-up ends and the steady state begins."""

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.results import Startup
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.tables import ALONE, COLD, Trace

_COVERED = 0.95


def steady_state_begins(trace: Trace, timeline: Timeline, everything: Selection) -> int:
    """Once the kernels that do nearly all the later work have each run; a rare late one does not prolong start-up."""
    cells, size = trace.cells, len(trace.kernels)
    cold = cells.flags & (ALONE | COLD) == ALONE | COLD
    later = sum_by(trace.sites.kernel, everything.total, size) - sum_by(
        trace.sites.kernel[cells.site[cold]], cells.time[cold], size
    )
    if not later.any():
        later = np.maximum(sum_by(trace.sites.kernel, everything.count, size) - 1, 0)
    warm_at = np.array([min(timeline.end[kernel.first_batches], default=0) for kernel in trace.kernels], np.int64)
    if not later.any():
        return int(warm_at.max(initial=0))
    order = np.argsort(warm_at)
    covered = np.cumsum(np.maximum(later[order], 0))
    return int(warm_at[order[np.searchsorted(covered, _COVERED * covered[-1])]])


def describe_startup(trace: Trace, gpu: int, until: int) -> Startup:
    compiles, cells, batches = trace.compiles, trace.cells, trace.batches
    early = (compiles.gpu == gpu) & (compiles.start < until)
    cold = (
        (cells.flags & (ALONE | COLD) == ALONE | COLD)
        & (batches.gpu[cells.batch] == gpu)
        & (batches.start[cells.batch] < until)
    )
    return Startup(
        duration=until,
        pipelines=int(early.sum()),
        compiling=busy_time(compiles.start[early], (compiles.start + compiles.duration)[early]),
        first_executions=int(cells.time[cold].sum()),
    )

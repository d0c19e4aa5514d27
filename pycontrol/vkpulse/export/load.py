"""A GPU's load over time, with what was measured kept apart from what was not."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.idle import find_stalls
from vkpulse.live.analysis.lanes import Cover, cover_of, missing_of
from vkpulse.live.analysis.steps import where_recorded
from vkpulse.trace.tables import NONE, Floats, Ints


@dataclass(frozen=True, eq=False)
class Load:
    """The part of each step in which the GPU was busy."""

    edges: Ints
    measured: Floats  # so it was at least this
    possible: Floats  # and at most this, with all the time in which untimed or unrecorded work may have run
    estimated: Floats  # NaN where records are missing, or no timestamp says how long work takes

    @property
    def is_exact(self) -> bool:
        return bool(np.array_equal(self.measured, self.possible))


def even_edges(start: int, end: int, steps: int) -> Ints:
    return np.unique(np.linspace(start, max(end, start + 1), steps + 1).astype(np.int64))


def load_of(analysed: AnalysedTrace, gpu: int, edges: Ints) -> Load:
    batches, timeline = analysed.trace.batches, analysed.timeline
    stalls, missing = find_stalls(analysed.trace, gpu), missing_of(analysed.trace)
    working = np.flatnonzero(timeline.has_work & (batches.gpu == gpu))
    timed, untimed = working[batches.start[working] != NONE], working[batches.start[working] == NONE]
    measured = cover_of(analysed, timed, timeline.end, stalls)
    possible = Cover.of(
        np.concatenate([measured.starts, timeline.earliest[untimed], missing.starts]),
        np.concatenate([measured.ends, timeline.latest[untimed], missing.ends]),
    )
    least, most = measured.fractions(edges), possible.fractions(edges)
    estimated = np.clip(cover_of(analysed, working, timeline.end, stalls).fractions(edges), least, most)
    if timeline.from_cpu[working].any():
        estimated[:] = np.nan
    return Load(edges, least, most, where_recorded(analysed, edges, estimated))

"""A GPU's load over time, with what was measured kept apart from what was not."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.idle import busy_cover, find_stalls
from vkpulse.analysis.intervals import Cover
from vkpulse.trace.tables import NONE, Bools, Floats, Ints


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


def where_recorded(analysed: AnalysedTrace, edges: Ints, values: Floats) -> Floats:
    """NaN for each step of which records are missing."""
    return np.where(Cover.of(*analysed.trace.holes).fractions(edges) > 0, np.nan, values)


def unmeasured_cover(analysed: AnalysedTrace, untimed: Bools) -> Cover:
    """The time in which these batches, or work that was not recorded, may have run."""
    begins, ends = analysed.trace.holes
    return Cover.of(
        np.append(analysed.timeline.earliest[untimed], begins), np.append(analysed.timeline.latest[untimed], ends)
    )


def load_of(analysed: AnalysedTrace, gpu: int, edges: Ints) -> Load:
    trace, timeline, stalls = analysed.trace, analysed.timeline, find_stalls(analysed.trace, gpu)
    working, timed = timeline.has_work & (trace.batches.gpu == gpu), trace.batches.start != NONE
    measured = busy_cover(trace, timeline, working & timed, timeline.end, stalls)
    unmeasured = unmeasured_cover(analysed, working & ~timed)
    possible = Cover.of(np.append(measured.starts, unmeasured.starts), np.append(measured.ends, unmeasured.ends))
    least, most = measured.fractions(edges), possible.fractions(edges)
    estimated = np.clip(busy_cover(trace, timeline, working, timeline.end, stalls).fractions(edges), least, most)
    if timeline.from_cpu[working].any():
        estimated[:] = np.nan
    return Load(edges, least, most, where_recorded(analysed, edges, estimated))

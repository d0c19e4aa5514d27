"""Sets of time intervals."""

from dataclasses import dataclass

import numpy as np

from vkpulse.trace.tables import Floats, Ints


@dataclass(frozen=True)
class Cover:
    """A union of intervals, as pieces that do not overlap."""

    starts: Ints
    ends: Ints
    before: Ints  # the length of the earlier ones, and then of all

    @classmethod
    def of(cls, starts: Ints, ends: Ints) -> "Cover":
        starts, ends = np.sort(starts, kind="stable"), np.sort(ends, kind="stable")
        starts = np.clip(np.concatenate([starts[:1], ends[:-1]]), starts, ends)
        return cls(starts, ends, np.concatenate([[0], np.cumsum(ends - starts)]))

    def reached(self, times: Ints) -> Ints:
        """How much is covered before each time."""
        if not len(self.starts):
            return np.zeros(len(times), np.int64)
        last = np.maximum(np.searchsorted(self.starts, times, side="right") - 1, 0)
        reached: Ints = self.before[last] + np.clip(times, self.starts[last], self.ends[last]) - self.starts[last]
        return reached

    def between(self, starts: Ints, ends: Ints) -> Ints:
        """How much of each of these intervals is covered."""
        return self.reached(ends) - self.reached(starts)

    def fractions(self, edges: Ints) -> Floats:
        """How much of the time between neighbouring edges is covered."""
        fractions: Floats = np.diff(self.reached(edges)) / np.maximum(np.diff(edges), 1)
        return fractions


def busy_time(starts: Ints, ends: Ints) -> int:
    """Nanoseconds in which at least one interval was running."""
    return int(Cover.of(starts, ends).before[-1])


def gaps(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For each time that nothing ran: the interval that ended last before it, and the one that began after it."""
    by_start, by_end = np.argsort(starts, kind="stable"), np.argsort(ends, kind="stable")
    empty = np.flatnonzero(starts[by_start[1:]] > ends[by_end[:-1]])
    return by_end[empty], by_start[empty + 1]


def own_fraction(starts: Ints, ends: Ints) -> Floats:
    """The part of each interval that is its own, where those that run together split each instant evenly."""
    times = np.concatenate([starts, ends])
    order = np.argsort(times, kind="stable")
    running = np.cumsum(np.where(order < len(starts), 1, -1))
    shared_away = np.zeros(len(times))
    shared_away[order[1:]] = np.cumsum(np.diff(times[order]) * (1 - 1 / np.maximum(running[:-1], 1)))
    fraction: Floats = 1 - (shared_away[len(starts) :] - shared_away[: len(starts)]) / np.maximum(ends - starts, 1)
    return fraction

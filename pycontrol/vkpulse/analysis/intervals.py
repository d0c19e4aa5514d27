"""Sets of time intervals."""

import numpy as np

from vkpulse.trace.tables import Floats, Ints


def busy_time(starts: Ints, ends: Ints) -> int:
    """Nanoseconds in which at least one interval was running."""
    starts, ends = np.sort(starts), np.sort(ends)
    return int((ends - np.maximum(starts, np.concatenate([starts[:1], ends[:-1]]))).sum())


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


def covered_until(starts: Ints, ends: Ints, times: Ints) -> Ints:
    """For each time: the nanoseconds before it in which at least one interval was running."""
    starts, ends = np.sort(starts), np.sort(ends)
    starts = np.maximum(starts, np.concatenate([starts[:1], ends[:-1]]))
    lengths = np.append(np.maximum(ends - starts, 0), 0)
    ended = np.searchsorted(ends, times, side="right")
    running = np.clip(times - np.append(starts, 0)[ended], 0, lengths[ended])
    return np.asarray((np.cumsum(lengths) - lengths)[ended] + running, np.int64)

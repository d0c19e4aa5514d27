"""Puts one logical device's GPU ticks on the CPU's clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vkpulse.trace.ranks import distinct, quantile
from vkpulse.trace.tables import NONE, Bools, Floats, Ints

Ticks = NDArray[np.uint64]

_MOST_DRIFT = 1e-4  # between two free-running clocks
_TOLERANCE = 1e6  # ns by which a reading may contradict cause and effect before it is disbelieved
_FIRST_WINDOW = 64  # batches in which a jump is looked for; the window grows while there is none


@dataclass(frozen=True, eq=False)
class Readings:
    """The two clocks, read together."""

    time: Ints
    tick: Ticks
    uncertainty: Ints


@dataclass(frozen=True, eq=False)
class TimedBatches:
    """In the order of their submission. Each started after `submitted` and ended before `ended_by`."""

    queue: Ints
    bits: Ints
    submitted: Ints
    ended_by: Ints
    first_tick: Ticks
    span_ticks: Ints


@dataclass(frozen=True, eq=False)
class Fit:
    start: Ints  # NONE where the timestamps cannot be right
    period: float
    calibrated: bool
    uncertainty: int


def is_period(nanoseconds: float) -> bool:
    """Whether a clock can tick so."""
    return 1e-3 < nanoseconds < 1e6


def fit_clock(batches: TimedBatches, readings: Readings, period: float) -> Fit:
    end = None
    if len(readings.time):
        ticks = _unwrapped(readings, period, int(batches.bits.max()))
        period = _checked_period(readings, ticks, period)
        if np.all(np.diff(ticks) >= 0):
            end = _calibrated_ends(batches, readings, ticks, period)
    span = np.rint(batches.span_ticks * period)
    earliest_end = batches.submitted + span
    possible = earliest_end <= batches.ended_by + _TOLERANCE + span * 1e-3

    lower, upper, jumps = _bounded_ends(batches, np.where(possible, earliest_end, -np.inf), period)
    # Where the counter jumps, most batches may still agree with the readings, and that proves nothing for the rest.
    checked, part = (possible, 1.0) if jumps else (True, 0.5)
    if (
        end is not None
        and quantile(np.maximum(earliest_end - end, end - batches.ended_by) * checked, part) < _TOLERANCE
    ):
        calibrated, uncertainty, upper = True, quantile(readings.uncertainty, 0.5), end
    else:
        calibrated, uncertainty, end = False, quantile(np.abs(upper - lower), 0.5) / 2, (lower + upper) / 2

    def start_for(end: Floats) -> Floats:
        return np.asarray(np.maximum(np.minimum(end, batches.ended_by) - span, batches.submitted))

    possible &= ~_may_have_lapped(batches, start_for(upper), span, period)
    starts = np.where(possible, np.rint(start_for(end)), NONE).astype(np.int64)
    return Fit(starts, period, calibrated, round(uncertainty))


def _signed(difference: Ticks, bits: Ints | int) -> Ints:
    """The difference of two counters that wrap at that many bits, taken as the nearer way round."""
    unused = np.asarray(64 - np.minimum(bits, 64))
    signed: Ints = (difference << unused.astype(np.uint64)).view(np.int64) >> unused.astype(np.int64)
    return signed


def _whole_ticks(ticks: Floats) -> Ticks:
    return np.rint(np.clip(ticks, -(2.0**62), 2.0**62)).astype(np.int64).view(np.uint64)


def _unwrapped(readings: Readings, period: float, bits: int) -> Floats:
    """Ticks since the first reading."""
    expected = np.rint(np.diff(readings.time) / period)
    steps = expected + _signed(np.diff(readings.tick) - _whole_ticks(expected), bits)
    return np.concatenate([[0.0], np.cumsum(steps)])


def _checked_period(readings: Readings, ticks: Floats, stated: float) -> float:
    """Some drivers round their period, or state a wrong one. The readings overrule it where they clearly can."""
    elapsed = float(readings.time[-1] - readings.time[0])
    doubt = float(readings.uncertainty[0]) + float(readings.uncertainty[-1])
    if ticks[-1] <= 0 or abs(ticks[-1] * stated - elapsed) <= 10 * doubt + 1e-3 * elapsed:
        return stated
    # A clock that stops while the GPU sleeps is not a slow clock.
    steady = len(ticks) > 3 and np.allclose(np.diff(ticks) * elapsed / ticks[-1], np.diff(readings.time), rtol=0.02)
    return elapsed / ticks[-1] if steady and is_period(elapsed / ticks[-1]) else stated


def _calibrated_ends(batches: TimedBatches, readings: Readings, ticks: Floats, period: float) -> Floats:
    times = (readings.time - readings.time[0]).astype(float)
    offsets = times - ticks * period
    # The end lies shortly before the harvest, which tells which lap of the counter it is in.
    harvested = (batches.ended_by - readings.time[0]).astype(float)
    near = np.rint((harvested - np.interp(harvested, times, offsets)) / period)
    near -= np.where(batches.bits < 48, 3 * 2.0 ** (batches.bits - 3.0), 0)
    last_tick = batches.first_tick + batches.span_ticks.astype(np.uint64) - readings.tick[0]
    ends = near + _signed(last_tick - _whole_ticks(near), batches.bits)
    result: Floats = readings.time[0] + ends * period + np.interp(ends, ticks, offsets)
    return result


def _bounded_ends(batches: TimedBatches, earliest_end: Floats, period: float) -> tuple[Floats, Floats, bool]:
    """The earliest and the latest end of each batch, and whether the counter ever jumped.

    Each batch bounds the offset between the clocks from both sides, and drift carries the bounds to the others.
    """
    order = np.argsort(batches.ended_by, kind="stable")
    latest = batches.ended_by[order].astype(float)
    last_tick = batches.first_tick + batches.span_ticks.astype(np.uint64)
    ticks = _unwrapped(Readings(batches.ended_by[order], last_tick[order], order), period, int(batches.bits.min()))
    gpu_time = ticks * period
    drift = _MOST_DRIFT * (latest - latest[0])
    lower, upper = earliest_end[order] - gpu_time, latest - gpu_time

    went_back = np.zeros(len(order), bool)
    for queue in distinct(batches.queue):
        own = np.flatnonzero(batches.queue[order] == queue)
        went_back[own[1:]] = np.diff(gpu_time[own]) < -_TOLERANCE
    epochs = list(_epochs(lower, upper, drift, went_back))
    for epoch in epochs:
        lower[epoch], upper[epoch] = -_tightest(-lower[epoch], drift[epoch]), _tightest(upper[epoch], drift[epoch])
    ends = np.empty((2, len(order)))
    ends[:, order] = gpu_time + np.stack([np.where(np.isfinite(lower), lower, upper), upper])
    return ends[0], ends[1], len(epochs) > 1


def _carried(upper: Floats, drift: Floats) -> Floats:
    """The tightest of each upper bound and those before it."""
    carried: Floats = np.minimum.accumulate(upper - drift) + drift
    return carried


def _tightest(upper: Floats, drift: Floats) -> Floats:
    tightest: Floats = np.minimum(_carried(upper, drift), _carried(upper[::-1], -drift[::-1])[::-1])
    return tightest


def _epochs(lower: Floats, upper: Floats, drift: Floats, went_back: Bools) -> Iterator[slice]:
    """The runs of batches that one offset can explain.

    Some counters stop or restart when the GPU sleeps, as on Adreno before the 750. Ticks from before say nothing then.
    """
    first, length = 0, _FIRST_WINDOW
    while first < len(lower):
        rows = slice(first, first + length)
        room = _carried(upper[rows], drift[rows]) + _carried(-lower[rows], drift[rows])
        jumps = np.flatnonzero(((room < -_TOLERANCE) | went_back[rows])[1:])
        if not len(jumps) and rows.stop < len(lower):
            length *= 4
            continue
        end = first + 1 + int(jumps[0]) if len(jumps) else len(lower)
        yield slice(first, end)
        first, length = end, _FIRST_WINDOW


def _may_have_lapped(batches: TimedBatches, start: Floats, span: Floats, period: float) -> Bools:
    """Work that outlasts a lap of the counter reads as short work that started a lap late.

    So does work that waited that long for a semaphore, and nothing tells the two apart.
    """
    lapped = np.zeros(len(start), bool)
    for queue in distinct(batches.queue[batches.bits < 48]):
        own = np.flatnonzero(batches.queue == queue)
        ready = np.maximum(batches.submitted[own], np.concatenate([[0], (start + span)[own][:-1]]))
        lapped[own] = start[own] - ready > 0.9 * period * 2.0 ** batches.bits[own]
    return lapped

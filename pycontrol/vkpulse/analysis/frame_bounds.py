"""What limited each frame. docs/frames.md gives the rules in words."""

import numpy as np

from vkpulse.analysis.frame_results import CPU, DISPLAY, GPU, Basis, FrameTable
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import NONE, Bools, Ints

_SHORTEST_PAUSE = 100_000_000
_SATURATED = 0.9
_A_LITTLE = 0.05
_NOTABLE = 0.1
_SLACK = 0.15
_MUCH = 0.3

_REFRESH_RATES = (50, 60, 72, 75, 90, 100, 120, 144, 165, 240)
_SLOWEST_REFRESH = 21_000_000
_FEWEST_ON_REFRESH = 5
_JITTER = 0.12
_RATE_TOLERANCE = 0.01


def pauses_of(frames: FrameTable) -> Bools:
    """Frames before which the program had nothing to draw."""
    return frames.whole & (frames.asleep > np.maximum(_SHORTEST_PAUSE, frames.time / 2))


def bounds_of(frames: FrameTable, basis: Basis, *, presents: bool, synchronised: bool) -> Ints:
    """`synchronised` says that the swapchain waits for the display's refresh."""
    judged = frames.whole & ~pauses_of(frames)
    if not judged.any():
        return np.full(len(judged), NONE)
    time, gpu = frames.time, frames.gpu + _missed_by_estimates(frames)
    blocked = np.minimum(frames.blocked, time)
    measured = basis == "timestamps"

    cpu_side = time - blocked
    if measured:
        # Where work explains the whole frame, the time off the CPU was a wait for the GPU that no call showed.
        explained = frames.asleep < _NOTABLE * time
        cpu_side = np.where(explained & (frames.cpu < gpu) & (blocked < _A_LITTLE * time), frames.cpu, cpu_side)
    else:
        # Work that is in flight may have ended long before the program asks. Only a wait shows that it had not.
        waited = (frames.fence >= _NOTABLE * time) | (blocked >= _MUCH * time)
        gpu = np.where(waited, gpu, np.minimum(gpu, blocked))
    saturated = gpu >= _SATURATED * time
    bounds = np.where(saturated & (blocked >= _A_LITTLE * time) | (gpu > cpu_side), GPU, CPU)

    if presents:
        slack, longer_side = blocked - gpu, np.maximum(gpu, cpu_side)
        display = slack > longer_side
        if synchronised:
            waits = judged & (blocked >= _A_LITTLE * time)
            # Work that takes more than one refresh also waits for the next, but the work is what is slow.
            missed = (time > _SLOWEST_REFRESH) & (longer_side > time / 2)
            display |= (slack >= _SLACK * time) & _steady(time, judged) & ~missed
            display |= _on_refresh(time, waits) & ~((frames.gpu >= _SATURATED * time) & measured)
        bounds = np.where(display, DISPLAY, bounds)
    return np.where(judged, bounds, NONE)


def _missed_by_estimates(frames: FrameTable) -> Ints:
    """An estimate cannot see the GPU slow down, but a longer wait on fences than in the latest timed frame can."""
    rows = np.arange(len(frames.fence))
    latest_timed = np.maximum.accumulate(np.where(frames.whole & ~frames.estimated, rows, 0))
    longer = frames.fence - frames.fence[latest_timed]
    return np.where(frames.estimated & (longer > _SLACK * frames.time), longer, 0)


def _steady(time: Ints, judged: Bools) -> bool:
    low, middle, high = (quantile(time[judged], fraction) for fraction in (0.25, 0.5, 0.75))
    return high - low < _JITTER / 2 * middle


def _on_refresh(time: Ints, waits: Bools) -> Bools:
    """The frames that keep to one of the usual refresh rates. Single ones jitter; their middle does not."""
    best = np.zeros(len(time), bool)
    for rate in _REFRESH_RATES:
        period = 1e9 / rate
        near = waits & (np.abs(time - period) < _JITTER * period)
        enough = near.sum() >= max(_FEWEST_ON_REFRESH, best.sum())
        if enough and abs(quantile(time[near], 0.5) - period) < _RATE_TOLERANCE * period:
            best = near
    return best

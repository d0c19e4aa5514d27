"""How sure a difference between two sides' times is."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from vkpulse.analysis.verdict import CONFIDENCE, Comparison, from_logarithm, t_quantile
from vkpulse.features.diff.runs import Run, Timing

ENOUGH_RUNS = 3  # a side, to see how runs differ
# By whether the device is the CPU, and whether there are enough runs.
_FLOORS = {(False, False): 0.05, (False, True): 0.02, (True, False): 0.20, (True, True): 0.10}
# With fewer degrees of freedom, two traces a side would give a wider interval than one. Their floor is higher instead.
_LEAST_FREEDOM = 4
# Whatever shares a core slows a whole run evenly, and so shows in no interval from within it.
_CPU_DRIFT = 0.5
# Each time includes waking the driver's threads, which takes this much longer in some runs than in others.
CPU_WAKING_NS = 50_000
_MOST_INTERFERENCE = 20  # a factor; one long stall counts twice, in the spread and in the unevenness
_TIMER_NS = 50  # about a tick


class Noise(NamedTuple):
    floor: float
    drift: float  # the least margin, as a logarithm
    unevenness: float | None  # how much more the new runs have than the old; None on a GPU


def noise_of(old: Sequence[Run], new: Sequence[Run], floor: float | None) -> Noise:
    enough = min(len(old), len(new)) >= ENOUGH_RUNS
    on_cpu = any(device.gpu.is_cpu for run in (*old, *new) for device in run.report.devices)
    return Noise(
        floor=_FLOORS[on_cpu, enough] if floor is None else floor,
        drift=math.log1p(_CPU_DRIFT) if on_cpu and not enough and floor is None else 0,
        unevenness=fmean(run.unevenness for run in new) - fmean(run.unevenness for run in old) if on_cpu else None,
    )


def compare_timings(old: Sequence[Timing], new: Sequence[Timing], noise: Noise) -> Comparison:
    """One timing for each run. The margin is the larger of what shows within the runs and between them."""
    sides = [np.log([each.time for each in side]) for side in (old, new)]
    within = math.hypot(*(math.hypot(*(each.margin for each in side)) / len(side) for side in (old, new)))
    between = 0.0
    if freedom := len(old) + len(new) - 2:
        variance = sum(float(np.sum((side - side.mean()) ** 2)) for side in sides) / freedom
        error = math.sqrt(variance * (1 / len(old) + 1 / len(new)))
        between = t_quantile(max(freedom, _LEAST_FREEDOM), CONFIDENCE) * error
    if min(len(old), len(new)) >= ENOUGH_RUNS:  # whatever varies within a run now shows between them too
        within = 0.0
    elif any(each.few_batches for each in (*old, *new)):
        within = math.hypot(within, noise.floor)
    timer = _TIMER_NS / min(each.time for each in (*old, *new))
    centre, margin = float(sides[1].mean() - sides[0].mean()), max(within, between, timer, noise.drift)
    if noise.unevenness is None:
        return from_logarithm(centre, margin, noise.floor)
    below = max(margin, noise.drift + _interference(new, old, noise.unevenness, noise.drift))
    above = max(margin, noise.drift + _interference(old, new, -noise.unevenness, noise.drift))
    found = from_logarithm(centre + (above - below) / 2, (above + below) / 2, noise.floor)
    return replace(found, ratio=math.exp(centre))


def _interference(side: Sequence[Timing], other: Sequence[Timing], unevenness: float, drift: float) -> float:
    """On a CPU: how much more other work may have slowed this side than the other, as a logarithm.

    That work takes the core from some executions and not from others, so it shows in their spread. A kernel that
    is longer than a time slice is slowed evenly, which shows only in the unevenness of the run's shorter kernels.
    """
    spread, usual = (fmean(each.spread for each in own) for own in (side, other))
    waking = math.log1p(CPU_WAKING_NS / geometric_mean(each.time / each.executions for each in other)) if drift else 0
    # What the sides have in common is left out: even on a quiet machine, it would hide a kernel that has tripled.
    return min(max(spread - usual, 0) + max(unevenness, 0) + waking, math.log(_MOST_INTERFERENCE))

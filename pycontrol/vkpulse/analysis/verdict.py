"""Whether one thing is faster than another: the rule that `bench`, `--replace` and `diff` share.

Times are compared as logarithms, between neighbours in time, so that a drift of the clocks cancels. A verdict needs
the whole interval on one side of a floor, since no number of samples removes a bias smaller than that.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vkpulse.trace.tables import Bools, Floats

Verdict = Literal["same", "faster", "slower", "unclear"]

FLOOR = 0.01
CONFIDENCE = 0.99
FEWEST_PAIRS = 3

_TRIMMED = 0.2  # at each end
# Neighbours may share a cause, so the error is at least what this many stretches of the series show between them.
_STRETCHES = 20
_BEYOND_CHANCE = 2.5  # a ratio of variances that noise alone seldom reaches
_WIDEST_MARGIN = 20.0


@dataclass(frozen=True)
class Comparison:
    ratio: float | None  # the candidate's time over the baseline's; None if one of them has no time
    interval: tuple[float, float] | None  # None where there are too few turns
    verdict: Verdict
    pairs: int = 0


def judge(interval: tuple[float, float] | None, floor: float = FLOOR) -> Verdict:
    if interval is None:
        return "unclear"
    low, high = interval
    if low > 1 + floor:
        return "slower"
    if high < 1 / (1 + floor):
        return "faster"
    return "same" if low >= 1 / (1 + floor) and high <= 1 + floor else "unclear"


def from_logarithm(centre: float, margin: float, floor: float = FLOOR, pairs: int = 0) -> Comparison:
    """For a logarithm of a ratio, give or take a margin, which may be infinite."""
    interval = (math.exp(centre - margin), math.exp(centre + margin)) if margin < _WIDEST_MARGIN else None
    return Comparison(math.exp(centre), interval, judge(interval, floor), pairs)


def compare_turns(
    baseline: ArrayLike,
    candidate: ArrayLike,
    order: ArrayLike,
    *,
    floor: float = FLOOR,
    confidence: float = CONFIDENCE,
    tick: float = 0,
) -> Comparison:
    """Two series of durations, each in the order in which it ran. `order` is true where it was the candidate's turn.

    `tick` is the timer's resolution, in the durations' unit.
    """
    is_candidate = np.asarray(order, bool)
    times = np.empty(len(is_candidate))
    times[~is_candidate], times[is_candidate] = _logarithms(baseline), _logarithms(candidate)
    if is_candidate.all() or not is_candidate.any():
        return Comparison(None, None, "unclear")

    # At each change of turn, equally many from both sides: a mean of many and a single time differ in skew.
    changes = (np.flatnonzero(np.diff(is_candidate)) + 1).tolist()
    taken, free = [], 0
    for begin, change, end in zip([0, *changes], changes, [*changes[1:], len(times)], strict=False):
        if length := min(change - max(begin, free), end - change):
            taken.append((change, length))
            free = change + length
    at, count = np.array(taken).T
    sums = np.concatenate([[0], np.cumsum(times - times[0])])
    before, after = (sums[at] - sums[at - count]) / count, (sums[at + count] - sums[at]) / count
    centre, margin = centre_and_margin(np.where(is_candidate[at], after - before, before - after), confidence)
    # By chance, one side may have come second in most pairs. Then a drift does not cancel.
    lag = _trimmed(np.where(is_candidate[at], count, -count).astype(float))[0]
    margin += abs(lag * _drift(times, is_candidate))
    if len(at) < FEWEST_PAIRS:
        centre = float(np.median(times[is_candidate]) - np.median(times[~is_candidate]))
    return from_logarithm(centre, max(margin, tick / math.exp(np.median(times)) / 2), floor, len(at))


def compare_rounds(
    baseline: ArrayLike,
    candidate: ArrayLike,
    placements: ArrayLike | None = None,
    *,
    floor: float = FLOOR,
    confidence: float = CONFIDENCE,
) -> Comparison:
    """One duration of each for every round. Rounds with the same placement used the same copies of the pipelines."""
    differences = _logarithms(candidate) - _logarithms(baseline)
    centre, margin = centre_and_margin(differences, confidence)
    if placements is not None:
        margin = math.hypot(margin, _placement_margin(differences, np.asarray(placements), confidence))
    return from_logarithm(centre, margin, floor, len(differences))


def centre_and_margin(values: Floats, confidence: float = CONFIDENCE) -> tuple[float, float]:
    """The trimmed mean of values in the order of time, and half the width of its interval."""
    centre, error, freedom = _trimmed(values)
    if len(values) >= 2 * _STRETCHES:
        clipped = np.clip(values, *np.quantile(values, [_TRIMMED, 1 - _TRIMMED]))
        means = [part.mean() for part in np.array_split(clipped, _STRETCHES)]
        between = float(np.std(means, ddof=1)) / math.sqrt(_STRETCHES) / (1 - 2 * _TRIMMED)
        error, freedom = max(error, between), _STRETCHES - 1
    return centre, t_quantile(freedom, confidence) * error if len(values) >= FEWEST_PAIRS else math.inf


def shared_confidence(comparisons: int, confidence: float = CONFIDENCE) -> float:
    """What each of several intervals needs, for all of them to hold together."""
    return 1 - (1 - confidence) / max(comparisons, 1)


@lru_cache(512)
def t_quantile(freedom: float, confidence: float) -> float:
    """Of Student's distribution, two-sided. Importing SciPy takes longer than all the rest of a short run."""
    freedom = max(freedom, 1)
    if freedom > 30:
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    # With t = sqrt(n) tan(angle), the density is proportional to cos(angle) ** (n - 1).
    angles = np.linspace(math.pi / 2, 0, 2001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)
    tail = np.concatenate([[0], np.cumsum(density)]) / density.sum()
    return math.sqrt(freedom) * math.tan(np.interp(1 - confidence, tail, angles))


def _logarithms(durations: ArrayLike) -> Floats:
    logarithms: Floats = np.log(np.maximum(np.asarray(durations, float), 1))
    return logarithms


def _drift(times: Floats, is_candidate: Bools) -> float:
    """The typical change from one turn to the next, as each side shows it by itself."""
    sides = [np.flatnonzero(is_candidate), np.flatnonzero(~is_candidate)]
    slopes = np.concatenate([np.diff(times[turns]) / np.diff(turns) for turns in sides])
    return float(np.median(slopes)) if len(slopes) else 0.0


def _trimmed(values: Floats) -> tuple[float, float, int]:
    """The mean, its standard error by Tukey and McLaughlin, and the degrees of freedom."""
    cut = int(_TRIMMED * len(values))
    kept = np.sort(values)[cut : len(values) - cut]
    if len(kept) < 2:
        return float(kept.mean()), math.inf, 0
    clipped = np.clip(values, kept[0], kept[-1])
    squares = float(np.sum((clipped - clipped.mean()) ** 2))
    return float(kept.mean()), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1


def _placement_margin(differences: Floats, placements: Floats, confidence: float) -> float:
    """Copies of one pipeline may differ for good, by where they lie in memory. More rounds do not average that away."""
    samples = [differences[placements == label] for label in sorted(set(placements.tolist()))]
    if len(samples) < 2 or min(map(len, samples)) < 2:
        return 0.0
    centres, errors, _ = np.array([_trimmed(sample) for sample in samples]).T
    variance, noise = float(np.var(centres, ddof=1)), float(np.mean(errors**2))
    if variance <= _BEYOND_CHANCE * noise:
        return 0.0
    return t_quantile(len(samples) - 1, confidence) * math.sqrt((variance - noise) / len(samples))


def student_t(freedom: Floats) -> Floats:
    """The factor for a 95% interval. Tenths of a degree of freedom are fine enough, and few enough to remember."""
    quantiles: Floats = np.vectorize(t_quantile, [float])(np.round(freedom, 1), 0.95)
    return quantiles

"""Puts a comparison together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean
from typing import Literal, NamedTuple

import numpy as np

from vkpulse.analysis.diff.matching import Side, match_runs
from vkpulse.analysis.diff.runs import BASES, Basis, KernelRun, Run, Timing
from vkpulse.analysis.diff.shapes import ShapeKey, changed_constants, common_shapes
from vkpulse.analysis.kernels import has_id
from vkpulse.analysis.phase import matches, nearest_names
from vkpulse.analysis.verdict import CONFIDENCE, Comparison, Verdict, from_logarithm, t_quantile
from vkpulse.errors import VkpulseError

ENOUGH_RUNS = 3  # a side, to see how runs differ
# By whether the device is the CPU, and whether there are enough runs.
_FLOORS = {(False, False): 0.05, (False, True): 0.02, (True, False): 0.20, (True, True): 0.10}
# With fewer, Student's factor would make two traces a side say less than one. The higher floor stands in.
_LEAST_FREEDOM = 4
# Whatever shares a core slows a whole run evenly, and so shows in no interval from within it.
_CPU_DRIFT = 0.5
# Each time includes waking the driver's threads, which takes this much longer in some runs than in others.
CPU_WAKING_NS = 50_000
_MOST_HELD_UP = 20  # a factor; one long stall shows in both a spread and the unrest
_TIMER_NS = 50  # about a tick
_UNKNOWN_MARGIN = 1.0  # for a minor shape with too few executions to tell


class _Noise(NamedTuple):
    floor: float
    drift: float  # the least margin, as a logarithm
    unrest: float | None  # how much more the new runs have than the old; None on a GPU


class Change(NamedTuple):
    """Means over each side's runs."""

    old: float | None
    new: float | None


@dataclass(frozen=True)
class ShapeDiff:
    old: ShapeKey | None  # None if that side lacks it
    new: ShapeKey | None
    count: Change
    time: Change
    basis: Basis | None
    comparison: Comparison | None  # None unless both sides have it

    @property
    def cost(self) -> float:
        return max((count or 0) * (time or 0) for count, time in zip(self.count, self.time, strict=True))


@dataclass(frozen=True)
class KernelDiff:
    name: str
    kind: str
    old_id: str | None
    new_id: str | None
    verdict: Verdict | Literal["added", "removed"]
    ratio: float | None  # of the new time to the old, over the shapes that both sides have
    interval: tuple[float, float] | None
    time: Change  # of one execution
    count: Change
    total: Change
    compile: Change
    shapes: list[ShapeDiff] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def edited(self) -> bool:
        return None not in (self.old_id, self.new_id) and self.old_id != self.new_id

    @property
    def gained(self) -> float:
        """The nanoseconds that it adds to a run."""
        if self.ratio is None:
            return (self.total.new or 0) - (self.total.old or 0)
        return ((self.time.new or 0) - (self.time.old or 0)) * (self.count.new or 0)


@dataclass(frozen=True)
class Total:
    name: str  # busy, idle, compile or submits
    change: Change
    comparison: Comparison | None  # only with enough runs


@dataclass(frozen=True)
class Diff:
    old: Sequence[Run]
    new: Sequence[Run]
    floor: float
    kernels: list[KernelDiff]  # the sure changes first, the largest of them first
    totals: list[Total]
    drift: float = 0  # between whole runs, which every interval allows for
    unrest: float | None = None  # as in _Noise

    def regressions(self, above: float) -> list[KernelDiff]:
        """Surely slower, and surely by more than this fraction."""
        slower = (kernel for kernel in self.kernels if kernel.verdict == "slower")
        return [kernel for kernel in slower if kernel.interval and kernel.interval[0] > 1 + above]


def compare_runs(old: Sequence[Run], new: Sequence[Run], floor: float | None = None, kernel: str | None = None) -> Diff:
    """`kernel` (a name, a glob or an id prefix) narrows the list of kernels."""
    enough = min(len(old), len(new)) >= ENOUGH_RUNS
    on_cpu = any(device.gpu.is_cpu for run in (*old, *new) for device in run.report.devices)
    drift = _CPU_DRIFT if on_cpu and not enough and floor is None else 0
    floor = _FLOORS[on_cpu, enough] if floor is None else floor
    unrest = fmean(run.unrest for run in new) - fmean(run.unrest for run in old) if on_cpu else None
    noise = _Noise(floor, math.log1p(drift), unrest)
    pairs = list(match_runs(old, new))
    if kernel is not None:
        names = [(before or after)[0].result.title for before, after in pairs]
        pairs = [(before, after) for before, after in pairs if any(_is_called(k, kernel) for k in (*before, *after))]
        if not pairs:
            raise VkpulseError(f"no kernel matches '{kernel}'. The nearest are: {nearest_names(kernel, names)}.")
    kernels = [_kernel(before, after, noise) for before, after in pairs]
    rank = {"slower": 0, "faster": 1, "added": 2, "removed": 3, "unclear": 4, "same": 5}
    kernels.sort(key=lambda each: (rank[each.verdict], -abs(each.gained), each.name))

    measures: dict[str, Callable[[Run], float]] = {
        "busy": lambda run: sum(device.usage.busy for device in run.report.devices),
        "idle": lambda run: sum(device.usage.idle for device in run.report.devices),
        "compile": lambda run: run.compile_time,
        "submits": lambda run: run.report.submits,
    }
    totals = []
    for name, measure in measures.items():
        before, after = ([Timing(measure(run), math.inf) for run in side] for side in (old, new))
        judged = enough and name != "submits" and all(each.time for each in (*before, *after))
        if judged:
            totals.append(Total(name, _times(before, after), _compare(before, after, noise)))
        else:
            totals.append(Total(name, Change(*(fmean(each.time for each in side) for side in (before, after))), None))
    return Diff(old, new, floor, kernels, totals, drift, unrest)


def _is_called(kernel: KernelRun, pattern: str) -> bool:
    own = kernel.result.kernel
    return any(matches(name, pattern) for name in (kernel.result.title, own.name, *own.other_names)) or has_id(
        own, pattern
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _times(old: Sequence[Timing], new: Sequence[Timing]) -> Change:
    """Geometric means, so that their quotient is the ratio that `_compare` gives."""
    return Change(*(geometric_mean(each.time for each in side) if side else None for side in (old, new)))


def _compare(old: Sequence[Timing], new: Sequence[Timing], noise: _Noise) -> Comparison:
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
    if noise.unrest is None:
        return from_logarithm(centre, margin, noise.floor)
    below = max(margin, noise.drift + _held_up(new, old, noise.unrest, noise.drift))
    above = max(margin, noise.drift + _held_up(old, new, -noise.unrest, noise.drift))
    found = from_logarithm(centre + (above - below) / 2, (above + below) / 2, noise.floor)
    return replace(found, ratio=math.exp(centre))


def _held_up(side: Sequence[Timing], other: Sequence[Timing], unrest: float, drift: float) -> float:
    """On a CPU: how much more other work may have slowed this side than the other, as a logarithm.

    That work takes the core from some executions and not from others, so it shows in their spread. A kernel that
    outlasts the scheduler's turns is slowed more evenly, and then only the run's shorter kernels tell.
    """
    spread, usual = (fmean(each.spread for each in own) for own in (side, other))
    waking = math.log1p(CPU_WAKING_NS / geometric_mean(each.time for each in other)) if drift else 0
    # What the sides have in common is left out: even on a quiet machine, it would hide a kernel that has tripled.
    return min(max(spread - usual, 0) + max(unrest, 0) + waking, math.log(_MOST_HELD_UP))


def _timings(*sides: dict[KernelRun, list[int]]) -> tuple[Basis | None, list[dict[KernelRun, Timing]]]:
    """On the best basis that most runs of each side have."""
    for basis in BASES:
        found = [{k: timing for k, own in side.items() if (timing := k.timing(own, basis))} for side in sides]
        if all(2 * len(timed) > len(side) for timed, side in zip(found, sides, strict=True)):
            return basis, found
    return None, [{} for _ in sides]


def _count(shape: dict[KernelRun, list[int]], side: Side) -> float:
    return sum(float(kernel.run.counts[own].sum()) for kernel, own in shape.items()) / len(side)


def _kernel(old: Side, new: Side, noise: _Noise) -> KernelDiff:
    def change(field_: str) -> Change:
        return Change(*(_mean([getattr(each.result, field_) for each in side]) for side in (old, new)))

    comparison, time, shapes = _over_shapes(old, new, noise) if old and new else (None, None, [])
    latest = (new or old)[0].result
    return KernelDiff(
        name=latest.title,
        kind=latest.kernel.kind,
        old_id=old[0].result.kernel.id if old else None,
        new_id=new[0].result.kernel.id if new else None,
        verdict=comparison.verdict if comparison else "added" if new else "removed",
        ratio=comparison.ratio if comparison else None,
        interval=comparison.interval if comparison else None,
        time=time or change("median"),
        count=Change(*(count or 0 for count in change("count"))),
        total=change("total"),
        compile=change("compile"),
        shapes=shapes,
        notes=list(_notes(old, new, comparison, shapes)) if comparison else [],
    )


def _over_shapes(old: Side, new: Side, noise: _Noise) -> tuple[Comparison, Change | None, list[ShapeDiff]]:
    """Both sides are given the same mix of shapes, so that a change in the mix is not taken for one in speed."""
    before, after, pairs = common_shapes(old, new)
    shapes = []
    mixes: dict[bool, list[tuple[float, list[dict[KernelRun, Timing]]]]] = {True: [], False: []}
    for old_key, new_key in pairs:
        counts = _count(before[old_key], old), _count(after[new_key], new)
        basis, timed = _timings(before[old_key], after[new_key])
        left, right = (list(side.values()) for side in timed)
        comparison = _compare(left, right, noise) if basis else Comparison(None, None, "unclear")
        shapes.append(ShapeDiff(old_key, new_key, Change(*counts), _times(left, right), basis, comparison))
        if basis:
            mixes[basis == "first"].append((fmean(counts), timed))
    for key in before.keys() - {old_key for old_key, _ in pairs}:
        time = _times([*_timings(before[key])[1][0].values()], [])
        shapes.append(ShapeDiff(key, None, Change(_count(before[key], old), 0), time, None, None))
    for key in after.keys() - {new_key for _, new_key in pairs}:
        time = _times([], [*_timings(after[key])[1][0].values()])
        shapes.append(ShapeDiff(None, key, Change(0, _count(after[key], new)), time, None, None))
    shapes.sort(key=lambda shape: (-shape.cost, str(shape.new or shape.old)))

    # A first execution says nothing where there are later ones.
    mix = mixes[False] or mixes[True]
    if not mix:
        return Comparison(None, None, "unclear"), None, shapes
    left, right = (_mixed([(count, timed[number]) for count, timed in mix]) for number in (0, 1))
    return _compare(left, right, noise), _times(left, right), shapes


def _mixed(shapes: list[tuple[float, dict[KernelRun, Timing]]]) -> list[Timing]:
    """Each run's mean time over a mix of shapes. A run that lacks a shape is scaled by those that it has."""
    usual = [count * fmean(each.time for each in timed.values()) for count, timed in shapes]
    executions = sum(count for count, _ in shapes)
    mixed = []
    for kernel in dict.fromkeys(kernel for _, timed in shapes for kernel in timed):
        own = [
            (count, timed[kernel], part) for (count, timed), part in zip(shapes, usual, strict=True) if kernel in timed
        ]
        total = sum(count * each.time for count, each, _ in own)
        unknown = sum(count * each.time for count, each, _ in own if math.isinf(each.margin))
        known = sum(count * each.time * each.margin for count, each, _ in own if not math.isinf(each.margin))
        mixed.append(
            Timing(
                total / sum(part for _, _, part in own) * sum(usual) / executions,
                math.inf if 2 * unknown > total else (known + _UNKNOWN_MARGIN * unknown) / total,
                2 * sum(count * each.time for count, each, _ in own if each.few_batches) > total,
                sum(count * each.time * each.spread for count, each, _ in own) / total,
            )
        )
    return mixed


def _notes(old: Side, new: Side, comparison: Comparison, shapes: list[ShapeDiff]) -> Iterator[str]:
    if all(shape.comparison is None for shape in shapes):
        yield "no shape ran on both sides, so its times are not comparable"
    elif comparison.ratio is None:
        yield "it has no time on one side"
    elif comparison.interval is None:
        yield "too few executions were timed"
    elif any(shape.comparison is None for shape in shapes):
        yield "only the shapes that ran on both sides are compared"
    if comparison.verdict == "same":
        return
    if any(shape.basis == "share" for shape in shapes):
        yield "it was never timed alone, so the change may be that of work beside it"
    if changed := changed_constants(old, new):
        yield f"its push constants changed: {', '.join(changed[:3])}"

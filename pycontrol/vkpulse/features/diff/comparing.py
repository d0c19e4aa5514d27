"""Compares each kernel, and the totals of whole runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any, get_args

from msgspec.structs import replace

from vkpulse.analysis.kernels import has_id
from vkpulse.analysis.phase import matches, no_kernel_matches
from vkpulse.analysis.verdict import Comparison, judge
from vkpulse.errors import VkpulseError
from vkpulse.features.diff.noise import ENOUGH_RUNS, Noise, compare_timings, noise_of
from vkpulse.features.diff.results import Basis, Change, KernelDiff, Outcome, ShapeDiff, Total, Totals
from vkpulse.features.diff.runs import KernelRun, Run, Side, Timing, match_runs
from vkpulse.features.diff.shapes import ShapeKey, changed_constants, common_shapes

VERDICTS = ("slower", "faster", "added", "removed", "unclear", "same")  # in the order of the report
_UNKNOWN_MARGIN = 1.0  # for work that ran too seldom to show its own
_SAME_DRAWS = math.log(1.1)
_NOT_COMPARABLE = Comparison(None, None, "unclear")


@dataclass(frozen=True)
class Changes:
    """The figures of a Diff, before they are put into words."""

    old: Sequence[Run]
    new: Sequence[Run]
    noise: Noise
    all_kernels: bool  # False if some were picked, so that the totals hold other work too
    kernels: list[KernelDiff]
    renamed: list[KernelDiff]
    totals: Totals


def find_changes(old: Sequence[Run], new: Sequence[Run], floor: float | None, kernel: str | None) -> Changes:
    """`kernel` (a name, a glob or an id prefix) narrows the list of kernels."""
    noise, pairs = noise_of(old, new, floor), list(match_runs(old, new))
    if not all(run.trace.draws for run in (*old, *new)):  # or every pipeline would seem added or removed
        pairs = [(before, after) for before, after in pairs if (before or after)[0].result.kernel.kind != "draw"]
    replaced = list(_probably_renamed(pairs))
    if kernel is not None:
        names = [(before or after)[0].result.title for before, after in pairs]
        pairs, replaced = (
            [(before, after) for before, after in own if any(_is_called(k, kernel) for k in (*before, *after))]
            for own in (pairs, replaced)
        )
        if not pairs:
            raise VkpulseError(no_kernel_matches(kernel, names))

    def order(each: KernelDiff) -> tuple[int, float, str]:
        return VERDICTS.index(each.verdict), -abs(added_time(each)), each.name

    kernels = [_kernel(before, after, noise) for before, after in pairs]
    renamed = [_kernel(before, after, noise, f" (was {before[0].result.title})") for before, after in replaced]
    totals = _totals(old, new, noise)
    return Changes(old, new, noise, kernel is None, sorted(kernels, key=order), sorted(renamed, key=order), totals)


def added_time(kernel: KernelDiff) -> int:
    """The nanoseconds that its change adds to a run."""
    if kernel.ratio is None:
        return (kernel.total_ns.new or 0) - (kernel.total_ns.old or 0)
    return ((kernel.time_ns.new or 0) - (kernel.time_ns.old or 0)) * (kernel.count.new or 0)


def _probably_renamed(pairs: list[tuple[Side, Side]]) -> Iterator[tuple[Side, Side]]:
    """Removed and added kernels that ran equally often with equally many invocations.

    Where several did, they are paired by rank of time, which gives the smallest worst slowdown of any pairing.
    """
    alike: dict[Hashable, tuple[list[Side], list[Side]]] = defaultdict(lambda: ([], []))
    for old, new in pairs:
        if not (old and new):
            first = (old or new)[0]
            work = first.device, first.result.kernel.kind, first.result.count, first.result.invocations
            alike[work][bool(new)].append(old or new)
    for sides in alike.values():
        removed, added = (sorted(own, key=lambda side: side[0].result.median or 0) for own in sides)
        if len(removed) == len(added):
            yield from zip(removed, added, strict=True)


def _totals(old: Sequence[Run], new: Sequence[Run], noise: Noise) -> Totals:
    """Only busy time has a margin from within one run. The others need enough runs for a verdict."""
    whole = all(run.is_whole and not run.trace.failures for run in (*old, *new))
    enough = whole and min(len(old), len(new)) >= ENOUGH_RUNS

    def total(measure: Callable[[Run], Timing], *, judged: bool) -> Total:
        sides = [*map(measure, old)], [*map(measure, new)]
        judged = judged and all(each.time for side in sides for each in side)
        before, after = (round((geometric_mean if judged else fmean)([each.time for each in side])) for side in sides)
        return Total(old=before, new=after, **_judged(compare_timings(*sides, noise) if judged else None, None))

    busy = total(_busy_timing, judged=whole)
    if busy.ratio_interval and not enough:
        # Warming up happens once a run, so one run cannot show how it varies. The interval allows for none at all.
        low, high = busy.ratio_interval
        interval = low * fmean(run.warm_share for run in new), high / fmean(run.warm_share for run in old)
        busy = replace(busy, ratio_interval=interval, verdict=judge(interval, noise.floor))
    return Totals(
        busy_ns=busy,
        idle_ns=total(lambda run: Timing(sum(d.usage.idle for d in run.report.devices), math.inf), judged=enough),
        compile_ns=total(lambda run: Timing(run.compile_time, math.inf), judged=enough),
        submits=total(lambda run: Timing(run.report.submits, math.inf), judged=False),
    )


def _busy_timing(run: Run) -> Timing:
    """It is as uncertain as its shapes are, each weighted by its time."""
    shapes: list[tuple[float, Timing]] = []
    for kernel in run.kernels:
        for shape in common_shapes([kernel], [kernel])[0].values():
            time = float(run.warm_totals[shape[kernel]].sum())
            shapes += [(time, each) for each in _timings(shape)[1][0].values() if not math.isinf(each.margin)]
    all_time = float(run.warm_totals.sum())
    if not all_time:
        return Timing(run.busy, math.inf)
    unknown = max(all_time - sum(time for time, _ in shapes), 0)
    margin = (sum(time * each.margin for time, each in shapes) + _UNKNOWN_MARGIN * unknown) / all_time
    return Timing(
        time=run.busy,
        margin=math.hypot(margin, run.busy_margin),
        few_batches=2 * sum(time for time, each in shapes if each.few_batches) > all_time,
        spread=sum(time * each.spread for time, each in shapes) / all_time,
        executions=max(float(run.counts.sum()), 1),
    )


def _is_called(kernel: KernelRun, pattern: str) -> bool:
    own = kernel.result.kernel
    return any(matches(name, pattern) for name in (kernel.result.title, own.name, *own.other_names)) or has_id(
        own, pattern
    )


def _judged(comparison: Comparison | None, otherwise: Outcome | None) -> dict[str, Any]:
    """The fields of Judged."""
    if comparison is None:
        return {"verdict": otherwise}
    return {"ratio": comparison.ratio, "ratio_interval": comparison.interval, "verdict": comparison.verdict}


def _mean(side: Side, figure: str) -> int | None:
    known = [value for each in side if (value := getattr(each.result, figure)) is not None]
    return round(fmean(known)) if known else None


def _times(old: Sequence[Timing], new: Sequence[Timing]) -> Change[int]:
    """Geometric means, so that their quotient is the ratio that `compare_timings` gives."""
    return Change(*(round(geometric_mean(each.time for each in side)) if side else None for side in (old, new)))


def _timings(*sides: dict[KernelRun, list[int]]) -> tuple[Basis | None, list[dict[KernelRun, Timing]]]:
    """On the best basis that most runs of each side have."""
    for basis in get_args(Basis):
        found = [{k: timing for k, own in side.items() if (timing := k.timing(own, basis))} for side in sides]
        if all(2 * len(timed) > len(side) for timed, side in zip(found, sides, strict=True)):
            return basis, found
    return None, [{} for _ in sides]


def _count(shape: dict[KernelRun, list[int]], side: Side) -> float:
    return sum(float(kernel.run.counts[own].sum()) for kernel, own in shape.items()) / len(side)


def _kernel(old: Side, new: Side, noise: Noise, suffix: str = "") -> KernelDiff:
    def change(figure: str) -> Change[int]:
        return Change(_mean(old, figure), _mean(new, figure))

    latest = (new or old)[0].result
    comparison, time = None, None
    shapes: list[ShapeDiff] = []
    notes: list[str] = []
    if old and new and latest.kernel.kind == "draw":
        comparison, time, notes = _over_draws(old, new, noise)
    elif old and new:
        comparison, time, shapes = _over_shapes(old, new, noise)
        notes = list(_notes(old, new, comparison, shapes))
    old_id, new_id = (side[0].result.kernel.id if side else None for side in (old, new))
    return KernelDiff(
        name=latest.title + suffix,
        kind=latest.kernel.kind,
        id=Change(old_id, new_id),
        edited=bool(old and new) and old[0].result.kernel.shader_id != new[0].result.kernel.shader_id,
        count=Change(_mean(old, "count") or 0, _mean(new, "count") or 0),
        time_ns=time or change("median"),
        total_ns=change("total"),
        compile_ns=change("compile"),
        shapes=shapes,
        notes=notes,
        **_judged(comparison, "added" if new else "removed"),
    )


def _over_draws(old: Side, new: Side, noise: Noise) -> tuple[Comparison, Change[int] | None, list[str]]:
    """Draws are timed together, so they are compared together, and only then divided by their number."""
    before, after = (fmean(k.result.drawn.draws if k.result.drawn else 1 for k in side) or 1 for side in (old, new))
    left, right = ([timing for kernel in side if (timing := kernel.draw_timing(after))] for side in (old, new))
    if 2 * len(left) <= len(old) or 2 * len(right) <= len(new):
        return _NOT_COMPARABLE, None, ["its draws were not timed on one side, so go by its pass"]
    if abs(math.log(after / before)) > _SAME_DRAWS:
        return _NOT_COMPARABLE, None, ["its number of draws in a pass changed, so go by its total"]
    times = _times(*([Timing(each.time / after, 0) for each in side] for side in (left, right)))
    return compare_timings(left, right, noise), times, []


def _over_shapes(old: Side, new: Side, noise: Noise) -> tuple[Comparison, Change[int] | None, list[ShapeDiff]]:
    """Both sides are given the same mix of shapes, so that a change in the mix is not taken for one in speed."""
    before, after, pairs = common_shapes(old, new)
    kind, shapes = new[0].result.kernel.kind, []
    removed = [(key, None) for key in before.keys() - {key for key, _ in pairs}]
    added = [(None, key) for key in after.keys() - {key for _, key in pairs}]
    mixes: dict[bool, list[tuple[float, list[dict[KernelRun, Timing]]]]] = {True: [], False: []}
    for old_key, new_key in [*pairs, *removed, *added]:
        sides = before[old_key] if old_key else {}, after[new_key] if new_key else {}
        counts = _count(sides[0], old), _count(sides[1], new)
        basis, comparison = None, None
        if old_key and new_key:
            basis, timed = _timings(*sides)
        else:
            timed = [_timings(side)[1][0] for side in sides]
        left, right = (list(side.values()) for side in timed)
        if old_key and new_key:
            comparison = compare_timings(left, right, noise) if basis else _NOT_COMPARABLE
        if basis:
            mixes[basis == "first"].append((fmean(counts), timed))
        key = new_key or old_key or ShapeKey(None, ())
        shapes.append(
            ShapeDiff(
                name=key.text(kind),
                old_name=old_key.text(kind) if old_key else None,
                groups=key.grid[:3] if key.grid and not key.grid[3] and kind in ("dispatch", "trace_rays") else None,
                push_constants=dict(key.push_constants),
                count=Change(*map(round, counts)),
                time_ns=_times(left, right),
                basis=basis,
                **_judged(comparison, "added" if new_key else "removed"),
            )
        )
    shapes.sort(key=lambda shape: (-_cost(shape), shape.name))

    # First executions include warm-up, so they are used only where no shape ran again.
    mix = mixes[False] or mixes[True]
    if not mix:
        return _NOT_COMPARABLE, None, shapes
    left, right = (_mixed([(count, timed[number]) for count, timed in mix]) for number in (0, 1))
    return compare_timings(left, right, noise), _times(left, right), shapes


def _cost(shape: ShapeDiff) -> int:
    count, time = shape.count, shape.time_ns
    return max((count.old or 0) * (time.old or 0), (count.new or 0) * (time.new or 0))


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
    one_sided = [shape.verdict in ("added", "removed") for shape in shapes]
    if all(one_sided):
        yield "no shape ran on both sides, so its times are not comparable"
    elif comparison.ratio is None:
        yield "it has no time on one side"
    elif comparison.interval is None:
        yield "too few executions were timed"
    elif any(one_sided):
        yield "only the shapes that ran on both sides are compared"
    if comparison.verdict == "same":
        return
    if any(shape.basis == "share" for shape in shapes):
        yield "it was never timed alone, so the change may be that of work beside it"
    if changed := changed_constants(old, new):
        yield f"its push constants changed: {', '.join(changed[:3])}"

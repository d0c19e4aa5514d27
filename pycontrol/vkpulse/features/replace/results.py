"""Whether an edit is right, and faster than its kernel, for each shape."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import median, sum_by
from vkpulse.analysis.results import Shape
from vkpulse.analysis.samples import Samples
from vkpulse.analysis.shapes import VariantTotals, push_constant, split_variants
from vkpulse.analysis.verdict import Comparison, Verdict, compare_turns, judge, shared_confidence
from vkpulse.features.replace.shapes import changing_words, steady_words
from vkpulse.trace.tables import GRID_WORDS, CheckedShape, CheckOutcome, Floats, Kernel, Trace, Trial
from vkpulse.trace.trials import latest_checks, latest_trials, warm_trials

_WORST_FIRST = ("wrong", "passed", "unchecked")


@dataclass(frozen=True)
class Replacement:
    """An edited shader against its kernel, at one shape."""

    name: str
    shape: Shape  # its count is of the executions that were compared
    original: int | None  # medians
    replaced: int | None
    comparison: Comparison  # of the times alone
    check: CheckOutcome = "unchecked"
    detail: str = ""  # where the outputs differ, or why a check came to nothing
    timed_in: Literal["program", "replay"] | None = "program"
    replay_device: str = ""
    applied: int | None = None  # executions in which only the edit ran; None without --apply
    applied_is_final: bool = True  # otherwise there may have been more
    render_area: tuple[int, ...] | None = None  # for a graphics pipeline, whose times are those of such a whole pass

    @property
    def verdict(self) -> Verdict | Literal["wrong"]:
        return "wrong" if self.check == "wrong" else self.comparison.verdict

    @property
    def ratio(self) -> float | None:
        return self.comparison.ratio


def replacements_of(analysed: AnalysedTrace, kernel: Kernel) -> list[Replacement]:
    """The costliest shape comes first. Times from the program are preferred, where there are enough."""
    trace = analysed.trace
    checks, trials = latest_checks(kernel), latest_trials(kernel, "replacement")
    if checks and trials and trials[0].substitute.order != checks[0].order:
        # A trace of a running program may hold several orders.
        checks, trials = (checks, []) if checks[0].id > trials[0].substitute.id else ([], trials)
    if kernel.kind == "draw":
        return _in_passes(trace, kernel, trials, checks)
    found = list(_timed_in_program(trace, kernel, trials)) if trials else []
    if not checks:
        return [result for result, _ in found]

    found = [(replace(result, check="passed"), own) for result, own in found if result.comparison.interval]
    executions = sum_by(trace.sites.variant, analysed.phase.count, len(trace.variants.words))
    others = [each for each in checks if not any(_stands_for(trace, own, each) for _, own in found)]
    found += _replayed(trace, kernel, checks, others, executions)
    found.sort(key=lambda pair: (pair[0].shape.is_rest, -(pair[0].original or 0) * max(executions[pair[1]].sum(), 1)))
    return [result for result, _ in found]


def _timed_in_program(trace: Trace, kernel: Kernel, trials: list[Trial]) -> Iterator[tuple[Replacement, list[int]]]:
    name = next((trial.substitute.name for trial in trials if trial.substitute.role == "replacement"), "")
    timed = warm_trials(trials)
    shapes = _shapes_of_trials(trace, kernel, timed or trials)
    for shape, variants in shapes:
        own = [trial for trial in timed if trial.variant in variants and not shape.is_rest]
        yield _compared(name, shape, own, len(shapes), trace.gpus[kernel.gpu].tick), variants


def _compared(name: str, shape: Shape, trials: list[Trial], shapes: int, tick: float) -> Replacement:
    is_new = np.array([trial.substitute.role == "replacement" for trial in trials], bool)
    times = np.array([trial.duration for trial in trials], np.int64)
    comparison = compare_turns(times[~is_new], times[is_new], is_new, confidence=shared_confidence(shapes), tick=tick)
    return Replacement(name, shape, median(times[~is_new]), median(times[is_new]), comparison)


def _in_passes(trace: Trace, kernel: Kernel, trials: list[Trial], checks: list[CheckedShape]) -> list[Replacement]:
    """One for each size of render pass. Its worst check decides, but one that came to nothing yields to any other."""
    names = [*(each.check.name for each in checks), *(each.substitute.name for each in trials)]
    variants, timed = sorted({each.variant for each in checks} | {each.variant for each in trials}), warm_trials(trials)
    found = []
    for variant in variants:
        own, checked = (
            [each for each in timed if each.variant == variant],
            [each for each in checks if each.variant == variant],
        )
        shape = Shape(None, None, {}, False, False, False, count=len(own), median=None, total=None, warm_total=0)
        result = _compared(max(names, key=bool), shape, own, len(variants), trace.gpus[kernel.gpu].tick)
        result = replace(result, render_area=trace.variants.words[variant][:2], timed_in="program" if own else None)
        if checked:
            check = min((each.check for each in checked), key=lambda each: _WORST_FIRST.index(each.outcome))
            result = replace(
                result,
                check=check.outcome,
                detail=check.detail,
                applied=sum(each.applied for each in checked) if check.applies else None,
                applied_is_final=all(each.applied_is_final for each in checked),
            )
        found.append(result)
    return sorted(found, key=lambda result: -(result.original or 0) * result.shape.count)


def _shapes_of_trials(trace: Trace, kernel: Kernel, trials: list[Trial]) -> list[tuple[Shape, list[int]]]:
    """The original's times say which push constants matter."""
    variants = len(trace.variants.words)
    variant = np.array([trial.variant for trial in trials])
    time = np.array([trial.duration or 0 for trial in trials])
    original = np.flatnonzero([trial.substitute.role == "original" and bool(trial.duration) for trial in trials])
    original = original[np.argsort(variant[original], kind="stable")]
    samples = Samples(time[original], None, np.searchsorted(variant[original], np.arange(variants + 1)), {})
    totals = VariantTotals(sum_by(variant, None, variants), sum_by(variant, time, variants), np.zeros(variants))
    return split_variants(trace, kernel, sorted(set(variant.tolist())), samples, totals)


def _stands_for(trace: Trace, variants: list[int], checked: CheckedShape) -> bool:
    """Whether these variants' trials include the shape's, but for push constants that change among them."""
    own = trace.variants.words[checked.variant]
    columns = zip(*(trace.variants.words[variant] for variant in variants), strict=False)
    alike = all(len(values := set(column)) > 1 or word in values for word, column in zip(own, columns, strict=False))
    return alike and checked.check.outcome == "passed"


def _replayed(
    trace: Trace, kernel: Kernel, checks: list[CheckedShape], listed: list[CheckedShape], executions: Floats
) -> Iterator[tuple[Replacement, list[int]]]:
    """One result for the listed checks that have one grid and one outcome, and differ only in changing words."""
    words = trace.variants.words
    pushes = defaultdict(list)
    for each in checks:
        pushes[each.check.groups].append(words[each.variant][GRID_WORDS:])
    changing = {groups: changing_words(own) for groups, own in pushes.items()}
    rows = defaultdict(list)
    for each in listed:
        check = each.check
        if check.device or executions[each.variant]:  # otherwise it was recorded, and never ran
            steady = () if check.is_rest else steady_words(words[each.variant][GRID_WORDS:], changing[check.groups])
            rows[check.groups, check.outcome, check.is_rest, steady].append(each)

    of_kernel = np.flatnonzero(trace.variants.kernel == trace.variants.kernel[checks[0].variant]).tolist()
    for (groups, _, is_rest, steady), members in rows.items():
        first = max(members, key=lambda each: each.check.original or 0)
        check, own = first.check, words[first.variant]
        telling = [
            index
            for index, values in enumerate(zip(*pushes[groups], strict=False))
            if not is_rest and steady[index] is not None and len(set(values)) > 1
        ]
        shape = Shape(
            groups=groups,
            bytes=None,
            push_constants=dict(push_constant(kernel, GRID_WORDS + at, own[GRID_WORDS + at]) for at in telling),
            indirect=groups is None and not is_rest,
            rounded=False,
            is_rest=is_rest,
            count=sum(bool(each.check.device) for each in members),
            median=check.original,
            total=None,
            warm_total=0,
        )
        variants = [
            variant
            for variant in of_kernel
            if words[variant][:GRID_WORDS] == own[:GRID_WORDS]
            and steady_words(words[variant][GRID_WORDS:], changing[groups]) == steady
        ]
        result = Replacement(
            name=check.name,
            shape=shape,
            original=check.original,
            replaced=check.replaced,
            comparison=Comparison(check.ratio, check.interval, judge(check.interval)),
            check=check.outcome,
            detail=check.detail,
            timed_in="replay" if check.ratio else None,
            replay_device=check.device,
            applied=sum(each.applied for each in members) if check.applies else None,
            applied_is_final=all(each.applied_is_final for each in members),
        )
        yield result, variants

"""Whether a replacement is faster than the kernel in whose place it ran, for each shape."""

import numpy as np

from vkpulse.analysis.arrays import median, sum_by
from vkpulse.analysis.results import Replacement, Shape
from vkpulse.analysis.samples import Samples
from vkpulse.analysis.shapes import VariantTotals, split_variants
from vkpulse.analysis.verdict import compare_turns, shared_confidence
from vkpulse.trace.tables import Kernel, Trace, Trial


def compare_replacement(trace: Trace, kernel: Kernel, trials: list[Trial]) -> list[Replacement]:
    """`trials` are those of one kernel under one order to each process. The costliest shape comes first."""
    name = next((trial.substitute.name for trial in trials if trial.substitute.role == "replacement"), "")
    timed = warm_trials(trials)
    shapes = shapes_of_trials(trace, kernel, timed or trials)
    found = []
    for shape, variants in shapes:
        own = [trial for trial in timed if trial.variant in variants and not shape.is_rest]
        is_new = np.array([trial.substitute.role == "replacement" for trial in own], bool)
        times = np.array([trial.duration for trial in own], np.int64)
        comparison = compare_turns(
            times[~is_new],
            times[is_new],
            is_new,
            confidence=shared_confidence(len(shapes)),
            tick=trace.gpus[kernel.gpu].tick,
        )
        found.append(Replacement(name, shape, median(times[~is_new]), median(times[is_new]), comparison))
    return found


def warm_trials(trials: list[Trial]) -> list[Trial]:
    """Those with a time, without each substitute's first: caches are cold then, and a driver may still compile."""
    firsts = {id(trial.substitute): trial for trial in reversed(trials)}
    return [trial for trial in trials if trial.duration is not None and firsts[id(trial.substitute)] is not trial]


def shapes_of_trials(trace: Trace, kernel: Kernel, trials: list[Trial]) -> list[tuple[Shape, list[int]]]:
    """The original's times say which push constants matter."""
    variants = len(trace.variants.words)
    variant = np.array([trial.variant for trial in trials])
    time = np.array([trial.duration or 0 for trial in trials])
    original = np.flatnonzero([trial.substitute.role == "original" and bool(trial.duration) for trial in trials])
    original = original[np.argsort(variant[original], kind="stable")]
    samples = Samples(time[original], None, np.searchsorted(variant[original], np.arange(variants + 1)), {})
    totals = VariantTotals(sum_by(variant, None, variants), sum_by(variant, time, variants), np.zeros(variants))
    return split_variants(trace, kernel, sorted(set(variant.tolist())), samples, totals)

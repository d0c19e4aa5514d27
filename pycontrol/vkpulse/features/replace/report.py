"""Whether a replacement is faster than the kernel in whose place it ran, for each shape."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import median, sum_by
from vkpulse.analysis.results import KernelFigures, Shape
from vkpulse.analysis.samples import Samples
from vkpulse.analysis.shapes import VariantTotals, shape_text, split_variants
from vkpulse.analysis.verdict import CONFIDENCE, FLOOR, Comparison, Verdict, compare_turns, shared_confidence
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, floor_text, interval_text, ratio_text
from vkpulse.text import duration
from vkpulse.trace.tables import Kernel, Trace, Trial
from vkpulse.trace.trials import latest_trials, warm_trials


@dataclass(frozen=True)
class Replacement:
    """An edited shader against the kernel in whose place it ran, at one shape."""

    name: str
    shape: Shape  # its count is of the executions that were compared
    original: int | None  # medians
    replaced: int | None
    comparison: Comparison


class _ReplacementKeys(Struct):
    replacement: str
    groups: tuple[int, ...] | None
    push_constants: dict[str, float]
    count: int
    original_median_ns: int | None
    median_ns: int | None
    ratio: float | None
    ratio_interval: tuple[float, float] | None
    verdict: Verdict


class _Keys(Struct):
    replacements: list[_ReplacementKeys]


def analyse(analysed: AnalysedTrace, figures: KernelFigures) -> list[Replacement] | None:
    """The costliest shape comes first."""
    trace, kernel = analysed.trace, figures.kernel
    if not (trials := latest_trials(kernel, "replacement")):
        return None
    name = next((trial.substitute.name for trial in trials if trial.substitute.role == "replacement"), "")
    timed = warm_trials(trials)
    shapes = _shapes_of_trials(trace, kernel, timed or trials)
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


def json_keys(results: list[Replacement]) -> _Keys:
    return _Keys(
        [
            _ReplacementKeys(
                replacement=result.name,
                groups=result.shape.groups,
                push_constants=result.shape.push_constants,
                count=result.shape.count,
                original_median_ns=result.original,
                median_ns=result.replaced,
                ratio=result.comparison.ratio,
                ratio_interval=result.comparison.interval,
                verdict=result.comparison.verdict,
            )
            for result in results
        ]
    )


def show(page: Page, found: list[tuple[KernelFigures, list[Replacement]]], detailed: bool) -> None:
    for kernel, results in found:
        _verdicts(page, kernel, results)


def _verdicts(page: Page, kernel: KernelFigures, results: list[Replacement]) -> None:
    page.gap()
    page.paragraph(_finding(kernel, results), "bold")
    page.table(
        Row("Shape", ["runs", "original", "edited", "ratio", f"{CONFIDENCE:.0%} interval", "verdict"]),
        [
            Row(
                shape_text(result.shape),
                [
                    f"{result.shape.count:,}",
                    duration(result.original),
                    duration(result.replaced),
                    ratio_text(result.comparison.ratio),
                    interval_text(result.comparison.interval),
                    result.comparison.verdict,
                ],
                STYLES.get(result.comparison.verdict, ""),
            )
            for result in results
        ],
    )
    page.gap()
    page.paragraph(
        "The two ran in random turns on the program's own data, each execution alone. Times are medians, and leave out "
        f"each side's first. A difference within {floor_text(FLOOR)} counts as the same. "
        "The program got the replacement's results whenever that ran; they were not compared.",
        "dim",
    )


def _finding(kernel: KernelFigures, results: list[Replacement]) -> str:
    costliest, *others = results
    name, comparison = costliest.name or "The replacement", costliest.comparison
    where = f" at its costliest shape, {shape_text(costliest.shape)}" if others else ""
    if comparison.interval is None or comparison.ratio is None:
        return f"{kernel.title} ran too seldom{where} to tell whether {name} is faster. Let it run ten times or more."
    if comparison.verdict == "unclear":
        sentence = f"It is unclear whether {name} is faster than {kernel.title}{where}: the times vary too much."
    elif comparison.verdict == "same":
        sentence = f"{name} takes the same time as {kernel.title}{where}."
    else:
        sentence = (
            f"{name} is {comparison.verdict} than {kernel.title}{where}: it takes {change_text(comparison.ratio)}."
        )
    for verdict in ("slower", "faster"):
        if verdict != comparison.verdict and (count := sum(other.comparison.verdict == verdict for other in others)):
            sentence += f" It is {verdict} at {count} of the other shapes."
    return sentence

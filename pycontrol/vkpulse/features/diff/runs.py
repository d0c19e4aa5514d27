"""What a comparison needs of one trace, and which kernel of the new runs is which of the old."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from vkpulse.analysis.analysed import analyse_trace
from vkpulse.analysis.arrays import rows_by_key, sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.analysis.samples import Samples, collect_samples
from vkpulse.analysis.verdict import FEWEST_PAIRS, centre_and_margin
from vkpulse.features.diff.results import Basis
from vkpulse.features.draws.parts import Timed, timed_calls
from vkpulse.features.draws.passes import passes_of
from vkpulse.features.profile.analysis import report_of
from vkpulse.features.profile.results import KernelResult, Report
from vkpulse.trace.naming import SHORT_ID
from vkpulse.trace.ranks import distinct, quantile
from vkpulse.trace.tables import ALONE, COLD, MAYBE_SKIPPED, SKIPPED, Floats, Ints, Trace

_STRETCHES = 8
_FAST_AND_SLOW = 0.1, 0.9
_FROM_95_TO_99 = 1.31
_ERRORS_IN_99 = 2.58
_OWN_ID = re.compile(rf" #[0-9a-f]{{{SHORT_ID}}}$")


@dataclass(frozen=True)
class Timing:
    time: float
    margin: float  # of its logarithm, from how it varied during the run; infinite if that cannot be told
    few_batches: bool = False  # so the margin knows nothing of how one submit differs from the next
    spread: float = 0  # the logarithm of its slow executions' time over its fast ones'
    executions: float = 1  # that the time is the sum of


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    trace: Trace
    report: Report
    samples: Samples
    counts: Floats  # by variant
    warm_totals: Floats
    warm_share: float  # of the kernels' time, without what first executions took longer
    warm_rows: dict[int, Ints]  # by variant: its timed executions in the phase, first ones aside
    draws: dict[int, list[Timed]]  # by kernel: its timed draws in each pass
    has_holes: bool  # in the phase

    @property
    def kernels(self) -> list["KernelRun"]:
        rows = {id(kernel): row for row, kernel in enumerate(self.trace.kernels)}
        ran = np.flatnonzero(self.counts)
        variants = {row: ran[own].tolist() for row, own in rows_by_key(self.trace.variants.kernel[ran])}
        return [
            KernelRun(self, number, _undivided(result), variants.get(row := rows[id(result.kernel)], []), row)
            for number, device in enumerate(self.report.devices)
            for result in device.kernels
        ]

    @property
    def unevenness(self) -> float:
        """The logarithm of a shape's mean time over its median, averaged over shapes. Interruptions raise it."""
        durations = [self.trace.executions.duration[rows] for rows in self.warm_rows.values()]
        skews = [max(own.mean(), 1) / max(quantile(own, 0.5), 1) for own in durations if len(own) >= FEWEST_PAIRS]
        return float(np.log(skews).mean()) if skews else 0

    @property
    def busy(self) -> int:
        return sum(device.usage.busy for device in self.report.devices)

    @property
    def busy_margin(self) -> float:
        """The fraction of busy time that is uncertain through sampling, and through a few long executions."""
        durations = [self.trace.executions.duration[rows] for rows in self.warm_rows.values()]
        error = math.sqrt(sum(len(own) * own.var() for own in durations)) / max(sum(map(np.sum, durations)), 1)
        sampling = sum(device.busy_margin for device in self.report.devices) / max(self.busy, 1)
        return max(_ERRORS_IN_99 * error, _FROM_95_TO_99 * sampling)

    @property
    def is_whole(self) -> bool:
        """Whether it has all of its phase, of a run that ended well, so that its totals can be compared."""
        trace = self.trace
        return trace.complete and not (trace.dropped or self.has_holes or trace.lost_devices)

    @property
    def left_out(self) -> int:
        return max((device.left_out for device in self.report.devices), default=0)

    @property
    def compile_time(self) -> int:
        """Pipelines that were made side by side count once."""
        compiles = self.trace.compiles
        return busy_time(compiles.start, compiles.start + compiles.duration)


def _undivided(result: KernelResult) -> KernelResult:
    """A pass is compared with its draws, so that only one side need have had --draws."""
    whole = result.whole_pass
    return structs.replace(result, total=whole.total, median=whole.median, total_interval=None) if whole else result


@dataclass(frozen=True, eq=False)
class KernelRun:
    run: Run
    device: int
    result: KernelResult
    variants: list[int]
    row: int

    def draw_timing(self, draws: float) -> Timing | None:
        """Of that many of a pipeline's draws, in the pass where it takes longest. None unless they were timed."""
        passes = [] if self.result.is_apportioned else self.run.draws.get(self.row, [])
        timed = max(passes, key=lambda each: float(each.time[~each.cold].sum()), default=None)
        if timed is None or timed.cold.all():
            return None
        return _typical(np.rint(draws * timed.each[~timed.cold]).astype(np.int64), timed.batch[~timed.cold])

    def timing(self, variants: list[int], basis: Basis) -> Timing | None:
        """None if these variants have no such time."""
        run, executions = self.run, self.run.trace.executions
        if basis == "first":
            first = run.samples.median(variants)
            return None if first is None else Timing(max(first, 1), math.inf)
        parts = [run.warm_rows[variant] for variant in variants if variant in run.warm_rows]
        rows = np.sort(np.concatenate(parts)) if parts else np.zeros(0, int)
        if basis == "alone":
            rows = rows[executions.flags[rows] & (ALONE | MAYBE_SKIPPED) == ALONE]
        if not len(rows):
            return None
        timing = _typical(executions.duration[rows], executions.batch[rows])
        if basis == "alone":
            return timing
        margin = timing.margin
        if self.result.total and self.result.total_interval:
            margin = max(margin, _FROM_95_TO_99 * (self.result.total_interval[1] / self.result.total - 1))
        return replace(timing, time=max(run.warm_totals[variants].sum() / run.counts[variants].sum(), 1), margin=margin)


def run_of(trace: Trace, name: str = "the trace", phase: Phase = WHOLE_RUN) -> Run:
    analysed = analyse_trace(trace, phase)
    chosen, executions, variants = analysed.phase, trace.executions, len(trace.variants.kernel)
    warm = executions.flags & (COLD | SKIPPED) == 0
    rows = np.flatnonzero(warm if chosen.executions is None else warm & chosen.executions)
    draws = defaultdict(list)
    for each in passes_of(trace):
        for kernel, timed in timed_calls(each, chosen.batches[each.batch]):
            draws[kernel].append(timed)
    return Run(
        draws=draws,
        name=name,
        trace=trace,
        report=report_of(analysed, phase),
        samples=collect_samples(trace, analysed.model, analysed.timeline, chosen),
        counts=sum_by(trace.sites.variant, chosen.count - chosen.skipped, variants),
        warm_totals=sum_by(trace.sites.variant, chosen.total - chosen.warm_up, variants),
        warm_share=float(max((chosen.total - chosen.warm_up).sum(), 1) / max(chosen.total.sum(), 1)),
        warm_rows={variant: rows[own] for variant, own in rows_by_key(trace.sites.variant[executions.site[rows]])},
        has_holes=any(begin < chosen.end and end > chosen.start for begin, end in trace.missing),
    )


def _typical(durations: Ints, batches: Ints) -> Timing:
    """Neighbouring executions are not independent, so the margin comes from the medians of a few stretches."""
    known = distinct(batches)
    few_batches = len(known) < FEWEST_PAIRS
    unit = np.arange(len(durations)) if few_batches else np.searchsorted(known, batches)
    stretch = unit * _STRETCHES // (unit.max() + 1)
    medians = np.array([np.median(durations[own]) for _, own in rows_by_key(stretch)])
    centre, margin = centre_and_margin(np.log(np.maximum(medians, 1)))
    fast, slow = (max(quantile(durations, fraction), 1) for fraction in _FAST_AND_SLOW)
    return Timing(math.exp(centre), margin, few_batches, math.log(slow / fast))


# One kernel in each run of a side that has it.
Side = list[KernelRun]


def match_runs(old: Sequence[Run], new: Sequence[Run]) -> Iterator[tuple[Side, Side]]:
    """One side is empty for a kernel that was added or removed. A name that several share pairs none of them."""
    left, right = _by_id(old), _by_id(new)
    for key in [key for key in left if key in right]:
        yield left.pop(key), right.pop(key)
    # Last comes the same shader under another debug name.
    clues: list[Callable[[KernelResult], Hashable]] = [
        lambda result: (_name(result), tuple(sorted(result.kernel.specialization.items()))),
        lambda result: (_name(result), result.kernel.code),
        lambda result: (_name(result), frozenset((shape.groups, shape.bytes) for shape in result.shapes)),
        _name,
        lambda result: result.kernel.shader_id,
    ]
    for clue in clues:
        alike: dict[Hashable, tuple[list[Hashable], list[Hashable]]] = defaultdict(lambda: ([], []))
        for number, side in enumerate((left, right)):
            for key, (first, *_) in side.items():
                alike[first.device, first.result.kernel.kind, clue(first.result)][number].append(key)
        for ours, theirs in alike.values():
            if len(ours) == len(theirs) == 1:
                yield left.pop(ours[0]), right.pop(theirs[0])
    yield from ((side, []) for side in left.values())
    yield from (([], side) for side in right.values())


def _name(result: KernelResult) -> str:
    return _OWN_ID.sub("", result.kernel.name)


def _by_id(runs: Sequence[Run]) -> dict[Hashable, Side]:
    found: dict[Hashable, Side] = defaultdict(list)
    for run in runs:
        for kernel in run.kernels:
            found[kernel.device, kernel.result.kernel.id].append(kernel)
    return found

"""One kernel's figures, added up over the stretches of a live run."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from vkpulse.analysis.arrays import median
from vkpulse.analysis.kernels import titles_of
from vkpulse.features.profile.results import KernelResult
from vkpulse.live.analysis.figures import CarriedOver, KernelFigures
from vkpulse.live.analysis.steps import Step, thinned
from vkpulse.trace.tables import Floats, Ints, Trace

ACTIVITY_SECONDS = 40
_SAMPLES_KEPT = 2000
_SAMPLES_PER_STEP = 200


@dataclass
class Tally:
    result: KernelResult  # from the latest stretch in which it ran, which has its name and shapes
    colour: int
    activity: Floats
    each: float | None = None  # the GPU time of one execution, when it was last sampled
    first: int | None = None
    count: int = 0
    count_at_reset: int = 0
    rate: float = 0
    timed: int = 0
    total: float = 0
    estimated: bool = False
    skippable: bool = False  # the count is the layer's, which includes what the GPU skipped
    unpriced: float = 0  # executions that ran before any was sampled
    median: int | None = None
    worst: int | None = None
    samples: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    pipeline_counts: dict[int, int] = field(default_factory=dict)
    carried_over: CarriedOver | None = None

    def reset(self) -> None:
        self.count_at_reset = self.count
        self.timed, self.total, self.estimated, self.unpriced = 0, 0, False, 0
        self.median = self.worst = None
        self.samples = self.samples[:0]

    def describe(self, result: KernelResult, sampled: bool) -> None:
        """Takes a newer stretch's result, and keeps what that stretch does not know."""
        self.first = self.first or result.first
        self.skippable |= bool(result.skipped or result.maybe_skipped)
        self.result = result if sampled or self.each is None else replace(result, shapes=self.result.shapes)

    def part(self, count: int) -> "Tally":
        """The share of so many executions. Which of the times were theirs is no longer known."""
        share = count / max(self.count, 1)
        return Tally(
            self.result,
            self.colour,
            self.activity * share,
            each=self.each,
            count=count,
            count_at_reset=round(self.count_at_reset * share),
            total=self.total * share,
            estimated=True,
            skippable=self.skippable,
            unpriced=self.unpriced * share,
        )

    def absorb(self, other: "Tally") -> None:
        self.count += other.count
        self.count_at_reset += other.count_at_reset
        self.timed += other.timed
        self.total += other.total
        self.unpriced += other.unpriced
        self.estimated |= other.estimated
        self.skippable |= other.skippable
        self.each = self.each or other.each
        self.worst = max(self.worst or 0, other.worst or 0) or None
        self.activity = np.where(np.isnan(self.activity), other.activity, self.activity + np.nan_to_num(other.activity))
        if len(other.samples):
            self.add_samples(other.samples)

    def add(self, step: Step, row: int, sampled: bool) -> float:
        """Returns the GPU time of its work in the step, or NaN if nothing says how long that took."""
        untimed = step.count[row] - step.timed[row]
        time = step.total[row]
        if not sampled:
            time += untimed * (self.each or 0) - step.estimated[row]
        if self.each is None:
            self.unpriced += untimed
        else:
            self.total += self.unpriced * self.each
            self.unpriced = 0
        self.total += time
        self.timed += round(step.timed[row])
        self.estimated |= bool(untimed or step.estimated[row])
        return np.nan if untimed and self.each is None else float(time)

    def add_samples(self, times: Ints) -> None:
        self.worst = max(self.worst or 0, int(times.max()))
        self.samples = np.concatenate([self.samples, thinned(times, _SAMPLES_PER_STEP)])[-_SAMPLES_KEPT:]
        self.median = median(self.samples)

    def figures(self, gpu_total: float, steps_per_second: int) -> KernelFigures:
        known = self.total > 0
        only = self.first if self.count == 1 else None
        result = replace(
            self.result,
            count=self.count - self.count_at_reset,
            skipped=0,
            maybe_skipped=(self.count - self.count_at_reset) * self.skippable,
            timed=self.timed,
            first=self.first,
            median=self.median or only,
            worst=self.worst or only,
            total=round(self.total) if known else None,
            share=self.total / gpu_total if known else None,
            steady_share=None,
            total_interval=None,
            share_interval=None,
        )
        activity = self.activity.reshape(-1, steps_per_second).mean(axis=1)
        return KernelFigures(result, self.colour, self.estimated, self.rate, activity, self.samples, self.carried_over)


def follow_renames(tallies: dict[str, Tally], trace: Trace) -> dict[str, Tally]:
    """The tallies by kernel id, once the earlier work of each renamed pipeline has moved to its new kernel."""
    row_of = {pipeline: row for row, kernel in enumerate(trace.kernels) for pipeline in kernel.pipeline_counts}
    titles = titles_of(trace)
    followed: dict[str, Tally] = {}
    earlier_ids: dict[str, str | None] = {}
    for old_id, tally in tallies.items():
        counts: Counter[int] = Counter()
        for pipeline in tally.pipeline_counts.keys() & row_of.keys():
            counts[row_of[pipeline]] += tally.pipeline_counts[pipeline]
        parts = [tally.part(count) for count in counts.values()] if len(counts) > 1 else [tally]
        if any(trace.kernels[row].id != old_id for row in counts):
            for row, part in zip(counts, parts, strict=True):
                part.result = replace(part.result, kernel=trace.kernels[row], title=titles[row])
                earlier_ids[trace.kernels[row].id] = old_id if part is tally else None
        for part in parts:
            if (joined := followed.setdefault(part.result.kernel.id, part)) is not part:
                joined.absorb(part)
                earlier_ids[part.result.kernel.id] = None
    for kernel_id, tally in followed.items():
        held = tally.count - tally.count_at_reset, tally.timed, tally.total
        tally.carried_over = CarriedOver(earlier_ids[kernel_id], *held) if kernel_id in earlier_ids else None
    return followed

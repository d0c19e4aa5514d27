"""The times alone in a phase, sorted by variant."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vkpulse import _decoder
from vkpulse.analysis.arrays import median, ratio, rows_by_key, sum_by
from vkpulse.analysis.model import Model
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.analysis.uncertainty import batch_weights
from vkpulse.trace.tables import ALONE, COLD, NONE, NOT_KERNEL_TIME, Bools, Floats, Ints, Trace

_UNDISTURBED = 0.95  # of a batch's time is its own


@dataclass(frozen=True, eq=False)
class Samples:
    durations: Ints
    weights: Floats | None  # how many executions each stands for; None where each stands for itself
    bounds: Ints  # where each variant's begin
    first_executions: dict[int, list[tuple[int, int]]]  # by variant: start and duration

    def of(self, variant: int) -> Ints:
        return self.durations[self.bounds[variant] : self.bounds[variant + 1]]

    def median(self, variants: list[int]) -> int | None:
        """First executions count only where there are no others."""
        parts = [slice(self.bounds[variant], self.bounds[variant + 1]) for variant in variants]
        durations = np.concatenate([self.durations[part] for part in parts])
        if not len(durations):
            return median(np.array([duration for _, duration in self.firsts(variants)]))
        weights = self.weights
        return median(durations, None if weights is None else np.concatenate([weights[part] for part in parts]))

    def worst(self, variants: list[int]) -> int | None:
        later = [int(own.max()) for own in map(self.of, variants) if len(own)]
        return max(later or [duration for _, duration in self.firsts(variants)], default=None)

    def firsts(self, variants: list[int]) -> list[tuple[int, int]]:
        return sorted(first for variant in variants for first in self.first_executions.get(variant, ()))


def collect_samples(trace: Trace, model: Model, timeline: Timeline, selection: Selection) -> Samples:
    executions, sites, variants = trace.executions, trace.sites, len(trace.variants.kernel)
    kind = executions.flags & (ALONE | COLD | NOT_KERNEL_TIME)
    if selection.executions is not None:
        kind = kind * selection.executions

    first_executions: dict[int, list[tuple[int, int]]] = {}
    for row in np.flatnonzero(kind == ALONE | COLD).tolist():
        began = int(trace.batches.start[executions.batch[row]] + executions.offset[row])
        first_executions.setdefault(int(sites.variant[executions.site[row]]), []).append(
            (began, int(executions.duration[row]))
        )

    usable = kind == ALONE
    variant = sites.variant[executions.site]
    for disturbed in _disturbances(trace, timeline):
        # A disturbed time is still better than none.
        clean = usable & ~disturbed
        usable = clean | (usable & (sum_by(variant[clean], None, variants) == 0)[variant])
    variant[~usable] = NONE
    durations, bounds = _decoder.group_by(variant, executions.duration, variants)

    weights = None
    if selection.timed.sum() < selection.count.sum():
        batch, _ = _decoder.group_by(variant, executions.batch, variants)
        variant = np.repeat(np.arange(variants), np.diff(bounds))
        weights = batch_weights(trace, model, sum_by(batch, None, len(model.period)) > 0)[batch]
        weights *= ratio(sum_by(sites.variant, selection.count, variants), sum_by(variant, weights, variants))[variant]
    return Samples(durations, weights, bounds, first_executions)


def times_alone(trace: Trace, start: int, end: int) -> Iterator[tuple[int, Ints]]:
    """Each kernel's times alone, without its first, from the batches that began in that time."""
    executions, began = trace.executions, trace.batches.start
    rows = ((began >= start) & (began < end))[executions.batch] & (
        executions.flags & (ALONE | COLD | NOT_KERNEL_TIME) == ALONE
    )
    durations = executions.duration[rows]
    for kernel, own in rows_by_key(trace.sites.kernel[executions.site[rows]]):
        yield kernel, durations[own]


def _disturbances(trace: Trace, timeline: Timeline) -> Iterator[Bools]:
    """Each way in which a span may hold more than its execution."""
    batches, executions = trace.batches, trace.executions
    beside_other_queues = timeline.own_fraction < _UNDISTURBED
    if beside_other_queues.any():
        yield beside_other_queues[executions.batch]
    # Where nothing was bracketed, the first and last spans reach into the layer's own buffers.
    loose = (batches.timed > 0) & (batches.stamp_gap == NONE)
    if loose.any():
        at_end = executions.offset + executions.duration >= (batches.end - batches.start)[executions.batch] - 1
        yield loose[executions.batch] & ((executions.offset == 0) | at_end)
    # Work that comes before a batch's first bracket shares its span with that bracket's query reset.
    if len(executions.offset) and not executions.offset.all():
        yield (executions.offset == 0) & (batches.stamp_gap > 0)[executions.batch]

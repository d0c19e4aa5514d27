"""Estimates what leaving barriers out would save, from each variant's time and from how much of the GPU it fills."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import first_known, ratio, sum_by
from vkpulse.analysis.idle import typical_stamp_gap
from vkpulse.features.barriers.records import Command
from vkpulse.features.barriers.sequence import Sequence
from vkpulse.features.profile.waiting import SHORTEST_LAUNCH, lanes_filled
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Costs:
    # By position; 0 for what is no work.
    time: Floats
    load: Floats  # the part of that time which nothing can overlap
    barrier: float  # what those in one row take together, beyond waiting for the work before them


def costs_of(analysed: AnalysedTrace, sequence: Sequence, gpu: int) -> Costs:
    trace, model, phase = analysed.trace, analysed.model, analysed.phase
    sites, size = trace.sites, len(trace.variants.kernel)
    # Between two barriers a variant's span is its time, and free of the timestamps' own. Its total in the report
    # would not do: under --confirm, that includes the submits without those barriers.
    counts, spans = phase.count * (sites.set_size == 1), np.median(model.span, axis=1)[sites.overlap_set]
    shares = ratio(sum_by(sites.variant, counts * spans, size), sum_by(sites.variant, counts, size))
    time = np.maximum(first_known(shares, first_known(model.warm, model.alone) - model.bias[gpu], 0), 0)
    filled = 1 if trace.gpus[gpu].is_cpu else np.minimum(lanes_filled(trace, gpu), 1)
    load = np.maximum(time * filled, np.minimum(time, SHORTEST_LAUNCH))

    gaps = trace.barrier_gaps
    measured = gaps.duration[trace.batches.gpu[trace.executions.batch[gaps.execution]] == gpu]
    barrier = max(quantile(measured, 0.5) - (typical_stamp_gap(trace, gpu) or 0), 0) if len(measured) else 0
    variant = sequence.by_position(sequence.recorded.variant)
    return Costs(np.append(time, [0])[variant], np.append(load, [0])[variant], barrier)


def savings(sequence: Sequence, costs: Costs, left_out: Bools) -> Floats:
    """By position. Barriers whose removal joins the same work into one overlap set share the gain evenly."""
    if not left_out.any():
        return np.zeros(len(left_out))
    divides = np.isin(sequence.kind, (Command.BATCH, Command.BARRIER, Command.WAIT_EVENTS, Command.PASS))
    before, after = (_set_times(costs, np.flatnonzero(edges)) for edges in (divides, divides & ~left_out))
    joined = np.cumsum(divides & ~left_out) - 1
    gain = np.maximum(sum_by(joined[divides], before, len(after)) - after, 0)
    # One that has no work on one side overlaps nothing more.
    time_until = np.cumsum(costs.time)
    first = np.flatnonzero(divides & ~left_out)
    inside = (time_until > time_until[first][joined]) & (time_until < time_until[np.append(first[1:], [0]) - 1][joined])
    shares = left_out & inside
    overlap = shares * ratio(gain, sum_by(joined, shares, len(after)), 0)[joined]

    row = np.cumsum((sequence.kind <= Command.OTHER_WORK) | (sequence.kind == Command.BATCH))
    in_row = sum_by(row, np.isin(sequence.kind, (Command.BARRIER, Command.WAIT_EVENTS)), 0)[row]
    return np.asarray(overlap + left_out * costs.barrier / np.maximum(in_row, 1))


def _set_times(costs: Costs, first: Ints) -> Floats:
    """Work that may overlap takes as long as its longest, or as all of it fills the GPU."""
    return np.asarray(np.maximum(np.maximum.reduceat(costs.time, first), np.add.reduceat(costs.load, first)))

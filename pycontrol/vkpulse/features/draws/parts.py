"""The draws of one phase: what part of each pass's time goes to each pipeline and label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import ratio, rows_by_key, sum_by
from vkpulse.analysis.samples import times_alone
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.uncertainty import LEAST_ERROR, ONE_SAMPLE_ERROR
from vkpulse.analysis.verdict import student_t
from vkpulse.features.draws.passes import PassDraws, passes_of
from vkpulse.trace.ranks import numbered
from vkpulse.trace.tables import Bools, Floats, Ints, Trace


@dataclass(frozen=True, eq=False)
class Parts:
    """Of one pass, by its rows."""

    of: PassDraws
    taken: Floats  # how much of the row's call lies in the phase
    warm: Floats  # its part of the pass's time without warm-up
    warm_up: Floats  # and of the warm-up

    @property
    def draws(self) -> Floats:
        return self.of.draws * self.taken

    def times(self, total: float, warm_up: float) -> Floats:
        return (total - warm_up) * self.warm + warm_up * self.warm_up


def parts_in(analysed: AnalysedTrace, selection: Selection) -> Iterator[Parts]:
    trace, model, cells = analysed.trace, analysed.model, selection.cells
    passes = passes_of(trace)
    whole = np.flatnonzero(model.whole[cells.batch] & np.isin(trace.sites.kernel[cells.site], [p.row for p in passes]))
    cells_of = dict(rows_by_key(trace.sites.kernel[cells.site[whole]]))
    for draws in passes:
        held, own = draws.submissions, whole[cells_of.get(draws.row, [])]
        # Only a batch that was timed in full can lie partly in the phase.
        untimed = np.flatnonzero(selection.batches[held.batch] & selection.sites[held.site] & ~model.whole[held.batch])
        if not len(own) and not len(untimed):
            continue
        batch = np.concatenate([cells.batch[own], held.batch[untimed]])
        count = np.concatenate([cells.count[own], held.count[untimed]])
        usual = count * model.expected(
            trace, np.concatenate([cells.site[own], held.site[untimed]]), model.period[batch]
        )
        time = np.concatenate([cells.time[own], usual[len(own) :] * model.scale[held.batch[untimed]]])
        call = held.call[np.searchsorted(held.batch, batch)]
        count, usual, time = (sum_by(call, column, draws.calls) for column in (count, usual, time))
        ran, warm = draws.fractions
        taken = np.minimum(count / draws.executions, 1)[draws.call]
        warm_time = np.where(draws.is_first_batch, np.minimum(time, usual), time)[draws.call] * warm
        warm_parts = _normalised(warm_time, _normalised(taken * warm, warm))
        yield Parts(
            draws, taken, warm_parts, _normalised(np.maximum(time[draws.call] * ran - warm_time, 0), warm_parts)
        )


def _normalised(values: Floats, otherwise: Floats) -> Floats:
    return values / values.sum() if values.sum() > 0 else otherwise


def sampling_errors(parts: Parts, unseen: float) -> dict[int, float]:
    """By kernel: half the 95% interval of its part of the pass, from how that differs between the timed calls.

    `unseen` is the fraction of the pass's time that lies in no call of the trace.
    """
    draws = parts.of
    is_timed = sum_by(draws.call, np.isnan(draws.time) | draws.cold, draws.calls) == 0
    untimed = float(parts.warm[(np.isnan(draws.time) & ~draws.is_rest) | ~_has_times(draws)[draws.call]].sum())
    untimed = unseen + (1 - unseen) * untimed
    if not untimed:
        return {}
    timed = np.flatnonzero(is_timed)
    kernels, place = numbered(draws.kernel)
    part = sum_by(place, parts.warm, 0)
    first = draws.first_of_pair
    call, kernel = draws.call[first], place[first]
    # The counts tell in which calls a pipeline draws, so only its part of those is in doubt.
    present = sum_by(kernel, sum_by(draws.call, parts.warm, draws.calls)[call], 0)
    errors: Floats = ONE_SAMPLE_ERROR * np.minimum(part, np.maximum(present - part, 0))
    if len(timed) > 1:
        # A sample stands for the calls around it, so those of a stretch that was timed in full count for little.
        weight = np.zeros(draws.calls)
        weight[timed] = np.diff(np.concatenate([[-0.5], (timed[1:] + timed[:-1]) / 2, [draws.calls - 0.5]])) - 0.999
        weight[timed] *= sum_by(draws.call, draws.time, draws.calls)[timed]
        each = ratio(weight[call], sum_by(kernel, weight[call], 0)[kernel], 0.0)
        fraction = sum_by(draws.pair, draws.fractions[1], 0)
        variance = np.maximum(sum_by(kernel, each * fraction**2, 0) - sum_by(kernel, each * fraction, 0) ** 2, 0)
        freedom = ratio(np.ones(len(kernels)), sum_by(kernel, each**2, 0), 0.0) - 1
        has_spread, freedom = freedom >= 1, np.maximum(freedom, 1)
        errors = np.where(has_spread, present * student_t(freedom) * np.sqrt(variance / freedom), errors)
    return dict(zip(kernels.tolist(), (untimed**0.5 * np.maximum(errors, LEAST_ERROR * part)).tolist(), strict=True))


def _has_times(draws: PassDraws) -> Bools:
    """By call. One without draws needs none."""
    timed, drawing = (sum_by(draws.call, each, draws.calls) for each in (~np.isnan(draws.time), ~draws.is_rest))
    return np.asarray((timed > 0) | (drawing == 0))


@dataclass(frozen=True, eq=False)
class Timed:
    """Of one kernel in one pass: a row for each call in which it was timed."""

    batch: Ints
    time: Floats  # of all its draws
    draws: Floats
    cold: Bools

    @property
    def each(self) -> Floats:
        return ratio(self.time, self.draws)


def timed_calls(draws: PassDraws, calls: Bools) -> Iterator[tuple[int, Timed]]:
    first = draws.first_of_pair
    time, count = (sum_by(draws.pair, column, 0) for column in (draws.time, draws.draws))
    pairs = np.flatnonzero(~np.isnan(time) & calls[draws.call[first]])
    for kernel, own in rows_by_key(draws.kernel[first[pairs]]):
        rows = first[pairs[own]]
        yield kernel, Timed(draws.batch[draws.call[rows]], time[pairs[own]], count[pairs[own]], draws.cold[rows])


def times_by_row(trace: Trace, start: int, end: int) -> dict[int, Ints]:
    """As `times_alone`; but a pipeline has its mean draw in each timed pass, and a divided pass only its rest."""
    found = dict(times_alone(trace, start, end))
    for draws in passes_of(trace):
        if draws.method:
            found.pop(draws.row, None)
        began = trace.batches.start[draws.batch]
        for kernel, timed in timed_calls(draws, (began >= start) & (began < end)):
            if len(warm := np.rint(timed.each[~timed.cold]).astype(np.int64)):
                found[kernel] = np.concatenate([found.get(kernel, warm[:0]), warm])
    return found


def labelled_parts(analysed: AnalysedTrace, gpu: int) -> Iterator[tuple[int, tuple[str, ...], float, float]]:
    """The label around a pass, the labels inside it, and the number and the time of the draws under them."""
    trace, phase = analysed.trace, analysed.phase
    for parts in parts_in(analysed, phase) if trace.draws else ():
        draws, paths = parts.of, trace.draws.paths if trace.draws else []
        if trace.kernels[draws.row].gpu != gpu:
            continue
        sites = trace.sites.kernel == draws.row
        time = parts.times(float(phase.total[sites].sum()), float(phase.warm_up[sites].sum()))
        rows = np.flatnonzero(~draws.is_rest & (parts.taken > 0))
        outer = trace.sites.label[draws.site[draws.call[rows]]].astype(np.int64)
        keys, place = numbered(outer * len(paths) + draws.label[rows])
        sums = (sum_by(place, column[rows], 0).tolist() for column in (parts.draws, time))
        for key, count, total in zip(keys.tolist(), *sums, strict=True):
            yield key // len(paths), paths[key % len(paths)], count, total

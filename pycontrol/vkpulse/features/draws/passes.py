"""How each render pass divides among its pipelines, in every submit call. Few calls have queries; the others follow
their neighbours."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, first_known, ratio, rows_by_key, sum_by
from vkpulse.analysis.results import DrawMethod
from vkpulse.features.draws.work import PIXEL_COST, shader_costs
from vkpulse.trace.ranks import distinct, numbered, quantile
from vkpulse.trace.tables import (
    ALONE,
    HAS_OCCLUSION,
    HAS_STATISTICS,
    NONE,
    SEVERAL_LABELS,
    TIMED,
    Bools,
    DrawRecords,
    Floats,
    Ints,
    Kernel,
    Trace,
)

# Of the timed runs. Queries add more to a draw than they take alone, so beyond this too much would stay in its time.
_MOST_FOR_QUERIES = 0.05


@dataclass(frozen=True, eq=False)
class Submissions:
    """Where a pass was submitted: a row for each batch and site."""

    batch: Ints
    site: Ints
    count: Ints
    call: Ints  # from 0, among the submit calls that hold the pass, in the order of time


class PassDraws:
    """A row for each call, pipeline and label; and one for the rest of each call, whose kernel is the pass itself."""

    def __init__(self, trace: Trace, row: int, submissions: Submissions, counts: Ints, samples: Ints) -> None:
        """`counts` and `samples` are its rows among the trace's."""
        assert trace.draws
        self.row, self.submissions, self._records, self._kernels = row, submissions, trace.draws, trace.kernels
        self.executions = sum_by(submissions.call, submissions.count, 0)  # by call, as are the next two
        first = np.unique(submissions.call, return_index=True)[1]
        self.batch, self.site = submissions.batch[first], submissions.site[first]
        self.calls = calls = len(first)

        # A record has the time just before its call.
        submitted, counted, sampled = trace.batches.submitted[self.batch], trace.draws.counts, trace.draws.samples
        self._counts = counts = counts[counted.time[counts] <= submitted[-1]]
        self._samples = samples = samples[np.isin(sampled.time[samples], counted.time[counts])]
        self._sample_call = np.searchsorted(submitted, sampled.time[samples])
        kernels = distinct(np.concatenate([counted.kernel[counts], sampled.kernel[samples], [row]]))
        labels = len(trace.draws.paths)

        def key(call: Ints, kernel: Ints, label: Ints | int) -> Ints:
            return np.asarray((call * len(kernels) + np.searchsorted(kernels, kernel)) * labels + label, np.int64)

        drawn = key(np.searchsorted(submitted, counted.time[counts]), counted.kernel[counts], counted.label[counts])
        keys, places = numbered(np.concatenate([drawn, key(np.arange(calls), np.full(calls, row), 0)]))
        self._row_of_count = places[: len(counts)]
        pairs, self.label = np.divmod(keys, labels)
        self.call, self.kernel = pairs // len(kernels), kernels[pairs % len(kernels)]
        self.is_rest: Bools = self.kernel == row
        self.draws = np.where(self.is_rest, self.executions[self.call], self.counted(counted.draws))

        sample_keys = key(self._sample_call, sampled.kernel[samples], sampled.label[samples])
        pair_keys, self.pair = numbered(pairs)  # a call and a kernel
        self.first_of_pair = np.unique(self.pair, return_index=True)[1]
        self._row_of_sample = _place(keys, sample_keys)
        self._pair_of_sample = _place(pair_keys, sample_keys // labels)

        # A driver may compile a pipeline as it first draws.
        self.is_first_batch: Bools = trace.batches.has_first_execution[self.batch]
        first_call = self.call[np.unique(self.kernel, return_index=True)[1]]
        present = distinct(self.kernel)
        self.cold = self.is_first_batch[self.call] | (self.call == first_call[np.searchsorted(present, self.kernel)])
        self.time = np.full(len(keys), np.nan)  # as measured
        self.has_short_runs = False

    def counted(self, column: Ints) -> Floats:
        """A column of the counts, by row."""
        return sum_by(self._row_of_count, column[self._counts], len(self.call))

    def take_times(self, span: Floats, empty_run: float) -> None:
        """`span` is the pass's time in each call, or NaN. `empty_run` is what a run's queries take."""
        samples = self._records.samples
        duration, runs = (column[self._samples].astype(float) for column in (samples.duration, samples.runs))
        timed = samples.flags[self._samples] & TIMED != 0
        of_draws = timed & (samples.draws[self._samples] > 0)
        warm = of_draws & ~self.is_first_batch[self._sample_call]
        judged = warm if warm.any() else of_draws
        self.has_short_runs = bool(empty_run * runs[judged].sum() > _MOST_FOR_QUERIES * duration[judged].sum())
        if self.has_short_runs:
            return
        time = self._measured(np.maximum(duration - runs * empty_run, 0), TIMED)
        queries = sum_by(self._sample_call, np.where(of_draws, runs * empty_run, duration) * timed, self.calls)
        rest = span - queries - sum_by(self.call, np.where(self.is_rest, 0, time), self.calls)
        rest[sum_by(self._sample_call, of_draws, self.calls) == 0] = np.nan
        self.time = np.where(self.is_rest, np.maximum(rest, 0)[self.call], time)

    def _measured(self, values: Floats, flag: int) -> Floats:
        """By row; NaN without a sample. A run over several labels is divided by their draws."""
        flags, draws = (column[self._samples] for column in (self._records.samples.flags, self._records.samples.draws))
        usable = (flags & flag != 0) & (draws > 0) & (self._pair_of_sample != NONE)
        own = usable & (flags & SEVERAL_LABELS == 0) & (self._row_of_sample != NONE)
        total, covered = (sum_by(self._row_of_sample[own], each[own], len(self.call)) for each in (values, draws))
        mixed = (
            sum_by(self._pair_of_sample[usable & ~own], each[usable & ~own], len(self.call)) for each in (values, draws)
        )
        each = first_known(ratio(*mixed)[self.pair], ratio(total, covered))
        return np.where(covered >= self.draws, total, total + (self.draws - covered) * each)

    def queried(self, column: Ints, flag: int) -> Floats:
        """A column of the samples, for every row whose pipeline has one."""
        return self._filled(self._measured(column[self._samples].astype(float), flag))

    def _filled(self, values: Floats) -> Floats:
        """A draw without a value is like those before and after it: under its label, or else of its pipeline."""
        by_label = numbered(self.kernel.astype(np.int64) * len(self._records.paths) + self.label)[1]
        each = _between_neighbours(values / self.draws, by_label)
        if np.isnan(each[~self.is_rest]).any():
            known = ~np.isnan(values)
            sums = (sum_by(self.pair[known], column[known], self.pair[-1] + 1) for column in (values, self.draws))
            kernel = self.kernel[self.first_of_pair]
            each = first_known(each, _between_neighbours(ratio(*sums), kernel)[self.pair])
        return first_known(values, each * self.draws)

    @cached_property
    def invocations(self) -> tuple[Floats, Floats]:
        """Of vertex and fragment shaders, by row; NaN where unknown."""
        samples = self._records.samples
        return (
            self.queried(samples.vertex_invocations, HAS_STATISTICS),
            self.queried(samples.fragment_invocations, HAS_STATISTICS),
        )

    @cached_property
    def passed(self) -> Floats:
        return self.queried(self._records.samples.passed, HAS_OCCLUSION)

    @cached_property
    def work(self) -> tuple[Floats, Floats]:
        """Estimated for vertices and for fragments, by row. The second is NaN where no query counted them."""
        counts, (vertices, fragments) = self._records.counts, self.invocations
        kernels, place = numbered(self.kernel)
        own: list[Kernel] = [self._kernels[row] for row in kernels.tolist()]
        for_vertex, for_fragment, for_blending = np.array([*map(shader_costs, own)], float).T[:, place]
        size = ratio(self.counted(counts.vertex_bytes), self.counted(counts.buffered_vertices), 0.0)
        for_fragment += for_blending * self.counted(counts.blended_draws) / self.draws
        return (
            first_known(vertices, self.counted(counts.vertices)) * (for_vertex + size),
            np.where(
                self.is_rest, PIXEL_COST * self.pixels[self.call], first_known(fragments, self.passed) * for_fragment
            ),
        )

    @cached_property
    def pixels(self) -> Floats:
        """By call, in all its executions."""
        call, pixels = self.call[self._row_of_count], self._records.counts.pixels[self._counts]
        return ratio(sum_by(call, pixels, self.calls), sum_by(call, None, self.calls), 0.0) * self.executions

    @cached_property
    def is_offscreen(self) -> bool:
        return bool(self._records.counts.offscreen[self._counts].all())

    @cached_property
    def method(self) -> DrawMethod | None:
        """None where nothing tells how the pass divides."""
        known: dict[DrawMethod, Floats] = {"timestamps": self.time}
        if np.isnan(self.time).all():
            known = {"statistics": self.invocations[1], "occlusion": self.passed}
        return next((method for method, values in known.items() if not np.isnan(values).all()), None)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        if self.method != "timestamps":
            same = np.add(*self.work) if self.method else self.time
            return same, same
        warm = first_known(self._filled(np.where(self.cold, np.nan, self.time)), self._filled(self.time))
        ran = first_known(self.time, warm)
        return ran, np.where(self.is_first_batch[self.call], warm, ran)

    @cached_property
    def fractions(self) -> tuple[Floats, Floats]:
        """Each row's part of its call: as it ran, and as it would have without warming up."""
        ran, warm = self._weights
        return self._as_fractions(ran), self._as_fractions(warm)

    @cached_property
    def stays_whole(self) -> Bools:
        """By call: whether it has a pipeline of which nothing is known."""
        return sum_by(self.call, np.isnan(self._weights[0]) & ~self.is_rest, self.calls) > 0

    def _as_fractions(self, weights: Floats) -> Floats:
        weights = np.where(self.is_rest, np.nan_to_num(weights), weights)
        whole = np.nan_to_num(sum_by(self.call, weights, self.calls))
        return ratio(weights, whole[self.call], self.is_rest.astype(float))


def _place(keys: Ints, wanted: Ints) -> Ints:
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, at, NONE)


def _between_neighbours(values: Floats, group: Ints) -> Floats:
    """For each value, the mean of the nearest known one on either side, in its group."""
    order = np.argsort(group, kind="stable")
    values, group, places = values[order], group[order], np.arange(len(order))
    known = ~np.isnan(values)
    sides = (
        np.maximum.accumulate(places * known),
        np.minimum.accumulate(np.where(known, places, places[-1])[::-1])[::-1],
    )
    before, after = (np.where(group[side] == group, values[side], np.nan) for side in sides)
    filled = np.empty(len(order))
    filled[order] = first_known((before + after) / 2, before, after)
    return filled


_FITTED: WeakKeyDictionary[Trace, list[PassDraws]] = WeakKeyDictionary()


def passes_of(trace: Trace) -> list[PassDraws]:
    """Those that drew."""
    if trace.draws and trace not in _FITTED:
        _FITTED[trace] = _fit(trace, trace.draws)
    return _FITTED.get(trace, [])


def _fit(trace: Trace, records: DrawRecords) -> list[PassDraws]:
    counts, samples = dict(rows_by_key(records.counts.render_pass)), dict(rows_by_key(records.samples.render_pass))
    drew = np.isin(trace.sites.kernel, list(counts))
    batch, site, count = _submitted(trace, drew)
    call = np.cumsum(trace.batches.first_of_call)
    cells = trace.cells
    timed = np.flatnonzero(drew[cells.site] & (cells.flags & ALONE != 0))
    cells_of = dict(rows_by_key(trace.sites.kernel[cells.site[timed]]))
    empty_runs = _empty_runs(trace, records)

    passes = []
    for row, own in rows_by_key(trace.sites.kernel[site]):
        calls, first, place = np.unique(call[batch[own]], return_index=True, return_inverse=True)
        rank = np.argsort(np.argsort(trace.batches.submitted[batch[own[first]]], kind="stable"))
        submissions = Submissions(batch[own], site[own], count[own], rank[place])
        draws = PassDraws(trace, row, submissions, counts[row], samples.get(row, timed[:0]))
        spans = timed[cells_of.get(row, [])]
        of_span = rank[np.searchsorted(calls, call[cells.batch[spans]])]
        time, executions = (sum_by(of_span, column[spans], draws.calls) for column in (cells.time, cells.count))
        draws.take_times(np.where(executions == draws.executions, time, np.nan), empty_runs[trace.kernels[row].gpu])
        if not draws.is_rest.all():
            passes.append(draws)
    return passes


def _submitted(trace: Trace, sites: Bools) -> tuple[Ints, Ints, Ints]:
    """Each batch and site among these, and how often it runs there."""
    layouts, layout = trace.layouts, trace.batches.layout
    tallies = np.flatnonzero(sites[layouts.tally_site])
    begin = np.searchsorted(tallies, layouts.first_tally)
    end = np.searchsorted(tallies, layouts.first_tally + layouts.tallies)
    rows, batch = expand_ranges(begin[layout], (end - begin)[layout])
    return batch, layouts.tally_site[tallies[rows]], layouts.tally_count[tallies[rows]]


def _empty_runs(trace: Trace, records: DrawRecords) -> Floats:
    """By GPU: the usual time of a run without draws."""
    samples, times = records.samples, np.zeros(len(trace.gpus))
    empty = np.flatnonzero((samples.draws == 0) & (samples.runs > 0) & (samples.flags & TIMED != 0))
    for gpu, own in rows_by_key(trace.kernel_gpus[samples.render_pass[empty]]):
        times[gpu] = quantile(samples.duration[empty[own]] / samples.runs[empty[own]], 0.5)
    return times

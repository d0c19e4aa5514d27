"""What the samples say about all the work, timed or not. docs/internals/methods.md describes the method."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, first_known, ratio, sum_by
from vkpulse.analysis.verdict import student_t
from vkpulse.analysis.waits import durations_from_waits
from vkpulse.trace.ranks import numbered, quantile
from vkpulse.trace.tables import ALONE, COLD, GRID_WORDS, NONE, SERIALISED, SKIPPED, Bools, Floats, Ints, Trace

_MOST_PERIODS = 32
_SAMPLES_PER_PERIOD = 6
_FEWEST_SETS_FOR_BIAS = 4
_UNKNOWN_SPAN = 1e-12  # adds up to nothing, yet lets work that was never timed divide a measured span
_LARGEST_BIAS = 3000.0  # ns, where no pair of timestamps says more
_FEWEST_SUBMITS_FOR_DOUBT = 4
_DOUBT_OF_BIAS = (0.15, 0.5)  # parts of it: at least, and where submits are too few to show their spread
_ERROR_OF_MEDIAN = 1.25  # over that of the mean


@dataclass(frozen=True, eq=False)
class Model:
    # By variant: its mean time alone; and that of later executions at its grid, NaN if none was timed.
    alone: Floats
    warm: Floats
    # By site: its part of its overlap set's span, and whether that is a guess for want of times alone.
    fraction: Floats
    split_evenly: Bools
    # By overlap set: whether it was ever timed as the program wrote it; a number that it shares with those of the same
    # kernels and grids, as in a model's layers; and by period, its span.
    measured: Bools
    like: Ints
    span: Floats
    # By batch.
    period: Ints
    whole: Bools  # every execution in it was timed
    scale: Floats  # makes the estimates for its untimed work fit the spans of whole submits, or the program's wait
    duration: Floats  # without lost overlap
    lost_overlap: Floats
    # By layout: the relative error of the durations that waits gave; NaN where they gave none.
    wait_doubt: Floats
    # By GPU: what a timestamp adds to a span, and half the width of its 95% interval.
    bias: Floats
    bias_doubt: Floats

    def expected(self, trace: Trace, site: Ints, period: Ints) -> Floats:
        """The share of one execution."""
        result: Floats = self.span[trace.sites.overlap_set[site], period] * self.fraction[site]
        return result

    def shares(
        self, trace: Trace, batch: Ints, site: Ints, flags: Ints, count: Ints, time: Ints
    ) -> tuple[Floats, Bools]:
        """The share of timed executions, and which of them are estimates: those that timing kept from overlapping."""
        replaced = (flags & (SERIALISED | COLD) == SERIALISED) & self.measured[trace.sites.overlap_set[site]]
        own = np.where(flags & ALONE, time, time * self.fraction[site])
        return np.where(
            replaced, np.minimum(count * self.expected(trace, site, self.period[batch]), time), own
        ), replaced


def tallies_of(trace: Trace, layout: Ints, period: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Batches alike in layout and period are of one kind. Gives each batch's kind; then, for every site of each kind,
    that kind, its period, the site and how often it runs."""
    kinds, kind_of_batch = numbered(layout.astype(np.int64) * 2 * _MOST_PERIODS + period)
    layouts, periods = np.divmod(kinds, 2 * _MOST_PERIODS)
    rows, kind = expand_ranges(trace.layouts.first_tally[layouts], trace.layouts.tallies[layouts])
    return kind_of_batch, kind, periods[kind], trace.layouts.tally_site[rows], trace.layouts.tally_count[rows]


def tally_of(trace: Trace, layout: int) -> tuple[Ints, Ints]:
    """One layout's sites, and how often each runs."""
    layouts = trace.layouts
    rows = slice(layouts.first_tally[layout], layouts.first_tally[layout] + layouts.tallies[layout])
    return layouts.tally_site[rows], layouts.tally_count[rows]


def members_of(trace: Trace, overlap_set: int) -> tuple[Ints, Ints]:
    """One overlap set's kernels, and how often each runs."""
    members = trace.members
    rows = slice(*members.overlap_set.searchsorted([overlap_set, overlap_set + 1]))
    return trace.variants.kernel[members.variant[rows]], members.count[rows]


def batches_holding(trace: Trace, sites: Bools) -> Bools:
    layouts = trace.layouts
    layout_of_tally = np.repeat(np.arange(len(layouts.tallies)), layouts.tallies)
    return (sum_by(layout_of_tally, sites[layouts.tally_site], len(layouts.tallies)) > 0)[trace.batches.layout]


def batches_with_clock(trace: Trace) -> Bools:
    """Those on queues that have timestamps."""
    return np.array([queue.timestamp_bits > 0 for queue in trace.queues], bool)[trace.batches.queue]


def timed_only_whole(trace: Trace, whole: Bools) -> Bools:
    """The batches with timestamps only at their ends, that ran as the untimed ones did."""
    batches = trace.batches
    as_usual = ~batches.serialised & ~batches.has_first_execution
    return np.asarray((batches.start != NONE) & (batches.timed == 0) & as_usual & ~whole)


def fit_model(trace: Trace, edges: tuple[int, ...] = ()) -> Model:
    """`edges` are times across which no estimate is to be blended."""
    batches, sites, cells = trace.batches, trace.sites, trace.cells
    whole = (batches.start != NONE) & (batches.timed == trace.layouts.works[batches.layout])
    period = _periods(trace, whole, edges)

    grid = _grids(trace)
    alone, warm = _times_alone(trace, grid)
    weight, set_weight, guessed = _weights(trace, alone)
    fraction = ratio(weight[sites.variant], set_weight[sites.overlap_set], 1 / sites.set_size)
    like = _like_sets(trace, grid)
    span, measured = _set_spans(trace, period, set_weight * ~guessed, like)

    partial = np.flatnonzero(~whole)
    kind_of_batch, kind, kind_period, site, count = tallies_of(trace, batches.layout[partial], period[partial])

    def predict(spans: Floats) -> Floats:
        """The time of the work that has no span of its own."""
        predicted = np.zeros(len(whole))
        by_kind = sum_by(kind, count * spans[sites.overlap_set[site], kind_period] * fraction[site], len(partial))
        predicted[partial] = by_kind[kind_of_batch]
        timed = cells.count * spans[sites.overlap_set[cells.site], period[cells.batch]] * fraction[cells.site]
        return np.where(whole, 0, np.maximum(predicted - sum_by(cells.batch, timed, len(whole)), 0))

    spanned = timed_only_whole(trace, whole)
    bias, bias_doubt = _stamp_bias(trace, predict(span), spanned)
    gpu_of_set = np.zeros(len(span), int)
    gpu_of_set[sites.overlap_set] = trace.kernel_gpus[sites.kernel]
    span = np.maximum(span - bias[gpu_of_set, None], 0.3 * span)
    predicted = predict(span)
    scale = _scales(trace, predicted, spanned, period)
    wait_doubt = np.full(len(trace.layouts.works), np.nan)
    if len(partial):
        stamp_time = bias[batches.gpu] * trace.layouts.overlap_sets[batches.layout] * (batches.timed > 0)
        # The mean of a layout, so that a batch's own length has no say in whether its wait counts.
        expected = np.where(batches.start != NONE, batches.end - batches.start, predicted * scale)
        usual = ratio(sum_by(batches.layout, expected, 0), sum_by(batches.layout, None, 0))[batches.layout]
        waited, wait_doubt = durations_from_waits(trace, usual, stamp_time)
        scale = first_known(ratio(waited, predicted), scale)

    duration = np.where(batches.start != NONE, batches.end - batches.start, predicted * scale)
    model = Model(
        alone, warm, fraction, guessed[sites.overlap_set] & (sites.set_size > 1), measured, like, span,
        period, whole, scale, duration, np.zeros(len(whole)), wait_doubt, bias, bias_doubt,
    )  # fmt: skip
    _take_out_lost_overlap(trace, model)
    return model


def _periods(trace: Trace, whole: Bools, edges: tuple[int, ...]) -> Ints:
    """Cuts the run into stretches with equally many samples, so that estimates follow a program that changes."""
    batches = trace.batches
    sampled = np.sort(batches.submitted[batches.start != NONE])
    if whole[trace.layouts.works[batches.layout] > 0].all() and not batches.serialised.any():
        return np.zeros(len(whole), np.int64)
    count = min(len(sampled) // _SAMPLES_PER_PERIOD, _MOST_PERIODS)
    cuts = sampled[np.arange(1, count) * len(sampled) // max(count, 1)]
    return np.searchsorted(np.sort(np.concatenate([cuts, np.array(edges, np.int64)])), batches.submitted, side="right")


def _grids(trace: Trace) -> Ints:
    """By variant: a number for its kernel and grid."""
    grids: dict[tuple[int, ...], int] = {}
    keys = zip(trace.variants.kernel.tolist(), trace.variants.words, strict=True)
    return np.array([grids.setdefault((kernel, *words[:GRID_WORDS]), len(grids)) for kernel, words in keys], int)


def _like_sets(trace: Trace, grid: Ints) -> Ints:
    members = trace.members
    # Sums of such roots are equal only where their terms are.
    sums = sum_by(members.overlap_set, members.count * np.sqrt(grid[members.variant] + np.pi), 0)
    return numbered(sums.view(np.int64))[1]


def _times_alone(trace: Trace, grid: Ints) -> tuple[Floats, Floats]:
    """From a variant's own samples, else from those at its grid, else from its kernel's."""
    cells, variants = trace.cells, trace.variants

    def means(usable: Bools, classes: Ints) -> Floats:
        keys, size = classes[trace.sites.variant[cells.site[usable]]], int(classes.max(initial=0)) + 1
        return np.take(ratio(sum_by(keys, cells.time[usable], size), sum_by(keys, cells.count[usable], size)), classes)

    later, any_alone = cells.flags & (ALONE | COLD) == ALONE, cells.flags & ALONE != 0
    warm = first_known(means(later, np.arange(len(grid))), means(later, grid))
    others = means(any_alone, grid), means(later, variants.kernel), means(any_alone, variants.kernel)
    alone = first_known(warm, *others)
    # A first execution is compared only with those that ran.
    if (skipped := cells.flags & SKIPPED != 0).any():
        warm = first_known(means(later & ~skipped, np.arange(len(grid))), means(later & ~skipped, grid))
    return alone, warm


def _weights(trace: Trace, alone: Floats) -> tuple[Floats, Floats, Bools]:
    """Each variant's weight within an overlap set, each set's sum of them, and the sets where one is a guess."""
    members = trace.members
    sets = int(members.overlap_set.max(initial=NONE)) + 1
    unknown = np.isnan(alone)
    weight = np.where(unknown, 1.0 if unknown.all() else quantile(alone[~unknown], 0.5), alone)
    guessed = sum_by(members.overlap_set, unknown[members.variant], sets) > 0
    return weight, sum_by(members.overlap_set, members.count * weight[members.variant], sets), guessed


def _set_spans(trace: Trace, period: Ints, sum_alone: Floats, like: Ints) -> tuple[Floats, Bools]:
    cells, sites = trace.cells, trace.sites
    sets, periods = len(sum_alone), int(period.max(initial=0)) + 1
    set_id = sites.overlap_set[cells.site].astype(np.int64)

    def means(keys: Ints, usable: Bools, size: int) -> Floats:
        return ratio(sum_by(keys[usable], cells.time[usable], size), sum_by(keys[usable], cells.count[usable], size))

    as_written = cells.flags & (SERIALISED | COLD) == 0
    span = means(set_id * periods + period[cells.batch], as_written, sets * periods).reshape(sets, periods)
    overall = means(set_id, as_written, sets)
    measured = ~np.isnan(overall)

    # An overlap set that was only timed in pieces is taken to overlap as well as its like do, or else the others.
    size = sum_by(trace.members.overlap_set, trace.members.count, sets)
    comparable = measured & (size > 1) & (sum_alone > 0)
    of_all = overall[comparable].sum() / sum_alone[comparable].sum() if comparable.any() else 1
    together, apart = (sum_by(like[comparable], column[comparable], sets)[like] for column in (overall, sum_alone))
    overlap = np.minimum(ratio(together, apart, of_all), 1)
    from_pieces = np.where(sum_alone > 0, sum_alone * np.where(size > 1, overlap, 1), np.nan)
    fallback = first_known(from_pieces, means(set_id, cells.flags & SERIALISED == 0, sets), _UNKNOWN_SPAN)
    return first_known(_nearest_known(span), fallback[:, None]), measured


def _nearest_known(table: Floats) -> Floats:
    """Fills each row's NaNs from the nearest column that has a value."""
    columns = np.arange(table.shape[1])
    known = ~np.isnan(table)
    far = 4 * _MOST_PERIODS
    before = np.maximum.accumulate(np.where(known, columns, -far), axis=1)
    after = np.minimum.accumulate(np.where(known, columns, far)[:, ::-1], axis=1)[:, ::-1]
    nearest = np.where(columns - before < after - columns, before, after)
    return np.take_along_axis(table, np.clip(nearest, 0, len(columns) - 1), axis=1)


def _stamp_bias(trace: Trace, predicted: Floats, spanned: Bools) -> tuple[Floats, Floats]:
    """Submits with timestamps only at their ends show by how much the timestamps inside lengthen each span."""
    batches = trace.batches
    sets = trace.layouts.overlap_sets[batches.layout]
    bias, doubt = np.zeros((2, len(trace.gpus)))
    for gpu in range(len(bias)):
        own = batches.gpu == gpu
        large = own & (sets >= _FEWEST_SETS_FOR_BIAS)
        stamp_gaps = batches.stamp_gap[own & (batches.stamp_gap != NONE)]
        stamp_gap = quantile(stamp_gaps, 0.5) if len(stamp_gaps) else 0
        usable = large & spanned
        if not usable.any():
            doubt[gpu] = stamp_gap * (large & (batches.start == NONE)).any()
            continue
        each = (predicted - batches.open_time)[usable] / sets[usable]
        largest = max(2 * stamp_gap, _LARGEST_BIAS)
        bias[gpu] = np.clip(quantile(each, 0.5), 0, largest)
        least, unknown = _DOUBT_OF_BIAS
        doubt[gpu] = unknown * bias[gpu]
        if len(each) >= _FEWEST_SUBMITS_FOR_DOUBT:
            error = _ERROR_OF_MEDIAN * student_t(np.array(len(each) - 1.0)) * each.std(ddof=1) / np.sqrt(len(each))
            doubt[gpu] = min(np.hypot(error, least * bias[gpu]), max(bias[gpu], stamp_gap))
    return bias, doubt


def _scales(trace: Trace, predicted: Floats, spanned: Bools, period: Ints) -> Floats:
    batches = trace.batches
    _, kind = numbered(batches.layout.astype(np.int64) * 2 * _MOST_PERIODS + period)

    def among(keys: Ints) -> Floats:
        size = int(keys.max(initial=0)) + 1
        return ratio(*(sum_by(keys[spanned], column[spanned], size) for column in (batches.open_time, predicted)))[keys]

    borrowed = first_known(among(kind), among(batches.layout), among(batches.gpu), 1.0)
    scale = borrowed * batches_with_clock(trace)

    # Together, batches of one kind cannot have run for longer than the program took to see them end.
    bounded = (batches.start == NONE) & (batches.seen != NONE)
    room, claimed = (sum_by(kind, time * bounded, 0) for time in (batches.seen - batches.submitted, predicted * scale))
    scale *= np.minimum(ratio(room, claimed, 1.0), 1)[kind]
    return np.where(batches.start != NONE, ratio(batches.open_time, predicted, 0.0), scale)


def _take_out_lost_overlap(trace: Trace, model: Model) -> None:
    cells, size = trace.cells, len(model.duration)
    share, replaced = model.shares(trace, cells.batch, cells.site, cells.flags, cells.count, cells.time)
    if replaced.any():
        kept = sum_by(cells.batch, share, size) + trace.batches.open_time
        lost = np.where(sum_by(cells.batch, replaced, size) > 0, np.maximum(model.duration - kept, 0), 0)
        model.lost_overlap[:] = lost
        model.duration[:] -= lost

"""How far each kernel's estimated total and share may be from the truth."""

from typing import NamedTuple

import numpy as np

from vkpulse.analysis.arrays import first_known, ratio, rows_by_key, sum_by
from vkpulse.analysis.model import Model, tallies_of, timed_only_whole
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.analysis.verdict import student_t
from vkpulse.trace.ranks import distinct, numbered
from vkpulse.trace.tables import COLD, NONE, SERIALISED, Bools, Floats, Ints, Trace

ONE_SAMPLE_ERROR = 0.5  # the relative error assumed where a single sample says nothing of the spread
_FEWEST_LIKE_SAMPLES = 8
LEAST_ERROR = 0.01
_MOST_FOR_SKEW = 0.25
_UNEVEN_BIAS = 0.15  # by this part of it, a timestamp may add more to one kernel's spans than to the others'
_POOLED_SAMPLES = 2  # what the spread of all layouts counts for beside one's own


class Margins(NamedTuple):
    """Half the widths of 95% intervals."""

    total: Floats  # by kernel
    share: Floats
    shortfall: Floats  # by how much more a total may be too low
    busy: Floats  # by GPU


class _Errors(NamedTuple):
    """Half-widths in ns, one for each cause and kernel. Causes are independent, and each moves its kernels together."""

    cause: Ints
    kernel: Ints
    size: Floats


def batch_weights(trace: Trace, model: Model, sampled: Bools) -> Floats:
    """For a sampled batch: how many batches of its period it stands for."""
    has_work = trace.layouts.works[trace.batches.layout] > 0
    periods = model.span.shape[1]
    return ratio(sum_by(model.period, has_work, periods), sum_by(model.period, sampled, periods), 1.0)[model.period]


def margins_of(trace: Trace, model: Model, timeline: Timeline, selection: Selection) -> Margins:
    sites, gpu, kernels, gpus = trace.sites, trace.kernel_gpus, len(trace.kernels), len(trace.gpus)
    estimated, total = (sum_by(sites.kernel, column, kernels) for column in (selection.estimated, selection.total))
    of_total, of_share, of_busy = np.zeros(kernels), np.zeros(kernels), np.zeros(gpus)
    if not estimated.any():
        return Margins(of_total, of_share, of_total, of_busy)

    gpu_total = np.maximum(sum_by(gpu, total, gpus), 1)[gpu]
    share = total / gpu_total
    every_kernel = np.arange(kernels)
    untimed_sets = sum_by(sites.kernel, (selection.count - selection.timed) * model.fraction, kernels)
    # Scaling to whole submits gives back to all kernels what a wrong bias took from some.
    is_scaled = sum_by(trace.batches.gpu, timed_only_whole(trace, model.whole), gpus) > 0
    sets_in_time = ratio(sum_by(gpu, untimed_sets, gpus), sum_by(gpu, estimated, gpus), 0.0)
    given_back = estimated * (is_scaled * sets_in_time)[gpu]
    for cause, kernel, size in (
        _Errors(every_kernel, every_kernel, _sampling_errors(trace, model, selection, estimated)),
        _Errors(every_kernel, every_kernel, _UNEVEN_BIAS * model.bias[gpu] * untimed_sets),
        _Errors(gpu, every_kernel, model.bias_doubt[gpu] * (untimed_sets - given_back)),
        _scale_errors(trace, model, selection),
    ):
        # A cause moves a share by what it adds to the kernel, less the kernel's share of all that it adds.
        together = sum_by(cause, size, 0)[cause]
        own = sum_by(kernel, size**2, kernels)
        on_gpu = sum_by(gpu[kernel], size * together, gpus)
        of_total += own
        of_share += own - 2 * share * sum_by(kernel, size * together, kernels) + share**2 * on_gpu[gpu]
        of_busy += on_gpu
    shortfall = _overrun(trace, timeline)[gpu] * estimated
    busy = np.sqrt(of_busy) + sum_by(gpu, shortfall, gpus)
    return Margins(np.sqrt(of_total), np.sqrt(np.maximum(of_share, 0)) / gpu_total, shortfall, busy)


def _overrun(trace: Trace, timeline: Timeline) -> Floats:
    """By GPU: the part of the estimates that runs into measured batches.

    That part is not counted, while an estimate that falls as much short leaves a gap. So totals may be low by as much.
    """
    batches, gpus = trace.batches, len(trace.gpus)
    untimed, overrun = batches.start == NONE, np.zeros(len(batches.gpu))
    for _, own in rows_by_key(batches.queue):
        rows = own[timeline.has_work[own]]
        overrun[rows[:-1]] = np.maximum(timeline.end[rows[:-1]] - timeline.start[rows[1:]], 0)
    beyond, placed = (sum_by(batches.gpu, time * untimed, gpus) for time in (overrun, timeline.end - timeline.start))
    return ratio(beyond, placed, 0.0)


def _sampling_errors(trace: Trace, model: Model, selection: Selection, estimated: Floats) -> Floats:
    """Executions in one batch run under the same clocks and caches, so a batch counts as one sample."""
    sites, cells, kernels = trace.sites, trace.cells, len(trace.kernels)

    # A sample is compared with the mean of its like: the same site, timed the same way.
    serialised = cells.flags & SERIALISED != 0
    usable = (cells.flags & COLD == 0) & (serialised != model.measured[sites.overlap_set[cells.site]])
    site, batch, count, time = (column[usable] for column in (cells.site, cells.batch, cells.count, cells.time))
    of_site = sum_by(site, None, len(sites.kernel))
    mean = ratio(sum_by(site, time, len(sites.kernel)), sum_by(site, count, len(sites.kernel)), 0.0)
    samples, sample = np.unique(batch.astype(np.int64) * kernels + sites.kernel[site], return_inverse=True)
    batch_of_sample, kernel = np.divmod(samples, kernels)
    expected = sum_by(sample, count * (mean * model.fraction)[site], len(samples))
    # That mean leans towards its own samples, the more the fewer they are.
    part = model.fraction * np.sqrt(ratio(of_site, of_site - 1, 1.0))
    excess = sum_by(sample, (time - count * mean[site]) * part[site], len(samples))
    error = ratio(excess, expected, 0.0)
    # Where waits tell how long batches take, the samples only divide that time.
    of_batch = ratio(sum_by(batch_of_sample, excess, 0), sum_by(batch_of_sample, expected, 0), 0.0)
    error -= of_batch[batch_of_sample] * ~np.isnan(model.wait_doubt[trace.batches.layout[batch_of_sample]])

    # A kernel's samples stand for the untimed batches of their period. A stretch that was timed in full has none.
    period = model.period[batch_of_sample]
    untimed = sum_by(model.period, (trace.batches.timed == 0) & (trace.layouts.works[trace.batches.layout] > 0), 0)
    _, peers = numbered(period * kernels + kernel)
    weight = (untimed[period] / sum_by(peers, None, 0)[peers] + 1e-3) * expected
    total_weight = sum_by(kernel, weight, kernels)
    effective = ratio(total_weight**2, sum_by(kernel, weight**2, kernels), 1.0)
    freedom = np.maximum(np.minimum(sum_by(kernel, None, kernels), 2 * effective) - 1, 0.5)
    variance = ratio(sum_by(kernel, weight * error**2, kernels), total_weight, 0.0)
    # What is estimated varies too, which counts where there is little of it.
    stood_for = ratio(estimated * sum_by(kernel, None, kernels), sum_by(kernel, expected, kernels), 1.0)
    sampling = student_t(freedom) * np.sqrt(variance * (1 / effective + 1 / np.maximum(stood_for, 1)))
    # Times that vary much have a long upper tail, and samples that miss it understate both the mean and the spread.
    sampling *= 1 + np.minimum(sampling, _MOST_FOR_SKEW)

    # A site with no spread of its own has that of its like.
    like = first_known(_spread_of_like_sets(trace, model)[sites.overlap_set], ONE_SAMPLE_ERROR)
    barely_sampled = np.select([of_site == 0, of_site == 1], [like, np.minimum(like, ONE_SAMPLE_ERROR)], 0)
    return np.hypot(
        estimated * np.maximum(sampling, LEAST_ERROR),
        np.sqrt(sum_by(sites.kernel, (barely_sampled * selection.estimated) ** 2, kernels)),
    )


def _spread_of_like_sets(trace: Trace, model: Model) -> Floats:
    """By overlap set: 95% of the spans of its like are within this part of their mean. NaN if few are known."""
    cells, sites, size = trace.cells, trace.sites, len(model.like)
    rows = np.flatnonzero(cells.flags & (SERIALISED | COLD) == 0)
    like, span = model.like[sites.overlap_set[cells.site[rows]]], cells.time[rows] / cells.count[rows]
    count = sum_by(like, None, size)
    mean = ratio(sum_by(like, span, size), count)
    variance = ratio(sum_by(like, (span - mean[like]) ** 2, size), count)
    # The members of a set share one span.
    samples = sum_by(like, 1 / sites.set_size[cells.site[rows]], size)
    spread = student_t(np.array(_FEWEST_LIKE_SAMPLES - 1.0)) * ratio(np.sqrt(variance), mean)
    return np.asarray(np.where(samples >= _FEWEST_LIKE_SAMPLES, spread, np.nan)[model.like])


def unexplained_by_kernel(trace: Trace, timeline: Timeline, selection: Selection) -> Floats:
    """Any kernel of a batch may be behind all of its unexplained wait."""
    rows = np.flatnonzero(selection.batches & (timeline.unexplained > 0))
    kind_of_batch, kind, _, site, _ = tallies_of(trace, trace.batches.layout[rows], np.zeros(len(rows), np.int64))
    size = max(len(trace.kernels), 1)
    kind, kernel = np.divmod(distinct((kind * size + trace.sites.kernel[site])[selection.sites[site]]), size)
    return sum_by(kernel, sum_by(kind_of_batch, timeline.unexplained[rows], 0)[kind], len(trace.kernels))


def _scale_errors(trace: Trace, model: Model, selection: Selection) -> _Errors:
    """A layout that is scaled to its own whole submits or waits is one cause. The rest of a GPU's share one."""
    sites, layouts, kernels = trace.sites, trace.layouts, len(trace.kernels)
    own_doubt, common_doubt = _scale_doubts(trace, model)
    rows = selection.batches & ~model.whole
    scales = sum_by(trace.batches.layout[rows], model.scale[rows], len(layouts.works))
    layout, site = np.repeat(np.arange(len(layouts.tallies)), layouts.tallies), layouts.tally_site
    executions = scales[layout] * layouts.tally_count
    estimated = executions * ratio(selection.estimated, sum_by(site, executions, len(sites.kernel)), 0.0)[site]

    kernel = sites.kernel[site]
    cause = np.where(np.isnan(own_doubt[layout]), trace.kernel_gpus[kernel], len(trace.gpus) + layout)
    pairs, pair = numbered(cause.astype(np.int64) * kernels + kernel)
    size = sum_by(pair, estimated * first_known(own_doubt, common_doubt)[layout], len(pairs))
    return _Errors(pairs // kernels, pairs % kernels, size)


def _scale_doubts(trace: Trace, model: Model) -> tuple[Floats, float]:
    """Relative errors: of each layout that has a scale of its own, and of the scale that the others borrow."""
    batches, layouts = trace.batches, len(trace.layouts.works)
    spanned = timed_only_whole(trace, model.whole) & (batches.open_time > 0) & (model.scale > 0)
    if spanned.sum() < 2:
        return model.wait_doubt, 0.0
    layout, scale, weight = batches.layout[spanned], model.scale[spanned], batches.open_time[spanned].astype(float)
    error = scale / np.average(scale, weights=weight) - 1
    factor = float(student_t(np.array(len(scale) - 1.0))) * np.sqrt(len(scale) / (len(scale) - 1))
    samples, pooled = sum_by(layout, None, layouts), np.average(error**2, weights=weight)
    variance = (sum_by(layout, error**2, layouts) + _POOLED_SAMPLES * pooled) / (samples + _POOLED_SAMPLES)
    own = first_known(model.wait_doubt, factor * np.sqrt(ratio(variance, _effective(trace, model, spanned))))
    return own, float(factor * np.linalg.norm(weight * error) / weight.sum())


def _effective(trace: Trace, model: Model, spanned: Bools) -> Floats:
    """By layout: how many equal samples its whole submits are worth. Some stand for more batches than others."""
    layout, layouts = trace.batches.layout, len(trace.layouts.works)
    _, kind = numbered(layout.astype(np.int64) * model.span.shape[1] + model.period)
    in_kind = sum_by(kind, spanned, 0)
    borrowing = ratio(sum_by(layout, in_kind[kind] == 0, layouts), sum_by(layout, spanned, layouts))
    weight = ratio(sum_by(kind, None, 0), in_kind)[kind[spanned]] + borrowing[layout[spanned]]
    return ratio(sum_by(layout[spanned], weight, layouts) ** 2, sum_by(layout[spanned], weight**2, layouts))

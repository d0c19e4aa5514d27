"""How far each kernel's estimated total may be from the truth."""

import numpy as np

from vkpulse.analysis.arrays import ratio, sum_by
from vkpulse.analysis.model import Model, tallies_of
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.analysis.verdict import t_quantile
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import COLD, NONE, SERIALISED, Bools, Floats, Trace

_ONE_SAMPLE = 0.5  # the relative error assumed where a single sample says nothing of the spread
_LEAST = 0.01
_DOUBT_OF_BIAS = 0.5


def batch_weights(trace: Trace, model: Model, sampled: Bools) -> Floats:
    """For a sampled batch: how many batches of its period it stands for."""
    has_work = trace.layouts.works[trace.batches.layout] > 0
    periods = model.span.shape[1]
    return ratio(sum_by(model.period, has_work, periods), sum_by(model.period, sampled, periods), 1.0)[model.period]


def margins(trace: Trace, model: Model, selection: Selection) -> Floats:
    """Half the width of each kernel's 95% interval.

    Executions in one batch run under the same clocks and caches, so a batch counts as one sample however many it holds.
    """
    sites, cells, kernels = trace.sites, trace.cells, len(trace.kernels)
    estimated = sum_by(sites.kernel, selection.estimated, kernels)
    if not estimated.any():
        return estimated

    # A sample is compared with the mean of its like: the same site, timed the same way.
    serialised = cells.flags & SERIALISED != 0
    usable = (cells.flags & COLD == 0) & (serialised != model.measured[sites.overlap_set[cells.site]])
    site, batch, count, time = (column[usable] for column in (cells.site, cells.batch, cells.count, cells.time))
    mean = ratio(sum_by(site, time, len(sites.kernel)), sum_by(site, count, len(sites.kernel)), 0.0)
    samples, sample = np.unique(batch.astype(np.int64) * kernels + sites.kernel[site], return_inverse=True)
    batch_of_sample, kernel = np.divmod(samples, kernels)
    expected = sum_by(sample, count * mean[site] * model.fraction[site], len(samples))
    error = ratio(sum_by(sample, time * model.fraction[site], len(samples)), expected, 1.0) - 1

    # The samples of a stretch that was timed in full stand for nothing else.
    weight = (batch_weights(trace, model, trace.batches.timed > 0)[batch_of_sample] - 1 + 1e-3) * expected
    total_weight = sum_by(kernel, weight, kernels)
    effective = ratio(total_weight**2, sum_by(kernel, weight**2, kernels), 1.0)
    freedom = np.maximum(np.minimum(sum_by(kernel, None, kernels), 2 * effective) - 1, 0.5)
    variance = ratio(sum_by(kernel, weight * error**2, kernels), total_weight, 0.0) * (1 + 1 / freedom)
    sampling = student_t(freedom) * np.sqrt(variance / effective)

    barely_sampled = sum_by(site, None, len(sites.kernel)) < 2
    untimed = sum_by(sites.kernel, (selection.count - selection.timed) / sites.set_size, kernels)
    bias = model.bias[trace.kernel_gpus]
    parts = [
        estimated * np.maximum(sampling, _LEAST),
        np.sqrt(sum_by(sites.kernel, (_ONE_SAMPLE * selection.estimated * barely_sampled) ** 2, kernels)),
        _DOUBT_OF_BIAS * bias * untimed,
        estimated * _scale_error(trace, model),
    ]
    combined: Floats = np.linalg.norm(parts, axis=0)
    return combined


def unexplained_by_kernel(trace: Trace, timeline: Timeline, selection: Selection) -> Floats:
    """Any kernel of a batch may be behind all of its unexplained wait."""
    rows = np.flatnonzero(selection.batches & (timeline.unexplained > 0))
    kind_of_batch, kind, _, site, _ = tallies_of(trace, trace.batches.layout[rows], np.zeros(len(rows), np.int64))
    size = max(len(trace.kernels), 1)
    kind, kernel = np.divmod(distinct((kind * size + trace.sites.kernel[site])[selection.sites[site]]), size)
    return sum_by(kernel, sum_by(kind_of_batch, timeline.unexplained[rows], 0)[kind], len(trace.kernels))


def _scale_error(trace: Trace, model: Model) -> float:
    """The relative error that comes from scaling the estimates to the spans of whole submits."""
    batches = trace.batches
    spanned = (batches.start != NONE) & (batches.timed == 0) & (batches.open_time > 0) & ~batches.has_first_execution
    if spanned.sum() < 2:
        return 0.0
    scale, weight = model.scale[spanned], batches.open_time[spanned].astype(float)
    mean = np.average(scale, weights=weight)
    spread = np.sqrt(np.sum((weight * (scale - mean)) ** 2)) / weight.sum() / max(mean, 1e-9)
    return float(spread * student_t(np.array(spanned.sum() - 1.0)))


def student_t(freedom: Floats) -> Floats:
    """The factor for a 95% interval. Tenths of a degree of freedom are fine enough, and few enough to remember."""
    quantiles: Floats = np.vectorize(t_quantile, [float])(np.round(freedom, 1), 0.95)
    return quantiles

"""Adds the work of thinned time to a report. docs/internals/methods.md describes the method."""

import numpy as np
from msgspec.structs import replace

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import first_known, ratio, sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.kernels import compile_times, skippable_variants, titles_of
from vkpulse.analysis.results import Usage
from vkpulse.analysis.verdict import student_t
from vkpulse.features.profile.results import DeviceResult, KernelResult, without_figures
from vkpulse.text import duration
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import COLD, Bools, Floats, Ints, Thinned, Trace

_ONE_STRETCH = 0.5  # the relative error assumed where nothing tells how stretches differ
_LEAST = 0.01


def summed_gaps(analysed: AnalysedTrace, thinned: Thinned) -> Bools:
    """Those whose sums belong to the phase. Sums know no labels."""
    phase = analysed.phase
    inside = (thinned.begin >= phase.start) & (thinned.end <= phase.end)
    return np.asarray(inside & ~thinned.unread & (analysed.label is None))


def thinned_draws(analysed: AnalysedTrace) -> int:
    thinned = analysed.trace.thinned
    return int(thinned.draws[summed_gaps(analysed, thinned)].sum()) if thinned else 0


def thinning_notices(analysed: AnalysedTrace) -> list[str]:
    if (thinned := analysed.trace.thinned) is None:
        return []
    phase, others = analysed.phase, ~summed_gaps(analysed, thinned)
    lacking = busy_time(*(times[others].clip(phase.start, phase.end) for times in (thinned.begin, thinned.end)))
    sentence = (
        f"All figures of this phase, counts too, leave out {duration(lacking)} that were thinned or not read. "
        "The sums of thinned time cannot be split by label or time."
    )
    return [sentence] if lacking else []


def left_out(analysed: AnalysedTrace) -> int:
    """The time in the phase of which no figure knows: it was not recorded, or has only sums that do not belong."""
    trace, phase = analysed.trace, analysed.phase
    summed = summed_gaps(analysed, trace.thinned) if trace.thinned else np.zeros(0, bool)
    return busy_time(*_missing_without(trace, summed).clip(phase.start, phase.end))


def _missing_without(trace: Trace, gaps: Bools) -> Ints:
    """The begins and the ends of the missing times, other than these gaps of thinning."""
    others = set(trace.missing)
    if thinned := trace.thinned:
        others -= set(zip(thinned.begin[gaps].tolist(), thinned.end[gaps].tolist(), strict=True))
    return np.array([*others], np.int64).reshape(-1, 2).T


def with_thinned(analysed: AnalysedTrace, device: DeviceResult) -> DeviceResult:
    trace, phase, steady = analysed.trace, analysed.phase, analysed.steady
    if (thinned := trace.thinned) is None or not (gaps := summed_gaps(analysed, thinned)).any():
        return device
    gpu, size, work = trace.row_of(device.gpu), len(trace.kernels), thinned.work
    own = trace.kernel_gpus == gpu
    count, amount, timed, time = (
        sum_by(work.kernel, column * gaps[work.gap], size) * own
        for column in (work.executions, work.amount, work.timed, work.time)
    )
    kept_count, kept_total, kept_warm, kept_steady = (
        sum_by(trace.sites.kernel, column, size) * own
        for column in (phase.count, phase.total, phase.total - phase.warm_up, steady.total - steady.warm_up)
    )
    factor, error = _compare_stretches(analysed, thinned, gaps)
    kept_mean = ratio(kept_warm, kept_count)
    mean = first_known(kept_mean * factor, ratio(time, timed), kept_mean, 0.0)
    # Where nearly all were timed alone, those times stand. Elsewhere timing them alone may have cost overlap.
    is_measured = (timed >= 0.9 * count) & (len(distinct(trace.batches.queue[trace.batches.gpu == gpu])) == 1)
    guessed = np.where(is_measured, np.maximum(count - timed, 0), count) * mean
    more = guessed + time * is_measured

    results = {result.kernel.id: result for result in device.kernels}
    kept = [results.get(kernel.id) if on_gpu else None for kernel, on_gpu in zip(trace.kernels, own, strict=True)]
    below, above = np.array([_margins(result) for result in kept]).reshape(-1, 2).T
    doubt = guessed * np.hypot(error, ratio(below, kept_total, 0.0))
    total, margin = kept_total + more, below + doubt
    gpu_total, gpu_steady = max(total.sum(), 1), (kept_steady + more).sum()
    share = total / gpu_total
    others = np.sqrt(np.maximum((margin**2).sum() - margin**2, 0))
    share_margin = np.hypot((1 - share) * margin, share * others) / gpu_total

    titles, compiles = titles_of(trace), compile_times(trace)
    skippable = set(trace.variants.kernel[skippable_variants(trace)].tolist())
    for row, kernel in enumerate(trace.kernels):
        if not kept[row] and not count[row]:
            continue
        result = kept[row] or without_figures(kernel, titles[row], compiles.get(row))
        results[kernel.id] = result = replace(
            result,
            count=result.count + round(count[row]),
            thinned=round(count[row]),
            maybe_skipped=result.maybe_skipped + round(count[row]) * (row in skippable),
            amount=result.amount + round(amount[row]),
        )
        if result.total is not None or total[row]:
            bounds = np.clip([share[row] - share_margin[row], share[row] + share_margin[row]], 0, 1).tolist()
            results[kernel.id] = replace(
                result,
                total=round(total[row]),
                total_interval=(round(max(total[row] - margin[row], 0)), round(total[row] + above[row] + doubt[row]))
                if result.total_interval or guessed[row]
                else None,
                share=float(share[row]),
                share_interval=(bounds[0], bounds[1]) if share_margin[row] else None,
                steady_share=float((kept_steady + more)[row] / gpu_steady) if gpu_steady else None,
            )

    submits = thinned.submits
    own_submits = submits.calls * (gaps[submits.gap] & (submits.gpu == gpu))
    worked = sum_by(submits.gap, own_submits, len(gaps)) > 0
    # Where a recording had a gap of its own, nothing says that the GPU was idle.
    begins, ends = _missing_without(trace, np.ones_like(gaps))
    length = busy_time(np.append(begins, thinned.begin[worked]), np.append(ends, thinned.end[worked]))
    length -= busy_time(begins, ends)
    more_submits = own_submits.sum() / max(device.submits, 1)
    # Without timestamps, busy time goes by the submits.
    growth = more.sum() / kept_warm.sum() if kept_warm.any() else more_submits
    busy = round(min(growth * max(device.usage.busy - (kept_total - kept_warm).sum(), 0), length))

    def widened(usage: Usage) -> Usage:
        return replace(usage, busy=usage.busy + busy, idle=usage.idle + length - busy)

    return replace(
        _with_idle_causes(device, length - busy, more_submits),
        estimated=True,
        submits=device.submits + int(own_submits.sum()),
        usage=widened(device.usage),
        steady=device.steady and widened(device.steady),
        busy_margin=round(float(np.linalg.norm(margin))),
        kernels=sorted(results.values(), key=lambda result: (-(result.total or 0), -result.count)),
    )


def _with_idle_causes(device: DeviceResult, more_idle: int, more_submits: float) -> DeviceResult:
    """Stretches are cut by bytes, so the kept ones miss most long pauses. These are what the other causes leave."""
    causes, trips = device.idle_by_cause, device.round_trips
    for_cpu = causes.get("cpu", 0)
    others = max((device.steady or device.usage).idle - for_cpu, 0)
    growth = min(more_submits, more_idle / max(others, 1))
    for_cpu += round(more_idle - growth * others)
    in_trips = min(round(trips.time * (1 + more_submits)), for_cpu)
    return replace(
        device,
        idle_by_cause={cause: round(time * (1 + growth)) for cause, time in causes.items()} | {"cpu": for_cpu},
        round_trips=replace(trips, count=round(trips.count * (1 + more_submits)), time=in_trips),
    )


def _margins(result: KernelResult | None) -> tuple[int, int]:
    if result is None or result.total is None or result.total_interval is None:
        return 0, 0
    return result.total - result.total_interval[0], result.total_interval[1] - result.total


def _compare_stretches(analysed: AnalysedTrace, thinned: Thinned, gaps: Bools) -> tuple[Floats, Floats]:
    """By kernel: its mean time in the gaps over that in the detail, and the relative error of this.

    Each stretch of detail stands for the gaps on both sides of it. The factor is NaN where none has a warm sample.
    """
    trace, cells, size, work = analysed.trace, analysed.phase.cells, len(analysed.trace.kernels), thinned.work
    time, _ = analysed.model.shares(trace, cells.batch, cells.site, cells.flags, cells.count, cells.time)
    warm, ends = cells.flags & COLD == 0, np.sort(thinned.end[thinned.end > thinned.begin])
    stretch = np.searchsorted(ends, trace.batches.submitted, side="right")
    keys, group = np.unique(
        stretch[cells.batch[warm]] * size + trace.sites.kernel[cells.site[warm]], return_inverse=True
    )
    kernel, means = keys % size, ratio(sum_by(group, time[warm], 0), sum_by(group, cells.count[warm], 0), 0.0)

    weight = np.full(len(keys), 1e-6)
    before = np.searchsorted(ends, thinned.end[work.gap]) * size + work.kernel
    for beside in (before, before + size):
        found = np.isin(beside, keys) & gaps[work.gap]
        weight += sum_by(np.searchsorted(keys, beside[found]), work.executions[found], len(keys))

    def mean_by(weights: Floats) -> Floats:
        return ratio(sum_by(kernel, weights * means, size), sum_by(kernel, weights, size))

    mean, weights = mean_by(weight), sum_by(kernel, weight, size)
    effective = ratio(weights**2, sum_by(kernel, weight**2, size), 1.0)
    freedom = np.maximum(effective - 1, 1)
    variance = ratio(sum_by(kernel, weight * (means - mean[kernel]) ** 2, size), weights, 0.0)
    error = ratio(student_t(freedom) * np.sqrt(variance / freedom), np.nan_to_num(mean), 0.0)
    factor = ratio(mean, mean_by(sum_by(stretch, analysed.phase.batches, 0)[keys // size]))
    return factor, np.where(effective > 1.5, np.maximum(error, _LEAST), _ONE_STRETCH)

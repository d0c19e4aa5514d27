"""What a GPU's counters say about a run. The structs give a device's `counters` in `report --json`."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.intervals import Cover
from vkpulse.analysis.kernels import titles_of
from vkpulse.trace.counters import COLUMNS, CounterSamples, counters_in
from vkpulse.trace.tables import ALONE, COLD, NOT_KERNEL_TIME, Bools, Floats, Ints

MOST_OTHER_WORK = 0.05  # beyond it, kernels get no figures

_STEPS = 2400
_WARPS, _IDLE = 4, 0.1  # a column, and its percentage
# CUPTI and the layer each relate the GPU's clock to the CPU's, and need not agree exactly.
_MARGIN_NS, _IDLE_MARGIN_NS = 50_000, 1_000_000
_FEWEST_SAMPLES = 3


class Use(Struct, frozen=True):
    """Means over time, in the order of the trace's columns. Shares are of the peak; None is unknown."""

    read_bytes_per_second: float | None
    written_bytes_per_second: float | None
    dram: float | None
    issue: float | None
    warp_slots: float | None
    tensor: float | None


class KernelUse(Struct, frozen=True):
    name: str
    executions: int  # that held a whole sample
    sampled_ns: int
    mean: Use


@dataclass(frozen=True, eq=False)
class Tracks:
    """By column, at even steps; NaN where most of a step has no samples."""

    start: int
    end: int
    values: Floats


class Counters(Struct, frozen=True):
    interval_ns: int  # the median length of a sample
    coverage: float  # the share of the time from the first batch to the last that has samples
    mean: Use  # over that time
    highest: Use  # in any one sample
    other_work: float | None  # of the time in which the program had nothing in flight, the share with running warps
    kernels: list[KernelUse]  # the most sampled first
    tracks: Tracks


def _use(values: Floats) -> Use:
    scaled = values / np.array([1, 1, 100, 100, 100, 100])
    return Use(*(None if np.isnan(each) else float(f"{each:.4g}") for each in scaled.tolist()))


def _mean(samples: CounterSamples, rows: Ints | Bools) -> Use:
    lengths = (samples.end - samples.start)[rows]
    return _use(lengths @ samples.values[rows] / lengths.sum(dtype=float))


def tracks_of(samples: CounterSamples, start: int, end: int, steps: int = _STEPS) -> Tracks:
    edges, lengths = np.linspace(start, end, steps + 1), (samples.end - samples.start).astype(float)
    times = np.stack([samples.start, samples.end], axis=1).ravel()

    def by_step(amounts: Floats) -> Floats:
        reached = np.cumsum(np.stack([np.zeros(len(amounts)), amounts], axis=1).ravel())
        return np.asarray(np.diff(np.interp(edges, times, reached)))

    values = np.full((COLUMNS, steps), np.nan)
    for column, own in enumerate(samples.values.T if len(times) else ()):
        known = by_step(lengths * ~np.isnan(own))
        np.divide(by_step(lengths * np.nan_to_num(own)), known, values[column], where=2 * known > np.diff(edges))
    return Tracks(start, end, values)


def summarise_counters(analysed: AnalysedTrace, gpu: int) -> Counters | None:
    trace, timeline = analysed.trace, analysed.timeline
    samples, working = counters_in(trace).get(gpu), timeline.has_work & (trace.batches.gpu == gpu)
    if samples is None or not (chosen := working & analysed.phase.batches).any():
        return None
    first = max(int(timeline.earliest[chosen].min()), analysed.phase.start)
    last = min(int(timeline.latest[chosen].max()), analysed.phase.end)
    if last <= first or not (during := (samples.end > first) & (samples.start < last)).any():
        return None
    other_work = _other_work(analysed, samples, working)
    return Counters(
        interval_ns=int(np.median((samples.end - samples.start)[during])),
        coverage=round(float(Cover.of(samples.start, samples.end).fractions(np.array([first, last]))[0]), 3),
        mean=_mean(samples, during),
        highest=_use(np.fmax.reduce(samples.values[during])),
        other_work=other_work,
        kernels=[] if (other_work or 0) > MOST_OTHER_WORK else _by_kernel(analysed, samples, gpu, working),
        tracks=tracks_of(samples, first, last),
    )


def _other_work(analysed: AnalysedTrace, samples: CounterSamples, working: Bools) -> float | None:
    """Clocks that disagree show up here too, since the program's own work then falls into its pauses."""
    timeline, (gaps_from, gaps_to) = analysed.timeline, analysed.trace.holes
    in_flight = Cover.of(np.append(timeline.earliest[working], gaps_from), np.append(timeline.latest[working], gaps_to))
    idle = in_flight.between(samples.start - _IDLE_MARGIN_NS, samples.end + _IDLE_MARGIN_NS) == 0
    idle &= ~np.isnan(warps := samples.values[:, _WARPS])
    if idle.sum() < _FEWEST_SAMPLES:
        return None
    return round(float(np.average(warps[idle] > _IDLE, weights=(samples.end - samples.start)[idle])), 3)


def _by_kernel(analysed: AnalysedTrace, samples: CounterSamples, gpu: int, working: Bools) -> list[KernelUse]:
    """From the samples that lie well inside an execution that was timed alone, with no other queue's work in flight."""
    trace, timeline, executions = analysed.trace, analysed.timeline, analysed.trace.executions
    margin = _MARGIN_NS + trace.gpus[gpu].clock_uncertainty
    usable = (executions.flags & (ALONE | COLD | NOT_KERNEL_TIME) == ALONE) & (executions.duration > 2 * margin)
    if analysed.phase.executions is not None:
        usable &= analysed.phase.executions
    rows = np.flatnonzero(usable & working[executions.batch])
    start = trace.batches.start[executions.batch[rows]] + executions.offset[rows]
    end, undisturbed = start + executions.duration[rows], np.zeros(len(rows), bool)
    for queue, own in rows_by_key(trace.batches.queue[executions.batch[rows]]):
        others = working & (trace.batches.queue != queue)
        undisturbed[own] = (
            Cover.of(timeline.earliest[others], timeline.latest[others]).between(start[own], end[own]) == 0
        )
    first, stop = np.searchsorted(samples.start, start + margin), np.searchsorted(samples.end, end - margin, "right")
    held = np.flatnonzero(undisturbed & (stop > first))

    found, titles, lengths = [], titles_of(trace), samples.end - samples.start
    for kernel, own in rows_by_key(trace.sites.kernel[executions.site[rows[held]]]):
        bounds = (np.bincount(edge[held[own]], minlength=len(lengths) + 1) for edge in (first, stop))
        inside = np.flatnonzero(np.cumsum(np.subtract(*bounds)))
        if len(inside) >= _FEWEST_SAMPLES:
            found.append(KernelUse(titles[kernel], len(own), int(lengths[inside].sum()), _mean(samples, inside)))
    return sorted(found, key=lambda each: -each.sampled_ns)

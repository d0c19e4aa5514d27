"""Puts a report together."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vkpulse.analysis.arrays import median
from vkpulse.analysis.idle import (
    bubble_places,
    find_bubbles,
    find_stalls,
    longest_bubbles,
    main_idle_cause,
    measure_usage,
)
from vkpulse.analysis.kernels import kernel_results, match_kernels, titles_of
from vkpulse.analysis.model import Model, fit_model
from vkpulse.analysis.phase import FOREVER, Phase, sites_in_label, time_window
from vkpulse.analysis.results import DeviceResult, KernelResult, Report
from vkpulse.analysis.samples import collect_samples
from vkpulse.analysis.selection import Selection, select
from vkpulse.analysis.timeline import Timeline, place_batches, processes_of
from vkpulse.features.profile.barriers import barrier_costs
from vkpulse.features.profile.creations import creations_of
from vkpulse.features.profile.labels import label_tree
from vkpulse.features.profile.latencies import submit_kinds, submit_latencies
from vkpulse.features.profile.lost_devices import device_losses
from vkpulse.features.profile.nsight import nsight_target
from vkpulse.features.profile.overlap import overlap_groups, profiling_cost, uncorrected
from vkpulse.features.profile.startup import describe_startup, steady_state_begins
from vkpulse.features.profile.unrecorded import with_unrecorded
from vkpulse.features.sensors.analysis import vitals_of
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Bools, Trace

_WHOLE_RUN = Phase()


@dataclass(frozen=True, eq=False)
class AnalysedTrace:
    trace: Trace
    model: Model
    timeline: Timeline
    phase: Selection
    steady: Selection  # the part of the phase after start-up
    steady_from: int
    kernels: list[KernelResult]


def analyse(trace: Trace, phase: Phase = _WHOLE_RUN, kernel: str | None = None) -> Report:
    """With `kernel` (a name, a glob or an id prefix), only those kernels are listed; shares stay those of all."""
    return report_of(analyse_trace(trace, phase), phase, kernel)


def report_of(analysed: AnalysedTrace, phase: Phase = _WHOLE_RUN, kernel: str | None = None) -> Report:
    trace = analysed.trace
    unrecorded = trace.unrecorded if phase == _WHOLE_RUN else None
    used = {
        *distinct(trace.batches.gpu).tolist(),
        *(np.flatnonzero(unrecorded.submits).tolist() if unrecorded else ()),
    }
    devices = [replace(_device(analysed, gpu), phase=phase) for gpu in sorted(used) or range(len(trace.gpus))]
    if unrecorded:
        devices = [with_unrecorded(trace, device) for device in devices]
    if kernel is not None:
        wanted = {match.id for match in match_kernels(trace, kernel)}
        devices = [_narrowed(analysed, device, wanted) for device in devices]
    if any(own.trials or own.obstacles or own.executables for own in trace.kernels):
        from vkpulse.features.profile.details import with_details  # slow to import, and seldom needed

        devices = [replace(d, kernels=[with_details(trace, result) for result in d.kernels]) for d in devices]
    is_pass = np.array([kernel.kind == "pass" for kernel in trace.kernels], bool)[trace.sites.kernel]
    report = Report(
        processes=trace.processes,
        phase=phase,
        kernel_pattern=kernel,
        modes=trace.modes,
        budget=trace.budget,
        complete=trace.complete,
        dropped=trace.dropped,
        notices=trace.notices,
        submits=sum(device.submits for device in devices),
        draws=round((analysed.phase.count * trace.sites.amount)[is_pass].sum())
        + (unrecorded.draws if unrecorded else 0),
        cost=profiling_cost(trace, analysed.model),
        devices=devices,
        lost_devices=device_losses(trace),
    )
    return _with_frames(report, analysed) if trace.frames or trace.geometry else report


def _with_frames(report: Report, analysed: AnalysedTrace) -> Report:
    """A label picks passes, but cannot pick a part of a frame."""
    from vkpulse.features.frames.analysis import analyse_frames
    from vkpulse.features.frames.geometry import analyse_geometry

    trace, window = analysed.trace, (analysed.phase.start, analysed.phase.end)
    frames = analyse_frames(trace, trace.frames, analysed.timeline, window) if trace.frames else None
    if not trace.geometry:
        return replace(report, frames=frames)
    listed = {id(result.kernel) for device in report.devices for result in device.kernels}
    kernels = np.array([id(kernel) in listed for kernel in trace.kernels], bool)
    geometry = analyse_geometry(trace, trace.geometry, window, kernels, frames)
    if report.kernel_pattern is not None or report.phase.label is not None:
        geometry = replace(geometry, frame=None)
    return replace(report, frames=frames, geometry=geometry)


def analyse_trace(trace: Trace, phase: Phase = _WHOLE_RUN) -> AnalysedTrace:
    model = fit_model(trace)
    timeline = place_batches(trace, model)
    chosen = select(trace, model, timeline, (0, FOREVER), sites_in_label(trace, None))
    steady_from = steady_state_begins(trace, timeline, chosen)
    window = time_window(phase, steady_from)
    if window != (0, FOREVER):
        model = fit_model(trace, window)
        timeline = place_batches(trace, model)
    if phase != _WHOLE_RUN:
        chosen = select(trace, model, timeline, window, sites_in_label(trace, phase.label))
    steady = select(trace, model, timeline, (max(window[0], steady_from), window[1]), chosen.sites)
    kernels = kernel_results(trace, model, timeline, chosen, steady, collect_samples(trace, model, timeline, chosen))
    return AnalysedTrace(trace, model, timeline, chosen, steady, steady_from, kernels)


def _narrowed(analysed: AnalysedTrace, device: DeviceResult, wanted: set[str]) -> DeviceResult:
    kernels = [
        replace(result, nsight=nsight_target(analysed.trace, analysed.phase, result.kernel))
        for result in device.kernels
        if result.kernel.id in wanted
    ]
    return replace(device, kernels=kernels)


def _device(analysed: AnalysedTrace, gpu: int) -> DeviceResult:
    trace, model, timeline, phase = analysed.trace, analysed.model, analysed.timeline, analysed.phase
    batches, cells = trace.batches, phase.cells
    on_gpu = batches.gpu == gpu
    chosen = phase.batches & on_gpu
    working = chosen & timeline.has_work
    steady_work = analysed.steady.batches & working
    sites_on_gpu = trace.kernel_gpus[trace.sites.kernel] == gpu
    # What is left after start-up may be no more than reading the results back.
    has_steady_state = steady_work.any() and all(
        2 * later[sites_on_gpu].sum() >= whole[sites_on_gpu].sum()
        for later, whole in ((analysed.steady.count, phase.count), (analysed.steady.total, phase.total - phase.warm_up))
    )
    has_startup = has_steady_state and bool((working & ~steady_work).any())

    kernels = [result for result in analysed.kernels if result.kernel.gpu == gpu]
    titles = titles_of(trace)
    site_titles: list[str | None] = [*(titles[kernel] for kernel in trace.sites.kernel.tolist()), None]
    stamp_gap = median(batches.stamp_gap[on_gpu & (batches.stamp_gap != NONE)])
    stalls = find_stalls(trace, gpu, stamp_gap or 0)
    bubbles = find_bubbles(trace, timeline, phase, gpu, stalls)
    submits = int((chosen & batches.first_of_call).sum())
    has_clock = np.array([queue.timestamp_bits > 0 for queue in trace.queues], bool)[batches.queue]
    return DeviceResult(
        gpu=trace.gpus[gpu],
        has_timestamps=any(queue.timestamp_bits for queue in trace.queues if queue.gpu == gpu),
        estimated=bool((working & ~timeline.from_cpu & (batches.start == NONE)).any()),
        submits=submits,
        usage=measure_usage(trace, timeline, phase, gpu, stalls),
        steady=measure_usage(trace, timeline, analysed.steady, gpu, stalls) if has_startup else None,
        startup=describe_startup(
            trace, gpu, analysed.steady_from, (phase.warm_up - analysed.steady.warm_up)[sites_on_gpu].sum()
        )
        if has_startup
        else None,
        kernels=kernels,
        labels=label_tree(trace, phase, sites_on_gpu),
        groups=overlap_groups(trace, model, phase, gpu, titles),
        barriers=barrier_costs(trace, phase, analysed.steady if has_steady_state else phase, gpu, stamp_gap, titles),
        bubbles=longest_bubbles(bubbles, site_titles),
        bubble_places=bubble_places(trace, bubbles, site_titles, analysed.steady_from if has_startup else 0),
        latencies=submit_latencies(trace, timeline, chosen),
        submit_kinds=submit_kinds(trace, timeline, chosen, titles),
        stamp_gap=stamp_gap,
        uncorrected_serialised=int(
            cells.count[uncorrected(trace, model, cells.site, cells.flags) & on_gpu[cells.batch]].sum()
        ),
        unfinished=int((working & _unfinished(trace)).sum()),
        untimeable=int(trace.layouts.works[batches.layout[working & ~has_clock]].sum()),
        unexplained_wait=int(timeline.unexplained[chosen].sum()),
        busy_margin=round(
            math.hypot(*(k.total - k.total_interval[0] for k in kernels if k.total and k.total_interval))
        ),
        main_idle_cause=main_idle_cause(trace, timeline, analysed.steady if has_startup else phase, gpu, stalls),
        vitals=vitals_of(trace, trace.vitals, timeline, gpu, (phase.start, phase.end)) if trace.vitals else None,
        creations=creations_of(trace, timeline, phase, gpu, bubbles, kernels),
    )


def _unfinished(trace: Trace) -> Bools:
    """Untimed batches after which their process saw nothing end."""
    batches, process = trace.batches, processes_of(trace)
    last_seen = np.full(len(trace.processes) + 1, NONE)
    np.maximum.at(last_seen, process, batches.seen)
    return np.asarray((batches.start == NONE) & (batches.submitted > last_seen[process]))

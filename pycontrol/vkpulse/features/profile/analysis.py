"""Puts a report together."""

import dataclasses
import os

import numpy as np
from msgspec.structs import asdict, replace

from vkpulse.analysis.analysed import AnalysedTrace, analyse_trace
from vkpulse.analysis.idle import (
    bubble_places,
    find_bubbles,
    find_stalls,
    idle_by_cause,
    longest_bubbles,
    measure_usage,
    typical_stamp_gap,
)
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.kernels import compile_times, kernel_results, match_kernels, skippable_variants, titles_of
from vkpulse.analysis.model import batches_with_clock
from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.analysis.samples import collect_samples
from vkpulse.analysis.selection import Selection, select
from vkpulse.analysis.timeline import processes_of
from vkpulse.analysis.uncertainty import margins_of
from vkpulse.errors import VkpulseError
from vkpulse.features import FEATURES, Feature, Scope
from vkpulse.features.profile.breakdowns import label_tree, overlap_sets, profiling_cost, uncorrected
from vkpulse.features.profile.creations import creations_of
from vkpulse.features.profile.findings import has_verdict
from vkpulse.features.profile.lost_devices import device_losses
from vkpulse.features.profile.nsight import nsight_target
from vkpulse.features.profile.results import DeviceResult, KernelResult, Period, Report, Startup, without_figures
from vkpulse.features.profile.thinned import left_out, thinned_draws, thinning_notices, with_thinned
from vkpulse.features.profile.waiting import barrier_costs, round_trips, submit_kinds, submit_latencies
from vkpulse.trace import open_trace
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Bools, Kernel, Trace, Unrecorded

_ALL_BUT_START_UP = 0.995  # from here on, leaving start-up out would change no figure enough to show
_MEMORY = 800_000_000


def open_for_report(path: str | os.PathLike[str], phase: Phase = WHOLE_RUN) -> Trace:
    """No more than the phase needs, and than leaves the report under a gigabyte of memory."""
    return open_trace(path, *phase.needed, memory=_MEMORY)


def analyse(trace: Trace, phase: Phase = WHOLE_RUN, kernel: str | None = None) -> Report:
    """With `kernel` (a name, a glob or an id prefix), only those kernels are listed; shares stay those of all."""
    analysed = analyse_trace(trace, phase)
    report = report_of(analysed, phase, kernel)
    return with_periods(analysed, report) if kernel is None else report


def with_periods(analysed: AnalysedTrace, report: Report) -> Report:
    """Adds the figures of the one-screen report."""
    report = replace(report, devices=[_with_period(analysed, report, device) for device in report.devices])
    if not (report.frames and has_verdict(report)):
        return report
    from vkpulse.features.frames.report import with_culprit

    # The verdict stands above the table of that period, so it names a pipeline by the same figures.
    frames = with_culprit(report.frames, report.devices[0].in_period.kernels)
    return replace(report, features=report.features | {"frames": report.features["frames"]._replace(frames=frames)})


def _with_period(analysed: AnalysedTrace, report: Report, device: DeviceResult) -> DeviceResult:
    """The period is that of the frames' figures; or else what follows start-up, as in the steady shares."""
    trace, usage, steady = analysed.trace, device.usage, device.steady
    if any(kernel.unrecorded or kernel.thinned for kernel in device.kernels):
        return device  # only the whole run has exact counts
    if report.frames and has_verdict(report):
        frames = report.frames.table
        window = max(int(frames.start[frames.whole][0]), analysed.phase.start), int(frames.end[frames.whole][-1])
        figures = _figures_of(
            analysed, select(trace, analysed.model, analysed.timeline, window, analysed.phase.sites), device
        )
        return replace(device, period=Period("frames", *window, figures))
    if not steady or (
        steady.busy >= _ALL_BUT_START_UP * usage.busy
        and steady.busy + steady.idle >= _ALL_BUT_START_UP * (usage.busy + usage.idle)
    ):
        return device
    chosen = analysed.steady
    warm = dataclasses.replace(chosen, total=chosen.total - chosen.warm_up, warm_up=0 * chosen.warm_up)
    working = analysed.timeline.has_work & (trace.batches.gpu == trace.row_of(device.gpu))
    end = min(int(analysed.timeline.end[working].max()), chosen.end)
    return replace(device, period=Period("steady", chosen.start, end, _figures_of(analysed, warm, device)))


def _figures_of(analysed: AnalysedTrace, chosen: Selection, device: DeviceResult) -> DeviceResult:
    trace, model, timeline = analysed.trace, analysed.model, analysed.timeline
    samples, margins = collect_samples(trace, model, timeline, chosen), margins_of(trace, model, timeline, chosen)
    kernels = kernel_results(trace, model, timeline, chosen, chosen, samples, margins)
    narrowed = dataclasses.replace(analysed, phase=chosen, steady=chosen, kernels=kernels, margins=margins)
    return _with_draws(narrowed, _device(narrowed, trace.row_of(device.gpu)))


def report_of(analysed: AnalysedTrace, phase: Phase = WHOLE_RUN, kernel: str | None = None) -> Report:
    trace = analysed.trace
    unrecorded = trace.unrecorded if phase == WHOLE_RUN else None
    used = {
        *distinct(trace.batches.gpu).tolist(),
        *(np.flatnonzero(unrecorded.submits).tolist() if unrecorded else ()),
        *(distinct(trace.thinned.submits.gpu).tolist() if trace.thinned else ()),
    }
    devices = [with_thinned(analysed, _device(analysed, gpu)) for gpu in sorted(used) or range(len(trace.gpus))]
    if unrecorded:
        devices = [with_unrecorded(trace, device) for device in devices]
    devices = [_with_draws(analysed, device, is_whole_run=phase == WHOLE_RUN) for device in devices]
    devices = [_with_uncounted(trace, device) for device in devices]
    if kernel is not None:
        wanted = {match.id for match in match_kernels(trace, kernel)}
        devices = [_narrowed(analysed, device, wanted) for device in devices]
    devices = [_with_features(analysed, device) for device in devices]
    listed = [result for device in devices for result in device.kernels]
    narrowed = kernel is not None or phase.label is not None
    is_pass = np.array([kernel.kind == "pass" for kernel in trace.kernels], bool)[trace.sites.kernel]
    return Report(
        processes=trace.processes,
        phase=phase,
        kernel_pattern=kernel,
        modes=trace.modes,
        budget=trace.budget,
        complete=trace.complete,
        dropped=trace.dropped,
        notices=trace.notices + thinning_notices(analysed),
        submits=sum(device.submits for device in devices),
        draws=round((analysed.phase.count * trace.sites.amount)[is_pass].sum())
        + thinned_draws(analysed)
        + (unrecorded.draws if unrecorded else 0),
        cost=profiling_cost(trace, analysed.model),
        devices=devices,
        lost_devices=device_losses(trace),
        features={
            feature.name: result
            for feature in _features_of(trace, "run")
            if (result := feature.module.analyse(analysed, listed, narrowed)) is not None
        },
    )


def _with_missing_draws(result: KernelResult, by_id: dict[str, KernelResult], is_whole_run: bool) -> KernelResult:
    """Those in passes that were thinned or not recorded: by the layer's own count, or else as in the other passes."""
    passes = [by_id[id_] for id_ in result.drawn.passes] if result.drawn else []
    thinned, missing = sum(each.thinned for each in passes), sum(each.thinned + each.unrecorded for each in passes)
    if not missing:
        return result
    more = round(result.count * missing / max(sum(each.count for each in passes) - missing, 1))
    if is_whole_run and result.kernel.pipeline_counts:
        more = result.kernel.executed - result.count
    in_sums = round(more * thinned / missing)
    return replace(result, count=result.count + more, thinned=in_sums, unrecorded=more - in_sums)


def _with_draws(analysed: AnalysedTrace, device: DeviceResult, *, is_whole_run: bool = False) -> DeviceResult:
    trace = analysed.trace
    if not trace.draws:
        return device
    from vkpulse.features.draws.figures import divided
    from vkpulse.features.draws.parts import labelled_parts

    gpu, kernels = trace.row_of(device.gpu), divided(analysed, device.kernels, KernelResult)
    by_id = {result.kernel.id: result for result in kernels}
    device = replace(device, kernels=[_with_missing_draws(result, by_id, is_whole_run) for result in kernels])
    if is_whole_run and (trace.unrecorded or trace.thinned):
        unseen = np.array([k.executed * (k.kind == "draw" and k.id not in by_id) for k in trace.kernels], np.int64)
        counted = Unrecorded(unseen, np.zeros(len(trace.gpus), np.int64), 0)
        device = with_unrecorded(dataclasses.replace(trace, unrecorded=counted), device)
    sites = trace.kernel_gpus[trace.sites.kernel] == gpu
    return replace(device, labels=label_tree(trace, analysed.phase, sites, labelled_parts(analysed, gpu)))


def _with_uncounted(trace: Trace, device: DeviceResult) -> DeviceResult:
    gpu, listed = trace.row_of(device.gpu), {each.kernel.id for each in device.kernels}
    chosen = {row: each for row, each in enumerate(trace.kernels) if each.is_used and not each.executed}
    if not chosen:
        return device
    titles, compiles = titles_of(trace), compile_times(trace)
    uncounted = [
        replace(without_figures(kernel, titles[row], compiles.get(row)), is_counted=False)
        for row, kernel in chosen.items()
        if kernel.gpu == gpu and kernel.id not in listed
    ]
    return replace(device, uncounted=uncounted)


def _features_of(trace: Trace, scope: Scope) -> list[Feature]:
    return [feature for feature in FEATURES if feature.scope == scope and feature.has_data(trace)]


def _with_features(analysed: AnalysedTrace, device: DeviceResult) -> DeviceResult:
    trace = analysed.trace
    of_kernels = _features_of(trace, "kernel")

    def with_own(kernel: KernelResult) -> KernelResult:
        results, obstacles = {}, list(kernel.kernel.obstacles)
        for feature in of_kernels:
            try:
                if (result := feature.module.analyse(analysed, kernel)) is not None:
                    results[feature.name] = result
            except VkpulseError as error:
                obstacles.append(str(error).rstrip("."))
        return replace(kernel, features=results, obstacles=tuple(obstacles))

    features = {
        feature.name: result
        for feature in _features_of(trace, "device")
        if (result := feature.module.analyse(analysed, trace.row_of(device.gpu))) is not None
    }
    return replace(
        device,
        kernels=[*map(with_own, device.kernels)],
        uncounted=[*map(with_own, device.uncounted)],
        features=features,
    )


def _narrowed(analysed: AnalysedTrace, device: DeviceResult, wanted: set[str]) -> DeviceResult:
    by_id = {result.kernel.id: result.kernel for result in device.kernels}

    def submitted(result: KernelResult) -> Kernel:
        return by_id[result.drawn.passes[0]] if result.drawn else result.kernel

    kernels = [
        replace(result, nsight=nsight_target(analysed.trace, analysed.phase, submitted(result)))
        for result in device.kernels
        if result.kernel.id in wanted
    ]
    return replace(device, kernels=kernels, uncounted=[each for each in device.uncounted if each.kernel.id in wanted])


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

    kernels = [KernelResult(**asdict(figures)) for figures in analysed.kernels if figures.kernel.gpu == gpu]
    titles = titles_of(trace)
    site_titles: list[str | None] = [*(titles[kernel] for kernel in trace.sites.kernel.tolist()), None]
    stamp_gap = typical_stamp_gap(trace, gpu)
    stalls = find_stalls(trace, gpu)
    bubbles = find_bubbles(trace, timeline, phase, gpu, stalls)
    submits = int((chosen & batches.first_of_call).sum())
    return DeviceResult(
        gpu=trace.gpus[gpu],
        has_timestamps=any(queue.timestamp_bits for queue in trace.queues if queue.gpu == gpu),
        estimated=bool((working & ~timeline.from_cpu & (batches.start == NONE)).any()),
        submits=submits,
        usage=measure_usage(trace, timeline, phase, gpu, stalls),
        steady=measure_usage(trace, timeline, analysed.steady, gpu, stalls) if has_startup else None,
        startup=_startup(
            trace, gpu, analysed.steady_from, (phase.warm_up - analysed.steady.warm_up)[sites_on_gpu].sum()
        )
        if has_startup
        else None,
        kernels=kernels,
        labels=label_tree(trace, phase, sites_on_gpu),
        groups=overlap_sets(trace, model, phase, gpu, titles),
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
        untimeable=int(trace.layouts.works[batches.layout[working & ~batches_with_clock(trace)]].sum()),
        unexplained_wait=int(timeline.unexplained[chosen].sum()),
        busy_margin=round(analysed.margins.busy[gpu]),
        idle_by_cause=idle_by_cause(trace, timeline, analysed.steady if has_startup else phase, gpu, stalls),
        round_trips=round_trips(trace, timeline, steady_work if has_startup else working),
        creations=creations_of(trace, timeline, phase, gpu, bubbles, kernels),
        left_out=left_out(analysed),
    )


def _unfinished(trace: Trace) -> Bools:
    """Untimed batches after which their process saw nothing end."""
    batches, process = trace.batches, processes_of(trace)
    last_seen = np.full(len(trace.processes) + 1, NONE)
    np.maximum.at(last_seen, process, batches.seen)
    return np.asarray((batches.start == NONE) & (batches.submitted > last_seen[process]))


def _startup(trace: Trace, gpu: int, until: int, warm_up: float) -> Startup:
    compiles = trace.compiles
    early = (compiles.gpu == gpu) & (compiles.start < until)
    return Startup(
        duration=until,
        pipelines=int(early.sum()),
        compiling=busy_time(compiles.start[early], (compiles.start + compiles.duration)[early]),
        first_executions=round(warm_up),
    )


def with_unrecorded(trace: Trace, device: DeviceResult) -> DeviceResult:
    """Raises the counts of a recording to those of the whole run. Nothing that rests on times changes."""
    if trace.unrecorded is None:
        return device
    gpu = trace.row_of(device.gpu)
    results = {result.kernel.id: result for result in device.kernels}
    titles, compiles = titles_of(trace), compile_times(trace)
    skippable = set(trace.variants.kernel[skippable_variants(trace)].tolist())
    for row in np.flatnonzero(trace.unrecorded.executions).tolist():
        kernel, more = trace.kernels[row], int(trace.unrecorded.executions[row])
        if kernel.gpu != gpu:
            continue
        result = results.get(kernel.id) or without_figures(kernel, titles[row], compiles.get(row))
        results[kernel.id] = replace(
            result,
            count=result.count + more,
            unrecorded=more,
            maybe_skipped=result.maybe_skipped + more * (row in skippable),
        )
    return replace(device, kernels=list(results.values()), submits=device.submits + int(trace.unrecorded.submits[gpu]))

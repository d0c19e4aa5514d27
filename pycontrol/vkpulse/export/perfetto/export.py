"""Lays a trace out as tracks. Every slice begins and ends at a measured time; only counters hold estimates."""

from pathlib import Path

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace, analyse_trace
from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.idle import REASONS, find_bubbles, find_stalls
from vkpulse.analysis.kernels import titles_of
from vkpulse.export.execution_rows import submit_numbers
from vkpulse.export.perfetto.counters import write_draws, write_hardware_counters, write_load, write_sensors
from vkpulse.export.perfetto.frames import write_frames
from vkpulse.export.perfetto.processes import write_process
from vkpulse.export.perfetto.queues import QueueTracks
from vkpulse.export.perfetto.writer import Look, Writer
from vkpulse.features.profile.analysis import report_of
from vkpulse.features.profile.findings import warnings
from vkpulse.features.profile.results import Report
from vkpulse.files import PERFETTO, replacing
from vkpulse.text import duration
from vkpulse.trace.counters import counters_in
from vkpulse.trace.tables import NONE, Trace


def write_perfetto(trace: Trace, path: Path) -> None:
    analysed = analyse_trace(trace)
    report = report_of(analysed)
    with replacing(path, PERFETTO) as file:
        writer = Writer(file, trace.origin)
        flows = submit_numbers(trace)
        _write_caveats(writer, analysed, report)
        # A flow begins at the earliest of its slices, and among equals at the one written first.
        processes = {row: write_process(writer, trace, row, flows) for row in range(len(trace.processes))}
        if report.frames:
            write_frames(writer, trace, report.frames, processes.get(report.frames.process))
        queues = QueueTracks(writer, analysed, flows)
        for gpu in range(len(trace.gpus)):
            _write_gpu(writer, analysed, gpu, queues)


def _write_caveats(writer: Writer, analysed: AnalysedTrace, report: Report) -> None:
    trace = analysed.trace
    if trace.missing:
        start, end = trace.holes
        look = Look("not recorded", "missing", {"meaning": "The records of this time are missing. Work may have run."})
        writer.overlapping_slices(
            "Not recorded", None, [look], np.zeros(len(start), int), start, np.maximum(end, start)
        )
    caveats = warnings(report) + [
        f"{gpu.name} cannot read its clock together with the CPU's, so its slices may be shifted by "
        f"{duration(gpu.clock_uncertainty)}."
        for gpu in trace.gpus
        if not gpu.calibrated
    ]
    count, end = len(caveats), max(int(analysed.timeline.latest.max(initial=0)), 1)
    looks = [Look(caveat, "warning") for caveat in caveats]
    writer.overlapping_slices("Warnings", None, looks, np.arange(count), np.zeros(count, int), np.full(count, end))


def _write_gpu(writer: Writer, analysed: AnalysedTrace, gpu: int, queues: QueueTracks) -> None:
    trace = analysed.trace
    working = np.flatnonzero(analysed.timeline.has_work & (trace.batches.gpu == gpu))
    compiles = np.flatnonzero(trace.compiles.gpu == gpu)
    if not len(working) and not len(compiles):
        return
    parent = writer.track(f"GPU {gpu}: {trace.gpus[gpu].name}")
    for row, own in rows_by_key(trace.batches.queue[working]):
        queue = trace.queues[row]
        owner = (
            f" of {trace.processes[queue.process].pid}" if len(trace.processes) > 1 and queue.process != NONE else ""
        )
        queues.write(f"Queue {row} (family {queue.family}){owner}", parent, working[own])
    if len(working):
        bubbles = find_bubbles(trace, analysed.timeline, analysed.phase, gpu, find_stalls(analysed.trace, gpu))
        looks = [Look(f"idle: {cause}", "idle") for cause in REASONS]
        writer.overlapping_slices("Surely idle", parent, looks, bubbles.reason, bubbles.start, bubbles.end)
        write_load(writer, analysed, gpu, parent, working)
        write_draws(writer, trace, gpu, parent)
    if samples := counters_in(trace).get(gpu):
        write_hardware_counters(writer, samples, parent)
    if trace.sensors:
        write_sensors(writer, trace, trace.sensors, gpu, parent)

    start, kernel = trace.compiles.start[compiles], trace.compiles.kernel[compiles]
    titles = [*titles_of(trace), "a graphics pipeline"]
    kernel = np.where(kernel == NONE, len(titles) - 1, kernel)
    # One call's pipelines all have the call's times, so they become one slice.
    end, pipelines = start + trace.compiles.duration[compiles], trace.compiles.pipelines_in_call[compiles]
    calls = np.unique(np.stack([start, end]), axis=1, return_index=True)[1]
    looks = [
        Look(f"compile {titles[first] if count == 1 else f'{count} pipelines'}", "compile")
        for first, count in zip(kernel[calls].tolist(), pipelines[calls].tolist(), strict=True)
    ]
    writer.overlapping_slices("Compiles, on the CPU", parent, looks, np.arange(len(calls)), start[calls], end[calls])

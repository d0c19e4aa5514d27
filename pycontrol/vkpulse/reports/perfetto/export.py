"""Lays a trace out as tracks. Every slice begins and ends at a measured time; only counters hold estimates."""

from pathlib import Path

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.idle import find_bubbles
from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.lanes import CAUSES, stalls_of
from vkpulse.analysis.load import even_edges, load_of
from vkpulse.analysis.report import Study, report_of, study_of
from vkpulse.analysis.timeline import processes_of
from vkpulse.files import replacing
from vkpulse.reports.execution_rows import submit_numbers
from vkpulse.reports.findings import warnings
from vkpulse.reports.perfetto.queues import QueueTracks
from vkpulse.reports.perfetto.writer import Look, Writer, lanes
from vkpulse.reports.text import duration
from vkpulse.trace.tables import NONE, Ints, Trace

_MOST_LOAD_STEPS = 2000
_BATCHES_PER_LOAD_STEP = 4


def write_perfetto(trace: Trace, path: Path) -> None:
    study = study_of(trace)
    with replacing(path) as file:
        writer = Writer(file, trace.origin)
        flows = submit_numbers(trace)
        _write_caveats(writer, study)
        queues = QueueTracks(writer, study, flows)
        for gpu in range(len(trace.gpus)):
            _write_gpu(writer, study, gpu, queues)
        for process, rows in rows_by_key(processes_of(trace)):
            if process != NONE:
                _write_process(writer, trace, process, rows, flows)


def _write_caveats(writer: Writer, study: Study) -> None:
    trace = study.trace
    if trace.missing:
        start, end = np.array(trace.missing, np.int64).T
        look = Look("not recorded", "missing", {"meaning": "The records of this time are missing. Work may have run."})
        writer.overlapping_slices(
            "Not recorded", None, [look], np.zeros(len(start), int), start, np.maximum(end, start)
        )
    caveats = warnings(report_of(study)) + [
        f"{gpu.name} cannot read its clock together with the CPU's, so its slices may be shifted by "
        f"{duration(gpu.clock_uncertainty)}."
        for gpu in trace.gpus
        if not gpu.calibrated
    ]
    count, end = len(caveats), max(int(study.timeline.latest.max(initial=0)), 1)
    looks = [Look(caveat, "warning") for caveat in caveats]
    writer.overlapping_slices("Warnings", None, looks, np.arange(count), np.zeros(count, int), np.full(count, end))


def _write_gpu(writer: Writer, study: Study, gpu: int, queues: QueueTracks) -> None:
    trace = study.trace
    working = np.flatnonzero(study.timeline.has_work & (trace.batches.gpu == gpu))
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
        bubbles = find_bubbles(trace, study.timeline, study.phase, gpu, stalls_of(study, gpu))
        looks = [Look(f"idle: {cause}", "idle") for cause in CAUSES]
        cause = np.where(bubbles.compiling, CAUSES.index("compiling"), bubbles.cause)
        writer.overlapping_slices("Surely idle", parent, looks, cause, bubbles.start, bubbles.end)
        _write_load(writer, study, gpu, parent, working)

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


def _write_load(writer: Writer, study: Study, gpu: int, parent: int, working: Ints) -> None:
    timeline = study.timeline
    holes = np.array(study.trace.missing, np.int64)
    first, last = int(timeline.earliest[working].min()), int(timeline.latest[working].max())
    steps = min(len(working) // _BATCHES_PER_LOAD_STEP + 1, _MOST_LOAD_STEPS)
    load = load_of(study, gpu, even_edges(first, int(holes.max(initial=last)), steps))
    series = {"Busy": load.measured}
    if not load.is_exact:
        series = {"Busy, at least": load.measured, "Busy, estimated": load.estimated, "Busy, at most": load.possible}
    for name, values in series.items():
        # A counter cannot have a hole: Perfetto would draw the last value right across it.
        if not np.isnan(values).any():
            writer.counter(name, parent, "%", load.edges, 100 * np.append(values, 0))


def _write_process(writer: Writer, trace: Trace, process: int, rows: Ints, flows: Ints) -> None:
    batches, pid = trace.batches, trace.processes[process].pid
    parent = writer.process(pid, trace.processes[process].command)
    calls = rows[batches.first_of_call[rows]]
    look = Look("vkQueueSubmit", "submit")
    for tid, own in rows_by_key(batches.thread[calls]):
        own = calls[own]  # noqa: PLW2901
        start, end = batches.submitted[own], np.maximum(batches.returned[own], batches.submitted[own])
        for index, lane in enumerate(lanes(start, end)):
            track = writer.track(f"Thread {tid}", parent) if index else writer.thread(pid, tid or pid)
            writer.slices(track, [look], np.zeros(len(lane), int), start[lane], end[lane], flows[own[lane]])

    waited = rows[(batches.wait_began[rows] != NONE) & (batches.seen[rows] > batches.wait_began[rows])]
    start, end = np.unique(np.stack([batches.wait_began[waited], batches.seen[waited]]), axis=1)
    look = Look("wait for the GPU", "wait")
    writer.overlapping_slices("Waits for the GPU", parent, [look], np.zeros(len(start), int), start, end)

"""A process's tracks: its threads' calls and their use of the CPU."""

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.timeline import processes_of
from vkpulse.export.perfetto.counters import write_stretches
from vkpulse.export.perfetto.writer import Look, Writer, lanes
from vkpulse.trace.tables import NONE, Ints, ThreadTimes, Trace

# The kinds of blocks, and then a submit.
_CALLS = (
    Look("wait for the GPU", "wait"),
    Look("vkAcquireNextImageKHR", "wait"),
    Look("vkQueuePresentKHR", "wait"),
    Look("vkQueueSubmit", "submit"),
)
_SUBMIT = len(_CALLS) - 1
_MOST_THREAD_COUNTERS = 16


def write_process(writer: Writer, trace: Trace, process: int, flows: Ints) -> int:
    """`flows` is by batch. Returns the process's track."""
    batches, pid = trace.batches, trace.processes[process].pid
    parent = writer.process(pid, trace.processes[process].command)
    own = processes_of(trace) == process
    submits = np.flatnonzero(own & batches.first_of_call)
    began, returned = batches.submitted[submits], batches.returned[submits]
    calls: list[tuple[Ints | int, ...]] = [
        (batches.thread[submits], _SUBMIT, began, np.maximum(returned, began), flows[submits])
    ]
    names: dict[int, str] = {}
    if trace.frames and (ours := trace.frames.blocks.process == process).any():
        blocks = trace.frames.blocks
        end = blocks.time[ours] + np.maximum(blocks.duration[ours], 0)
        calls.append((blocks.thread[ours], np.minimum(blocks.kind[ours], _SUBMIT - 1), blocks.time[ours], end, 0))
    else:
        # Only a program with frames says which thread waited.
        waited = own & (batches.wait_began != NONE) & (batches.seen > batches.wait_began)
        start, end = np.unique(np.stack([batches.wait_began[waited], batches.seen[waited]]), axis=1)
        writer.overlapping_slices("Waits for the GPU", parent, _CALLS, np.zeros(len(start), int), start, end)
    if trace.frames:
        names = _write_thread_loads(writer, trace, trace.frames.threads, process, parent)

    thread, look, start, end, flow = (
        np.concatenate(column) for column in zip(*(np.broadcast_arrays(*part) for part in calls), strict=True)
    )
    for tid, rows in rows_by_key(thread):
        for index, lane in enumerate(lanes(start[rows], end[rows])):
            track = (
                writer.track(f"Thread {tid}", parent) if index else writer.thread(pid, tid or pid, names.get(tid, ""))
            )
            writer.slices(track, _CALLS, *(column[rows[lane]] for column in (look, start, end, flow)))
    return parent


def _write_thread_loads(writer: Writer, trace: Trace, times: ThreadTimes, process: int, parent: int) -> dict[int, str]:
    """Returns the threads' names."""
    ours = np.flatnonzero((times.process == process) & (times.end > times.begin))
    threads = [(tid, ours[rows]) for tid, rows in rows_by_key(times.thread[ours])]
    names = {tid: times.name[rows[-1]] for tid, rows in threads}
    for tid, rows in sorted(threads, key=lambda thread: -times.cpu[thread[1]].sum())[:_MOST_THREAD_COUNTERS]:
        begin, end = times.begin[rows], times.end[rows]
        load = np.minimum(100 * times.cpu[rows] / (end - begin), 100)
        write_stretches(writer, trace, f"CPU of {names[tid]} {tid}", parent, "%", begin, end, load)
    return names

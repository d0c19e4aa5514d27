"""Cuts a run into frames, and says where each one's time went."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import ratio, sum_by
from vkpulse.analysis.intervals import Cover
from vkpulse.analysis.timeline import Timeline, processes_of
from vkpulse.features.frames.geometry import vertices_of
from vkpulse.features.frames.results import Basis, FrameTable
from vkpulse.trace.ranks import numbered
from vkpulse.trace.tables import (
    BEGIN_LABEL,
    END_LABEL,
    IN_ACQUIRE,
    IN_FENCE,
    IN_PRESENT,
    NONE,
    PRESENT,
    Bools,
    Floats,
    FrameRecords,
    Ints,
    Marks,
    Trace,
)


@dataclass(frozen=True, eq=False)
class FrameStream:
    """The marks of one window, or of one kind on one device."""

    rows: Ints
    gpu: int
    process: int
    source: int
    others: int


def main_stream(marks: Marks) -> FrameStream:
    """Labels go first, since the user asked for them; then the stream with the most frames; then presents."""
    _, kind = numbered(
        (numbered(marks.surface)[1] * (int(marks.device.max()) + 1) + marks.device) * 4 + marks.source % 4
    )
    counts = np.bincount(kind)
    first = np.zeros(len(counts), int)
    first[kind] = np.arange(len(kind))
    source = marks.source[first]
    best = int(np.lexsort((source == PRESENT, counts, (source == END_LABEL) | (source == BEGIN_LABEL)))[-1])
    rows = np.flatnonzero(kind == best)
    one = first[best]
    same_frames = (marks.device[first] == marks.device[one]) & (source != source[best])
    return FrameStream(
        rows=rows[np.argsort(marks.time[rows], kind="stable")],
        gpu=int(marks.gpu[one]),
        process=int(marks.process[one]),
        source=int(source[best]),
        others=int((~same_frames).sum()) - 1,
    )


def frame_table(
    trace: Trace, records: FrameRecords, timeline: Timeline, stream: FrameStream
) -> tuple[FrameTable, Basis]:
    marks, batches, rows = records.marks, trace.batches, stream.rows
    own = np.flatnonzero((processes_of(trace) == stream.process) & (batches.gpu == stream.gpu))
    times = marks.time[rows]
    begins = stream.source == BEGIN_LABEL
    if begins:
        edges = np.append(times, timeline.end[own].max(initial=times[-1]))
    else:
        edges = np.append(batches.submitted[own].min(initial=times[0]), times)
    count, length = len(times), np.diff(edges)

    def growth(counter: Ints) -> Ints:
        """Unknown, and so 0, in the frame that has only one mark."""
        steps = np.maximum(np.diff(counter[rows]), 0)
        return np.append(steps, [0]) if begins else np.append([0], steps)

    def covered(starts: Ints, ends: Ints) -> Ints:
        return np.diff(Cover.of(starts, ends).reached(edges))

    def by_frame(when: Ints, values: Floats | Ints | Bools) -> Ints:
        frame = np.searchsorted(edges, when, side="right") - 1
        inside = (frame >= 0) & (frame < count)
        return np.asarray(np.rint(sum_by(frame[inside], values[inside], count)), np.int64)

    def of_batches(values: Floats | Ints | Bools) -> Ints:
        return by_frame(batches.submitted[own], values[own])

    whole = covered(*trace.holes) == 0
    whole[-1 if begins else 0] = False

    gpu = of_batches((timeline.busy_until - timeline.start) * timeline.own_fraction * timeline.has_work)
    basis: Basis = "timestamps"
    if timeline.from_cpu[own].any():
        # When one wait ends several batches, the timeline gives all the time to the first. Any may have used it.
        later = own[(timeline.has_work & (timeline.start == timeline.end))[own]]
        submitted = batches.submitted[later]
        gpu = np.maximum(gpu, covered(submitted, timeline.end[later]) * (by_frame(submitted, np.ones(len(later))) > 0))
        gpu = np.where(of_batches(timeline.has_work & (batches.seen == NONE)) > 0, length, gpu)
        gpu, basis = _with_galcore(trace, stream.gpu, edges, gpu)
    known_gpu = gpu * (basis != "submits")

    fence, acquire, present = (covered(*waits) for waits in _waits(trace, records, timeline, stream, own))
    blocked = np.minimum(fence + acquire + present, length)
    same_thread = np.diff(marks.thread[rows]) == 0
    thread_cpu = np.where(np.append(same_thread, False) if begins else np.append(False, same_thread), 0, NONE)
    thread_cpu = np.where(thread_cpu == NONE, NONE, growth(marks.thread_cpu))
    drawing = gpu * (trace.gpus[stream.gpu].is_cpu and basis == "timestamps")
    cpu = np.maximum(growth(marks.process_cpu) - drawing, thread_cpu.clip(0))
    runnable = _runnable(records, stream.process, edges)

    compiles, runs = trace.compiles, trace.geometry
    compiled = compiles.gpu == stream.gpu
    vertices = np.full(count, NONE)
    if runs:
        drawn = runs.process == stream.process
        vertices = by_frame(runs.time[drawn], vertices_of(runs)[drawn])
    table = FrameTable(
        number=np.arange(1, count + 1),
        start=edges[:-1],
        end=edges[1:],
        whole=whole,
        gpu=gpu,
        estimated=of_batches(timeline.has_work & ~timeline.from_cpu & (batches.start == NONE)) > 0,
        cpu=cpu,
        thread_cpu=thread_cpu,
        fence=fence,
        acquire=acquire,
        present=present,
        asleep=np.maximum(length - np.maximum(blocked, known_gpu) - cpu - runnable, 0) * whole,
        compiling=covered(compiles.start[compiled], (compiles.start + compiles.duration)[compiled]),
        first_executions=of_batches(batches.has_first_execution) > 0,
        uploaded=growth(marks.uploaded),
        draws=of_batches(trace.layouts.draws[batches.layout]),
        offscreen=growth(marks.offscreen),
        vertices=vertices,
    )
    return table, basis


def _waits(
    trace: Trace, records: FrameRecords, timeline: Timeline, stream: FrameStream, own: Ints
) -> list[tuple[Ints, Ints]]:
    """Fence, acquire and present waits, of the threads that mark frames and of the one that submits most."""
    blocks, batches = records.blocks, trace.batches
    threads = set(records.marks.thread[stream.rows].tolist())
    if len(own):
        submitters, submitter = numbered(batches.thread[own])
        threads.add(int(submitters[np.bincount(submitter).argmax()]))
    ids = np.array(sorted(threads))
    ours = (blocks.process == stream.process) & (ids[np.searchsorted(ids, blocks.thread) % len(ids)] == blocks.thread)
    ends = blocks.time + np.maximum(blocks.duration - blocks.cpu, 0)
    waits = [
        (blocks.time[ours & (blocks.kind == k)], ends[ours & (blocks.kind == k)])
        for k in (IN_FENCE, IN_ACQUIRE, IN_PRESENT)
    ]

    # Some drivers run the work before they return from its submit.
    held = own[(batches.start[own] != NONE) & (batches.returned[own] >= timeline.end[own])]
    waits[0] = np.append(waits[0][0], timeline.start[held]), np.append(waits[0][1], timeline.end[held])
    return waits


def _spread_over(edges: Ints, begin: Ints, end: Ints, amounts: Floats | Ints) -> Floats:
    """Divides each amount among the frames, evenly over its stretch of time."""
    if not len(begin):
        return np.zeros(len(edges) - 1)
    rate = ratio(amounts, end - begin, 0.0)
    times = np.concatenate([begin, end])
    order = np.argsort(times, kind="stable")
    rates = np.cumsum(np.concatenate([rate, -rate])[order])
    reached = np.append([0], np.cumsum(rates[:-1] * np.diff(times[order])))
    return np.asarray(np.maximum(np.diff(np.interp(edges, times[order], reached)), 0))


def _runnable(records: FrameRecords, process: int, edges: Ints) -> Ints:
    threads = records.threads
    ours = threads.process == process
    return _spread_over(edges, threads.begin[ours], threads.end[ours], threads.runnable[ours]).astype(np.int64)


def _with_galcore(trace: Trace, gpu: int, edges: Ints, in_flight: Ints) -> tuple[Ints, Basis]:
    """Time in flight and galcore's powered-on time both bound the busy time, so the lower one is used."""
    readings = trace.sensors.readings if trace.sensors else []
    busy = next((series for series in readings if series.gpu == gpu and series.quantity == "busy"), None)
    # With power management off, the GPU is always on.
    if busy is None or busy.value.min() == 1:
        return in_flight, "submits"
    share = np.interp((edges[:-1] + edges[1:]) / 2, (busy.begin + busy.time) / 2, busy.value)
    return np.minimum(in_flight, share * np.diff(edges)).astype(np.int64), "galcore"

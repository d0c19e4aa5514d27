"""Sums up a program's frames: what limited each, percentiles, the worst frames and the threads.

docs/internals/methods.md gives the rules in words.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vkpulse.analysis.arrays import rows_by_key, sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.timeline import Timeline, processes_of
from vkpulse.features.frames.results import (
    BOUNDS,
    CPU,
    DISPLAY,
    GPU,
    KEYS,
    Basis,
    Difference,
    FramesResult,
    FrameTable,
    Percentiles,
    Source,
    ThreadUse,
    WorstFrame,
)
from vkpulse.features.frames.splitting import FrameStream, frame_table, main_stream
from vkpulse.text import counted, duration, number, size
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import BOUNDARY, NONE, PRESENT, Bools, Floats, FrameRecords, Ints, Trace

_SHORTEST_PAUSE = 100_000_000
_SATURATED = 0.9
_A_LITTLE = 0.05
_NOTABLE = 0.1
_SLACK = 0.15
_MUCH = 0.3

_REFRESH_RATES = (50, 60, 72, 75, 90, 100, 120, 144, 165, 240)
_SLOWEST_REFRESH = 21_000_000
_FEWEST_ON_REFRESH = 5
_JITTER = 0.12
_RATE_TOLERANCE = 0.01
_FIFO_MODES = (2, 3)
_MOST_WORST = 5
_MOST_THREADS = 32
_FRAMES_OF_AN_ANIMATION = 10
_SHORTEST_REST = 1_000_000_000
_COUNTS = ("draws", "offscreen", "vertices")
_TIMES = ("gpu", "cpu", "fence", "acquire", "present", "asleep")
_SLEEPY = 0.2
_EXPLAINS = 0.2  # of what a frame took longer
_LEAST_MORE = {"uploaded": 64_000, "draws": 10, "offscreen": 1, "vertices": 10_000}


def analyse_frames(
    trace: Trace, records: FrameRecords, timeline: Timeline, window: tuple[int, int]
) -> FramesResult | None:
    """Of the frames that end in the window."""
    stream = main_stream(records.marks)
    frames, basis = frame_table(trace, records, timeline, stream)
    inside = (frames.end >= window[0]) & (frames.end < window[1])
    if not inside.any():
        return None
    frames = replace(frames, **{name: column[inside] for name, column in vars(frames).items()})

    marks = records.marks
    presents = np.flatnonzero((marks.source == PRESENT) & (marks.process == stream.process))
    shown = stream.rows[inside][-1] if stream.source == PRESENT else presents[-1] if len(presents) else None
    synchronised = shown is not None and int(marks.present_mode[shown]) in _FIFO_MODES
    bounds = _bounds_of(frames, basis, presents=shown is not None, synchronised=synchronised)
    pauses, judged = _pauses_of(frames), bounds != NONE
    # A program may draw two or three frames for each change.
    idle = bool(pauses.any() and judged.sum() < min(3 * pauses.sum(), _FRAMES_OF_AN_ANIMATION + 2 * pauses.sum()))
    idle = idle and bool(frames.time[pauses].sum() > 2 * frames.time[judged].sum())
    # A screen that stands still draws a few frames and then none, so its pause lies in no frame.
    rest = _rest_after(trace, records, timeline, stream, int(frames.end[-1]), window[1]) if inside[-1] else 0
    is_still = judged.sum() < _FRAMES_OF_AN_ANIMATION and rest > max(_SHORTEST_REST, 2 * frames.time[judged].sum())
    rest = rest if is_still and frames.whole.any() else 0
    idle = idle or rest > 0
    if idle:
        judged = frames.whole
    time = frames.time[judged]
    spreads = _spreads(frames, judged, idle, has_window=shown is not None)

    # Frames are weighted by their time, capped so that one hitch cannot decide the verdict.
    weights: Floats = np.zeros(len(BOUNDS))
    if not idle and judged.any():
        weights = sum_by(bounds[judged], np.minimum(time, quantile(time, 0.9)) + 1, len(BOUNDS))
    bound = int(weights.argmax()) if weights.any() else NONE
    asleep, working, on_cpu = (int(column[bounds == CPU].sum()) for column in (frames.asleep, frames.cpu, frames.time))
    sources: dict[int, Source] = {PRESENT: "present", BOUNDARY: "boundary"}
    elapsed = int(time.sum()) + rest
    return FramesResult(
        gpu=stream.gpu,
        process=stream.process,
        source=sources.get(stream.source, "label"),
        basis=basis,
        software=trace.gpus[stream.gpu].is_cpu,
        extent=None if shown is None else (int(marks.width[shown]), int(marks.height[shown])),
        other_streams=stream.others,
        table=frames,
        bounds=bounds,
        count=len(bounds),
        fps=1e9 * len(time) / elapsed if elapsed else None,
        low_fps=None if idle or not elapsed else 1e9 / float(np.sort(time)[-((len(time) + 99) // 100) :].mean()),
        bound=None if bound == NONE else BOUNDS[bound],
        bound_shares=dict(zip(BOUNDS, (weights / weights.sum()).tolist(), strict=True)) if weights.any() else {},
        idle=idle,
        paced=bound == CPU and asleep > max(working, _SLEEPY * on_cpu),
        pauses=int(pauses.sum()) + (rest > 0),
        pause_time=int(frames.asleep[pauses].sum()) + rest,
        gpu_utilisation=min(int(frames.gpu[judged].sum()) / elapsed, 1) if elapsed else None,
        estimated=bool(frames.estimated[judged].any()),
        spreads=spreads,
        worst=[] if idle else _worst(frames, bounds, spreads),
        threads=_threads(trace, records, stream, frames),
    )


def _pauses_of(frames: FrameTable) -> Bools:
    """Frames before which the program had nothing to draw."""
    return frames.whole & (frames.asleep > np.maximum(_SHORTEST_PAUSE, frames.time / 2))


def _bounds_of(frames: FrameTable, basis: Basis, *, presents: bool, synchronised: bool) -> Ints:
    """`synchronised` says that the swapchain waits for the display's refresh."""
    judged = frames.whole & ~_pauses_of(frames)
    if not judged.any():
        return np.full(len(judged), NONE)
    time, gpu = frames.time, frames.gpu + _missed_by_estimates(frames)
    blocked = np.minimum(frames.blocked, time)
    measured = basis == "timestamps"

    cpu_side = time - blocked
    if measured:
        # Where work explains the whole frame, the time off the CPU was a wait for the GPU that no call showed.
        explained = frames.asleep < _NOTABLE * time
        cpu_side = np.where(explained & (frames.cpu < gpu) & (blocked < _A_LITTLE * time), frames.cpu, cpu_side)
    else:
        # A batch may end long before the program checks it, so its time counts only if the program had to wait.
        waited = (frames.fence >= _NOTABLE * time) | (blocked >= _MUCH * time)
        gpu = np.where(waited, gpu, np.minimum(gpu, blocked))
    saturated = gpu >= _SATURATED * time
    bounds = np.where(saturated & (blocked >= _A_LITTLE * time) | (gpu > cpu_side), GPU, CPU)

    if presents:
        slack, longer_side = blocked - gpu, np.maximum(gpu, cpu_side)
        display = slack > longer_side
        if synchronised:
            waits = judged & (blocked >= _A_LITTLE * time)
            # Work that takes more than one refresh also waits for the next, but the work is what is slow.
            missed = (time > _SLOWEST_REFRESH) & (longer_side > time / 2)
            display |= (slack >= _SLACK * time) & _steady(time, judged) & ~missed
            display |= _on_refresh(time, waits) & ~((frames.gpu >= _SATURATED * time) & measured)
        bounds = np.where(display, DISPLAY, bounds)
    return np.where(judged, bounds, NONE)


def _missed_by_estimates(frames: FrameTable) -> Ints:
    """GPU time that an untimed frame's estimate lacks: its extra wait on fences over the latest timed frame."""
    rows = np.arange(len(frames.fence))
    latest_timed = np.maximum.accumulate(np.where(frames.whole & ~frames.estimated, rows, 0))
    longer = frames.fence - frames.fence[latest_timed]
    return np.where(frames.estimated & (longer > _SLACK * frames.time), longer, 0)


def _steady(time: Ints, judged: Bools) -> bool:
    low, middle, high = (quantile(time[judged], fraction) for fraction in (0.25, 0.5, 0.75))
    return high - low < _JITTER / 2 * middle


def _on_refresh(time: Ints, waits: Bools) -> Bools:
    """The frames that keep to one of the usual refresh rates. Single frames jitter, so their median decides."""
    best = np.zeros(len(time), bool)
    for rate in _REFRESH_RATES:
        period = 1e9 / rate
        near = waits & (np.abs(time - period) < _JITTER * period)
        enough = near.sum() >= max(_FEWEST_ON_REFRESH, best.sum())
        if enough and abs(quantile(time[near], 0.5) - period) < _RATE_TOLERANCE * period:
            best = near
    return best


def _rest_after(
    trace: Trace, records: FrameRecords, timeline: Timeline, stream: FrameStream, last_frame: int, until: int
) -> int:
    """For how long the process was idle after its last frame, going by the threads' last readings."""
    threads, blocks = records.threads, records.blocks
    later = (threads.process == stream.process) & (threads.end > last_frame)
    # Without timestamps, the last work seems to run until the program ends. Only a wait shows that it did.
    begin = int(timeline.end[(processes_of(trace) == stream.process) & ~timeline.from_cpu].max(initial=last_frame))
    waited = int(blocks.duration[(blocks.process == stream.process) & (blocks.time >= begin)].sum())
    end = min(int(threads.end[later].max(initial=begin)), until)
    missing = busy_time(*trace.holes.clip(begin, max(end, begin)))
    rest = end - begin - missing - waited - int((threads.cpu + threads.runnable)[later].sum())
    return rest if 2 * rest > end - begin > 0 else 0


def _spreads(frames: FrameTable, judged: Bools, idle: bool, has_window: bool) -> dict[str, Percentiles]:
    columns = {"time": frames.time - frames.asleep * idle}
    columns |= {name: getattr(frames, name) for name in (*_TIMES, "thread_cpu", *_LEAST_MORE)}
    if idle:
        del columns["asleep"]
    if not has_window:
        for name in ("acquire", "present", "offscreen"):
            del columns[name]
    known = {name: column[judged & (column != NONE)] for name, column in columns.items()}
    return {name: _percentiles(values, name in _COUNTS) for name, values in known.items() if len(values)}


def _percentiles(values: Ints, keeps_fraction: bool) -> Percentiles:
    """Each but the mean is the value of some frame."""
    ordered = np.sort(values)
    ranked = (int(ordered[(len(ordered) * percent + 99) // 100 - 1]) for percent in (50, 90, 99, 100))
    mean = float(ordered.mean())
    return Percentiles(mean if keeps_fraction else round(mean), *ranked)


def _worst(frames: FrameTable, bounds: Ints, spreads: dict[str, Percentiles]) -> list[WorstFrame]:
    rows = np.flatnonzero(bounds != NONE)
    time = frames.time
    return [
        WorstFrame(
            int(frames.number[row]),
            int(frames.start[row]),
            int(time[row]),
            BOUNDS[bounds[row]],
            _differences(frames, row, spreads),
        )
        for row in rows[np.argsort(-time[rows], kind="stable")[:_MOST_WORST]].tolist()
    ]


def _differences(frames: FrameTable, row: int, spreads: dict[str, Percentiles]) -> list[Difference]:
    """What the program did differently, then where the extra time went."""
    typical = spreads["time"].median
    notable = min(_EXPLAINS * max(int(frames.end[row] - frames.start[row]) - typical, typical // 4), typical / 2)

    values = {name: (int(getattr(frames, name)[row]), spread.median) for name, spread in spreads.items()}

    def compared(names: Iterable[str]) -> list[tuple[str, int, int]]:
        return [(name, *values[name]) for name in names if name in values]

    found = [("compiling", int(frames.compiling[row]), 0)] if frames.compiling[row] else []
    if frames.first_executions[row]:
        found.append(("first_executions", 1, 0))
    found += [
        (n, own, usual) for n, own, usual in compared(_LEAST_MORE) if own >= max(1.5 * usual, usual + _LEAST_MORE[n])
    ]
    times = [(name, own, usual) for name, own, usual in compared(_TIMES) if own - usual > notable]
    return [_difference(*each) for each in found + sorted(times, key=lambda each: each[2] - each[1])]


def _difference(column: str, value: int, typical: int) -> Difference:
    more = duration(value - typical)
    text = {
        "compiling": f"pipeline compile ({duration(value)})",
        "first_executions": "a kernel's first run",
        "uploaded": f"{size(value)} upload",
        "draws": counted(value, "draw"),
        "offscreen": counted(value, "offscreen pass", "offscreen passes"),
        "vertices": f"{number(value)} vertices",
        "gpu": f"GPU +{more}",
        "cpu": f"CPU +{more}",
        "asleep": f"asleep +{more}",
    }.get(column, f"{column} wait +{more}")
    return Difference({**KEYS, "compiling": "compiling_ns"}.get(column, column), value, typical, text)


def _threads(trace: Trace, records: FrameRecords, stream: FrameStream, frames: FrameTable) -> list[ThreadUse]:
    times = records.threads
    if not frames.whole.any():
        return []
    first, last = frames.start[frames.whole][0], frames.end[frames.whole][-1]
    begin, end = times.begin.clip(first, last), times.end.clip(first, last)
    ours = np.flatnonzero((times.process == stream.process) & (end > begin))
    if not len(ours):
        return []
    inside = (end - begin) / np.maximum(times.end - times.begin, 1)
    since, until = begin[ours].min(), end[ours].max()
    watched = max(int(until - since) - busy_time(*trace.holes.clip(since, until)), 1)
    frame_time = float(frames.time[frames.whole].mean())
    markers = set(records.marks.thread[stream.rows].tolist())
    pid = trace.processes[stream.process].pid if stream.process != NONE else NONE

    found = []
    for thread, among in rows_by_key(times.thread[ours]):
        rows = ours[among]
        share, runnable = (
            min(float(column[rows] @ inside[rows]) / watched, 1) for column in (times.cpu, times.runnable)
        )
        # This thread's clock is read at each mark, which is more exact than the periodic samples.
        if markers == {thread} and frame_time:
            share = min(float(frames.thread_cpu[frames.whole].mean()) / frame_time, 1)
        found.append(
            ThreadUse(
                thread,
                times.name[rows[-1]],
                thread == pid,
                thread in markers,
                share,
                runnable,
                round(share * frame_time),
            )
        )
    return sorted(found, key=lambda use: -use.share)[:_MOST_THREADS]

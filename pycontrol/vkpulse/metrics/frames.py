"""The series of frames, memory and sensors."""

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.frame_results import BOUNDS, CPU, FramesResult
from vkpulse.analysis.vitals import level_over_time
from vkpulse.trace.tables import NONE
from vkpulse.trace.vitals import Vitals

Labels = tuple[str, ...]
Series = dict[tuple[str, Labels], float]  # by metric, and by the values of its labels after the target's

# Seconds. Frames on a refresh jitter around its period, so the edges lie a little above those.
FRAME_BUCKETS = (0.005, 0.009, 0.012, 0.018, 0.025, 0.036, 0.053, 0.1, 0.25, 1.0, np.inf)
_MOST_HEAPS = 16
_SENSORS = {"clock": "gpu_clock_hertz", "temperature": "gpu_temperature_celsius"}


def frame_increments(frames: FramesResult, start: int, end: int) -> Series:
    """Of the whole frames that ended in that time."""
    table = frames.table
    new = table.whole & (table.end >= start) & (table.end < end)
    drawing = new & (frames.bounds != NONE) & (not frames.idle)
    paced = drawing & (frames.bounds == CPU) & frames.paced
    counts = {bound: drawing & ~paced & (frames.bounds == index) for index, bound in enumerate(BOUNDS)}
    seconds = table.time[drawing] / 1e9
    return {
        **{("frames", (bound,)): int(rows.sum()) for bound, rows in counts.items()},
        ("frames", ("paced",)): int(paced.sum()),
        ("frames", ("idle",)): int((new & ~drawing).sum()),
        ("frame_cpu_seconds", ()): int(table.cpu[new].sum()) / 1e9,
        ("frame_upload_bytes", ()): int(table.uploaded[new].sum()),
        ("frame_draws", ()): int(table.draws[new].sum()),
        ("frame_seconds", ()): float(seconds.sum()),
        **{("frame_seconds", (str(edge),)): int((seconds <= edge).sum()) for edge in FRAME_BUCKETS},
    }


def latest_vitals(vitals: Vitals, gpu: int, label: str) -> Series:
    memory, budgets = vitals.memory, vitals.budgets
    gauges: Series = {
        (_SENSORS[series.quantity], (label,)): float(series.value[-1])
        for series in vitals.sensors
        if series.gpu == gpu and series.quantity in _SENSORS
    }
    on_gpu = np.flatnonzero((memory.gpu == gpu) & (memory.heap < _MOST_HEAPS))
    for heap, rows in rows_by_key(memory.heap[on_gpu]):
        gauges["memory_used_bytes", (label, str(heap))] = level_over_time(memory, on_gpu[rows], memory.heap_used)[1][-1]
        if (read := (budgets.gpu == gpu) & (budgets.heap == heap)).any():
            gauges["memory_budget_bytes", (label, str(heap))] = budgets.budget[read][-1]
    return gauges

"""A slice for each frame, and counters of what frames took and did."""

import numpy as np

from vkpulse.export.perfetto.counters import write_stretches
from vkpulse.export.perfetto.writer import Look, Writer
from vkpulse.features.frames.results import BOUNDS, IDLE, PACED, FramesResult
from vkpulse.trace.tables import NONE, Trace

_TIMES = ("cpu", "fence", "acquire", "present", "asleep", "compiling")
_AMOUNTS = {"uploaded": "bytes", "draws": "draws", "offscreen": "passes", "vertices": "vertices"}
_AMOUNT_NAMES = {"uploaded": "uploads", "offscreen": "offscreen passes"}


def write_frames(writer: Writer, trace: Trace, frames: FramesResult, process_track: int | None) -> None:
    table = frames.table
    parent = writer.track("Frames", process_track)
    columns = {name: column.tolist() for name, column in vars(table).items()}
    columns |= {"bound": frames.bounds.tolist(), "limit": frames.limits.tolist()}
    looks = [_look(frames, dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
    writer.overlapping_slices(
        "Frame", parent, looks, np.arange(len(looks)), table.start, np.maximum(table.end, table.start)
    )

    whole = table.whole
    if not whole.any():
        return
    doubt = ", at most" if frames.basis != "timestamps" else ", estimated" if table.estimated[whole].any() else ""
    counters = {
        "Frame time": ("ms", table.time / 1e6),
        f"Frame GPU time{doubt}": ("ms", table.gpu / 1e6),
        "Frame CPU time": ("ms", table.cpu / 1e6),
    }
    counters |= {
        f"Frame {_AMOUNT_NAMES.get(name, name)}": (unit, getattr(table, name))
        for name, unit in _AMOUNTS.items()
        if getattr(table, name)[whole].max() > 0
    }
    for name, (unit, values) in counters.items():
        write_stretches(writer, trace, name, parent, unit, table.start[whole], table.end[whole], values[whole])


def _look(frames: FramesResult, frame: dict[str, int]) -> Look:
    if not frame["whole"]:
        return Look("frame, not wholly recorded", "frame", {"number": frame["number"]})
    if frame["bound"] == NONE:
        name = "a pause, then a frame"
    elif frame["limit"] in (PACED, IDLE):
        name = "frame"
    else:
        name = f"frame ({BOUNDS[frame['bound']]})"
    gpu = "gpu_at_most_ns" if frames.basis != "timestamps" else "gpu_estimated_ns" if frame["estimated"] else "gpu_ns"
    details = {"number": frame["number"], gpu: frame["gpu"]} | {f"{time}_ns": frame[time] for time in _TIMES}
    return Look(name, "frame", details | {amount: frame[amount] for amount in _AMOUNTS if frame[amount] != NONE})

"""Frames and geometry as JSON. The keys are a contract: add to them, rename none."""

from dataclasses import asdict
from typing import Any

from vkpulse.analysis.frame_results import BOUNDS, Difference, FramesResult, Percentiles
from vkpulse.analysis.geometry import GeometryResult
from vkpulse.reports.frame_findings import difference_text, frame_advice, geometry_advice, verdict
from vkpulse.trace.tables import NONE

Json = dict[str, Any]

_KEYS = {
    "time": "time_ns",
    "gpu": "gpu_ns",
    "cpu": "cpu_ns",
    "thread_cpu": "thread_cpu_ns",
    "fence": "fence_wait_ns",
    "acquire": "acquire_wait_ns",
    "present": "present_wait_ns",
    "asleep": "asleep_ns",
    "uploaded": "upload_bytes",
    "draws": "draws",
    "offscreen": "offscreen_passes",
    "vertices": "vertices",
}


def _spread(spread: Percentiles | None) -> Json | None:
    return asdict(spread) if spread else None


def _difference(difference: Difference) -> Json:
    what = _KEYS.get(difference.what, difference.what + "_ns" * (difference.what == "compiling"))
    return asdict(difference) | {"what": what, "text": difference_text(difference)}


def frames_json(frames: FramesResult) -> Json:
    return {
        "count": frames.count,
        "fps": frames.fps,
        "bound": frames.bound,
        "gpu_utilization": frames.gpu_utilisation,
        "finding": verdict(frames),
        "advice": frame_advice(frames),
        "low_1_percent_fps": frames.low_fps,
        "bound_shares": frames.bound_shares,
        "idle": frames.idle,
        "paced": frames.paced,
        "pauses": frames.pauses,
        "pause_ns": frames.pause_time,
        "source": frames.source,
        "basis": frames.basis,
        "estimated": frames.estimated,
        "extent": frames.extent and list(frames.extent),
        "other_streams": frames.other_streams,
        **{key: _spread(frames.spreads.get(column)) for column, key in _KEYS.items()},
        "worst": [
            {
                "number": frame.number,
                "start_ns": frame.start,
                "time_ns": frame.time,
                "bound": frame.bound,
                "differences": [*map(_difference, frame.differences)],
            }
            for frame in frames.worst
        ],
        "threads": [
            {
                "id" if name == "thread" else f"{name}_ns" if name == "per_frame" else name: v
                for name, v in vars(use).items()
            }
            for use in frames.threads
        ],
    }


def each_frame_json(frames: FramesResult) -> list[Json]:
    """Of the whole frames; a pause has no bound."""
    table = frames.table
    keys = {"number": "number", "start": "start_ns", "estimated": "estimated"} | {
        column: key for column, key in _KEYS.items() if column in frames.spreads or column == "asleep"
    }
    columns = [getattr(table, column)[table.whole].tolist() for column in keys]
    return [
        {key: None if value == NONE else value for key, value in zip(keys.values(), values, strict=True)}
        | {"bound": None if bound == NONE else BOUNDS[bound]}
        for bound, *values in zip(frames.bounds[table.whole].tolist(), *columns, strict=True)
    ]


def geometry_json(geometry: GeometryResult) -> Json:
    return {
        "frame": geometry.frame and asdict(geometry.frame),
        "passes": [
            {"id": each.kernel.id, "name": each.kernel.name, "count": each.count, "offscreen": each.offscreen}
            | {"per_frame": each.per_frame}
            | asdict(each.drawn)
            for each in geometry.passes
        ],
        "advice": geometry_advice(geometry),
    }

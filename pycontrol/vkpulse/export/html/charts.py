"""The numbers behind the page's charts. Their size does not grow with the trace, and they hold none of its text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.load import even_edges, load_of
from vkpulse.features.frames.results import IDLE, PACED, FramesResult
from vkpulse.text import duration
from vkpulse.trace.tables import Floats, Ints

Chart = dict[str, Any]

_LOAD_STEPS = 19_200
_MOST_FRAMES = 10_000
_MOST_HOLES = 200
_BINS = 40
_TICK_EVERY = 8


def time_unit(length: int) -> tuple[float, str]:
    return (1e9, "s") if length > 2e9 else (1e6, "ms")


def with_nulls(values: Floats, decimals: int) -> list[float | None]:
    return [None if np.isnan(value) else value for value in np.round(values, decimals).tolist()]


def load_chart(analysed: AnalysedTrace, gpu: int, startup_until: int | None) -> Chart | None:
    timeline = analysed.timeline
    working = timeline.has_work & (analysed.trace.batches.gpu == gpu)
    if not working.any():
        return None
    first, last = int(timeline.earliest[working].min()), int(timeline.latest[working].max())
    last = max(last, first + _LOAD_STEPS)
    load = load_of(analysed, gpu, even_edges(first, last, _LOAD_STEPS))
    scale, unit = time_unit(last)
    return {
        "kind": "load",
        "unit": unit,
        "start": first / scale,
        "end": last / scale,
        "batches": int(working.sum()),
        "measured": with_nulls(100 * load.measured, 1),
        "estimated": None if load.is_exact or np.isnan(load.estimated).all() else with_nulls(100 * load.estimated, 1),
        "possible": None if load.is_exact else with_nulls(100 * load.possible, 1),
        "missing": _holes(analysed.trace.missing, first, last, scale),
        "startup": startup_until and startup_until / scale,
    }


def frame_chart(frames: FramesResult, missing: list[tuple[int, int]]) -> Chart | None:
    """Of very many frames, it keeps the slowest of each few."""
    table = frames.table
    rows = np.flatnonzero(table.whole)
    if not len(rows):
        return None
    time = table.time - table.asleep * (frames.limits == IDLE)
    first, last = int(table.start[rows[0]]), int(table.end[rows[-1]])
    few = -(-len(rows) // _MOST_FRAMES)
    groups = np.append(rows, np.full(-len(rows) % few, rows[-1])).reshape(-1, few)
    rows = groups[np.arange(len(groups)), time[groups].argmax(axis=1)]
    scale, unit = time_unit(last)
    return {
        "kind": "frames",
        "unit": unit,
        "start": first / scale,
        "end": max(last, first + 1) / scale,
        "missing": _holes(missing, first, last, scale),
        "gpuName": "GPU time, at most"
        if frames.basis != "timestamps"
        else "GPU time, estimated"
        if frames.estimated
        else "GPU time",
        "number": table.number[rows].tolist(),
        "from": np.round(table.start[groups[:, 0]] / scale, 5).tolist(),
        "to": np.round(table.end[groups[:, -1]] / scale, 5).tolist(),
        "time": with_nulls(time[rows] / 1e6, 2),
        "gpu": with_nulls(np.minimum(table.gpu, time)[rows] / 1e6, 2),
        "bound": np.minimum(frames.limits[rows], PACED).tolist(),  # idle frames share its colour
    }


def tracks_chart(start: int, end: int, tracks: Sequence[tuple[str, str, Sequence[float]]]) -> Chart:
    scale, unit = time_unit(end)
    known = [(name, own, with_nulls(np.array(values), 1)) for name, own, values in tracks if not np.isnan(values).all()]
    return {"kind": "tracks", "unit": unit, "start": start / scale, "end": end / scale, "tracks": known}


def _holes(missing: list[tuple[int, int]], first: int, last: int, scale: float) -> list[list[float]]:
    longest = sorted(missing, key=lambda hole: hole[0] - hole[1])[:_MOST_HOLES]
    return [
        [max(begin, first) / scale, min(end, last) / scale] for begin, end in longest if end > first and begin < last
    ]


def histogram(times: Ints) -> Chart:
    """On a logarithmic scale, so that a few slow ones leave room for the rest."""
    times = np.maximum(times, 1)
    edges = np.geomspace(times.min() * 0.98, times.max() * 1.02, _BINS + 1)
    names = [duration(edge) for edge in edges.tolist()]
    return {
        "kind": "histogram",
        "counts": np.histogram(times, edges)[0].tolist(),
        "edges": names,
        "ticks": list(range(0, _BINS + 1, _TICK_EVERY)),
    }

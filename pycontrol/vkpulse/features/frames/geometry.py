"""What the passes drew, under --geometry. The structs' fields are keys of `report --json`."""

from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.kernels import titles_of
from vkpulse.features.frames.results import FramesResult
from vkpulse.trace.tables import NONE, Bools, Ints, PassRuns, Trace


class Drawn(Struct, frozen=True):
    """The means of one pass's executions, or of a frame. None means unknown."""

    draws: float
    vertices: float  # an index counts as one
    primitives: float
    at_least: bool  # some draws' vertices are known only to the GPU, and it was not asked
    measured: float  # the share of executions with pipeline statistics, on which the next three rest
    vertex_invocations: float | None
    clipped: float | None
    fragments_per_pixel: float | None
    bytes_per_vertex: float | None


class PassGeometry(Drawn, frozen=True):
    id: str
    name: str
    title: str
    count: int
    offscreen: bool | None  # None for a program without a window
    per_frame: float | None  # its executions in the mean frame; None without frames


@dataclass(frozen=True)
class GeometryResult:
    passes: list[PassGeometry]  # the most vertices first
    frame: Drawn | None  # its pixels are the window's, or else those of its largest pass
    advice: list[str] = field(default_factory=list)  # filled in by the report


def vertices_of(runs: PassRuns) -> Ints:
    return np.where(runs.measured, runs.assembled_vertices, runs.vertices)


def analyse_geometry(
    trace: Trace, runs: PassRuns, window: tuple[int, int], kernels: Bools, frames: FramesResult | None
) -> GeometryResult:
    """Of the passes that were submitted in the window, and that `kernels` picks."""
    chosen = np.flatnonzero((runs.time >= window[0]) & (runs.time < window[1]) & kernels[runs.kernel])
    titles = titles_of(trace)
    in_frames, frame_count = _in_whole_frames(runs, chosen, frames) if frames else (chosen[:0], 0)
    executions = np.bincount(runs.kernel[in_frames], minlength=len(kernels))
    passes = []
    for kernel, among in rows_by_key(runs.kernel[chosen]):
        rows = chosen[among]
        offscreen = bool(runs.offscreen[rows].all()) if frames and frames.extent else None
        drawn = _drawn(runs, rows, len(rows), float(runs.pixels[rows].mean()))
        per_frame = int(executions[kernel]) / frame_count if frame_count else None
        own = trace.kernels[kernel]
        passes.append(
            PassGeometry(
                **asdict(drawn),
                id=own.id,
                name=own.name,
                title=titles[kernel],
                count=len(rows),
                offscreen=offscreen,
                per_frame=per_frame,
            )
        )
    passes.sort(key=lambda result: -result.count * result.vertices)
    if not frames or not frame_count:
        return GeometryResult(passes, None)
    pixels = frames.extent[0] * frames.extent[1] if frames.extent else int(runs.pixels[in_frames].max())
    return GeometryResult(passes, _drawn(runs, in_frames, frame_count, pixels))


def _in_whole_frames(runs: PassRuns, chosen: Ints, frames: FramesResult) -> tuple[Ints, int]:
    """The chosen rows that lie in whole frames, and the number of those frames."""
    table = frames.table
    rows = chosen[runs.process[chosen] == frames.process]
    frame = np.minimum(np.searchsorted(table.end, runs.time[rows], side="right"), len(table.end) - 1)
    inside = table.whole[frame] & (runs.time[rows] >= table.start[frame]) & (runs.time[rows] < table.end[frame])
    # The records of the latest frames that drew may still be on their way.
    awaited = (table.start > runs.time[runs.process == frames.process].max(initial=NONE)) & (table.draws > 0)
    return rows[inside], int((table.whole & ~awaited).sum()) if inside.any() else 0


def _drawn(runs: PassRuns, rows: Ints, count: int, pixels: float) -> Drawn:
    measured = rows[runs.measured[rows]]
    unmeasured = rows[~runs.measured[rows]]

    def total(column: Ints, among: Ints = rows) -> float:
        return float(column[among].sum(dtype=float))

    def extrapolated(column: Ints) -> float | None:
        """Each pass's measured executions stand for its others. One that was never measured leaves the sum unknown."""
        estimate = 0.0
        for _, among in rows_by_key(runs.kernel[rows]):
            own = rows[among]
            if runs.measured[own].any():
                estimate += float(column[own][runs.measured[own]].mean()) * len(own)
            elif runs.draws[own].any():
                return None
        return estimate / count if len(measured) else None

    fragments = extrapolated(runs.fragments)
    before, after = extrapolated(runs.before_clipping), extrapolated(runs.after_clipping)
    buffered = total(runs.buffered_vertices)
    return Drawn(
        draws=total(runs.draws) / count,
        vertices=total(vertices_of(runs)) / count,
        primitives=(total(runs.assembled_primitives, measured) + total(runs.primitives, unmeasured)) / count,
        at_least=total(runs.uncounted_draws, unmeasured) > 0,
        measured=len(measured) / len(rows),
        vertex_invocations=extrapolated(runs.vertex_invocations),
        # Clipping can also split a primitive in several.
        clipped=max(1 - after / before, 0) if before and after is not None else None,
        fragments_per_pixel=fragments / pixels if fragments is not None and pixels else None,
        bytes_per_vertex=total(runs.vertex_bytes) / buffered if buffered else None,
    )

"""The tables of frames, threads and geometry, for the report and the live view."""

from collections.abc import Callable

from msgspec.structs import astuple

from vkpulse.features.frames.findings import NAMES, limiting_side, other_limits, rate, thread_name
from vkpulse.features.frames.geometry import Drawn, GeometryResult, PassGeometry
from vkpulse.features.frames.results import BOUNDS, FramesResult
from vkpulse.render.page import Page, Row, Table
from vkpulse.text import counted, duration, mean_count, number, percent, size
from vkpulse.trace.tables import NONE

_ROWS: dict[str, tuple[str, Callable[[int], str]]] = {
    "time": ("frame time", duration),
    "gpu": ("GPU busy", duration),
    "cpu": ("CPU, all threads", duration),
    "fence": ("blocked on fences", duration),
    "acquire": ("blocked in acquire", duration),
    "present": ("blocked in present", duration),
    "asleep": ("asleep", duration),
    "uploaded": ("uploads", size),
    "draws": ("draws", number),
    "offscreen": ("offscreen passes", number),
    "vertices": ("vertices", number),
}
_MARKED_BY = {"present": "", "boundary": " by VK_EXT_frame_boundary", "label": " by label"}
_WAITS = ("fence", "acquire", "present", "asleep")
_STANDS_OUT = 1.25
_MOST_THREADS = 6
_LEAST_SHARE = 0.005
_MOST_PASSES = 12


def _gpu_mark(frames: FramesResult, estimated: bool) -> str:
    return "≤" if frames.basis != "timestamps" else "~" if estimated else ""


def _limit(frames: FramesResult, bound: str) -> str:
    return "paced" if frames.paced and bound == "cpu" else NAMES[bound]


def frame_rows(frames: FramesResult) -> Table:
    """A row for each whole frame."""
    table = frames.table
    counts = [name for name in ("offscreen", "vertices") if name in frames.spreads]
    names = ("number", "time", "gpu", "estimated", "cpu", "blocked", "uploaded", "draws", *counts)
    columns = [getattr(table, name)[table.whole].tolist() for name in names]
    rows = [
        Row(
            f"{index} {'pause' if bound == NONE else _limit(frames, BOUNDS[bound])}",
            (
                duration(time),
                _gpu_mark(frames, estimated) + duration(gpu),
                duration(cpu),
                duration(blocked),
                size(uploaded),
                *map(number, amounts),
            ),
        )
        for bound, index, time, gpu, estimated, cpu, blocked, uploaded, *amounts in zip(
            frames.bounds[table.whole].tolist(), *columns, strict=True
        )
    ]
    return Row("Frame", ("time", "GPU", "CPU", "blocked", "uploads", "draws", *counts)), rows


def spread_rows(frames: FramesResult, *, full: bool = True) -> Table:
    rows = []
    for column, (name, show) in _ROWS.items():
        spread = frames.spreads.get(column)
        if spread is None or (not spread.worst and column != "gpu"):
            continue
        if not full and column in _WAITS and frames.share(column) < _LEAST_SHARE:
            continue
        mark = _gpu_mark(frames, frames.estimated) if column == "gpu" else ""
        title = "frame time, awake" if column == "time" and frames.idle else name
        cells = [mark + show(value) for value in astuple(spread)]
        if show is number:
            cells[0] = mean_count(spread.mean)
        rows.append(Row(title, cells))
    if not full:
        rows += [
            Row(f"limited by the {NAMES[bound]}", [percent(share)]) for bound, share in other_limits(frames).items()
        ]
    return Row("Each frame", ("mean", "median", "90%", "99%", "worst")), rows


def scope_sentence(frames: FramesResult) -> str:
    extent = " of {}×{}".format(*frames.extent) if frames.extent else ""
    low = f"; 1% low {rate(frames.low_fps)}" if frames.low_fps else ""
    return f"{counted(frames.count, 'frame')}{extent}{_MARKED_BY[frames.source]}{low}."


def worst_sentences(frames: FramesResult) -> list[str]:
    """Only of frames that stand out."""
    return [
        f"Frame {frame.number:,} at {duration(frame.start)} took {duration(frame.time)} "
        f"({_limit(frames, frame.bound)}): "
        f"{', '.join(each.text for each in frame.differences) or 'nothing else was different'}."
        for frame in frames.worst
        if frame.time > _STANDS_OUT * frames.spreads["time"].median
    ]


def thread_rows(frames: FramesResult) -> Table:
    return Row("Thread", ("CPU a frame", "of a core", "waiting for a core")), [
        Row(thread_name(use, frames), (duration(use.per_frame), percent(use.share), percent(use.runnable_share)))
        for use in frames.threads[:_MOST_THREADS]
        if use.share >= _LEAST_SHARE
    ]


def _drawn_cells(drawn: Drawn) -> list[str]:
    mark = "≥" if drawn.at_least else ""
    return [
        mean_count(drawn.draws),
        mark + mean_count(drawn.vertices),
        mark + mean_count(drawn.primitives),
        percent(drawn.clipped),
        "-" if drawn.fragments_per_pixel is None else f"{drawn.fragments_per_pixel:.2f}",
        "-" if drawn.bytes_per_vertex is None else f"{drawn.bytes_per_vertex:.0f}",
    ]


def _pass_name(each: PassGeometry) -> str:
    """Its row is of one execution, so this says how the rows add up to a frame's."""
    notes = ["offscreen"] if each.offscreen else []
    if each.per_frame is not None and each.per_frame < 0.9:
        notes.append(counted(each.count, "run") + " in all")
    elif each.per_frame is not None and each.per_frame > 1.1:
        notes.append(f"{round(each.per_frame, 1):g} a frame")
    return each.title + (f" ({', '.join(notes)})" if notes else "")


def geometry_rows(geometry: GeometryResult) -> Table:
    rows = [Row("each frame", _drawn_cells(geometry.frame), "bold")] if geometry.frame else []
    rows += [Row(_pass_name(each), _drawn_cells(each)) for each in geometry.passes[:_MOST_PASSES]]
    if len(geometry.passes) > _MOST_PASSES:
        rows.append(Row(f"and {len(geometry.passes) - _MOST_PASSES:,} more, which --json has", style="dim"))
    return Row("Geometry", ("draws", "vertices", "primitives", "clipped", "frag/px", "B/vertex")), rows


def print_frames(page: Page, frames: FramesResult) -> None:
    if not frames.spreads:
        return
    page.table(*spread_rows(frames, full=page.full))
    page.paragraph(scope_sentence(frames), "dim")
    if frames.estimated:
        page.paragraph(
            "~ Untimed frames' GPU times are estimates, which hide spikes; --timing barriers times all.", "dim"
        )
    if page.full and (worst := worst_sentences(frames)):
        page.gap()
        page.paragraph("Worst frames", "bold")
        for sentence in worst:
            page.paragraph(sentence, bullet="- ")
    heading, threads = thread_rows(frames)
    if threads and (page.full or (limiting_side(frames) == "cpu" and not frames.paced)):
        page.table(heading, threads if page.full else threads[:1])
        if frames.software and page.full:
            page.paragraph("This driver draws on the CPU: some of these threads are its GPU.", "dim")


def print_geometry(page: Page, geometry: GeometryResult) -> None:
    if not geometry.passes:
        return
    page.section("Geometry")
    page.table(*geometry_rows(geometry))
    if any(not each.measured and each.draws for each in geometry.passes):
        page.paragraph(
            "Passes without clipped and frag/px had no pipeline statistics; their counts are from the recorded draws.",
            "dim",
        )

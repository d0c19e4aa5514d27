"""Says in sentences what limits the frame rate, and where to look next."""

from vkpulse.features.frames.geometry import GeometryResult, PassGeometry
from vkpulse.features.frames.results import GPU, FramesResult, ThreadUse
from vkpulse.text import counted, duration, number, percent, printable, size
from vkpulse.trace.qt import is_qt

NAMES = {"cpu": "CPU", "gpu": "GPU", "display": "display"}
_MOST_VERTICES = 300_000
_MOST_BYTES_PER_VERTEX = 32
_FEW_VERTICES = 10_000  # so few cost nothing, whatever their size
_MOST_FRAGMENTS_PER_PIXEL = 4
_MUCH_CLIPPED = 0.5
_MUCH_UPLOADED = 1_000_000
_MANY_DRAWS = 200
_MIXED = 0.25
_BUSY_THREAD = 0.3
_STARVED = 0.2
_UNSATURATED = 0.75
_FEW_FRAMES = 10
_SLOWEST_DISPLAY = 48  # frames a second
_FELT = 100_000_000  # as the delay of an answer to input


def rate(fps: float) -> str:
    return f"{fps:,.0f} fps" if fps >= 9.95 else f"{fps:.2g} fps"


def verdict(frames: FramesResult) -> str:
    if frames.fps is None or frames.gpu_utilisation is None:
        return f"{counted(frames.count, 'frame')}: too few to say what limits them."
    culprit = f", {frames.culprit}" * bool(frames.culprit)
    if side := _slow_side(frames):
        return (
            f"The program draws only now and then ({rate(frames.fps)}), but the {NAMES[side]} works "
            f"{duration(frames.spreads[side].median)} for each frame{culprit.replace(' by ', ' on ', 1)}. If a frame "
            "answers input, that is slow."
        )
    if frames.bound is None:
        return (
            f"The program is idle, not slow: it draws only now and then ({rate(frames.fps)}), and a frame takes "
            f"{duration(frames.spreads['time'].median)}{' on the CPU' if frames.basis == 'submits' else ''}."
        )
    lead = rate(frames.fps) + (" while it draws" if frames.pauses else "")
    if frames.paced:
        return (
            f"{lead}, paced by the program: it sleeps {percent(frames.share('asleep'))} of each frame. If it has a "
            "timer or draws on change, it is idle, not slow."
        )
    limit = "GPU or a slow display" if _may_be_display(frames) else NAMES[frames.bound]
    return f"{lead}, limited by the {limit}{culprit}: {_evidence(frames, frames.gpu_utilisation)}."


def _may_be_display(frames: FramesResult) -> bool:
    """With no measure of the GPU's load, a wait in acquire or present can be for either."""
    table, limited = frames.table, frames.bounds == GPU
    on_window = (table.acquire + table.present)[limited].sum()
    return frames.bound == "gpu" and frames.basis == "submits" and bool(on_window > table.fence[limited].sum())


def _slow_side(frames: FramesResult) -> str | None:
    """Of an idle program: "cpu" or "gpu", if its work for one frame takes long enough to delay input."""
    if not frames.idle:
        return None
    sides = ("cpu", "gpu") if frames.basis == "timestamps" else ("cpu",)
    work, side = max(((frames.spreads[side].median, side) for side in sides if side in frames.spreads), default=(0, ""))
    return side if work >= _FELT else None


def _evidence(frames: FramesResult, utilisation: float) -> str:
    if frames.basis == "timestamps":
        return f"the GPU is busy {'about ' if frames.estimated else ''}{percent(utilisation)} of each frame"
    if frames.basis == "galcore":
        return f"the GPU is busy at most {percent(utilisation)} of each frame"
    waits = sum(frames.share(name) for name in ("fence", "acquire", "present") if name in frames.spreads)
    return f"the program waits in Vulkan {percent(min(waits, 1))} of each frame"


def basis_sentence(frames: FramesResult) -> str | None:
    if frames.basis == "timestamps":
        return None
    also = ", and on galcore's idle counters, which count every process" if frames.basis == "galcore" else ""
    return (
        f"Without GPU timestamps, this rests on submit and completion times and on the program's waits{also}. "
        "GPU times are upper limits."
    )


def thread_name(use: ThreadUse, frames: FramesResult) -> str:
    roles = ["main"] * use.is_main + ["presents" if frames.source == "present" else "frames"] * use.marks_frames
    return f"{printable(use.name)} {use.thread}" + (f" ({', '.join(roles)})" if roles else "")


def frame_advice(frames: FramesResult) -> list[str]:
    return frame_notes(frames) + frame_remedies(frames)


def limiting_side(frames: FramesResult) -> str | None:
    return frames.bound or _slow_side(frames)


def other_limits(frames: FramesResult) -> dict[str, float]:
    return {bound: share for bound, share in frames.bound_shares.items() if bound != frames.bound and share >= _MIXED}


def frame_notes(frames: FramesResult) -> list[str]:
    """What qualifies the verdict."""
    found = [sentence] if (sentence := basis_sentence(frames)) else []
    found += [
        f"For {percent(share)} of the time, the {NAMES[bound]} is the limit instead."
        for bound, share in other_limits(frames).items()
    ]
    if frames.pauses and not frames.idle:
        found.append(
            f"{counted(frames.pauses, 'pause')} in which nothing ran ({duration(frames.pause_time)} in all) "
            f"{'is' if frames.pauses == 1 else 'are'} left out as idle time."
        )
    if frames.bound and (timed := int(frames.table.whole.sum())) < _FEW_FRAMES:
        found.append(f"This rests on only {counted(timed, 'frame')}. Profile for longer, while something moves.")
    if frames.other_streams:
        found.append(f"These are the frames of the busiest window or process, of {frames.other_streams + 1}.")
    return found


def frame_remedies(frames: FramesResult) -> list[str]:
    side, found = limiting_side(frames), []
    if frames.paced:
        found.append("If it should draw more often, look for a lock, I/O or another process that it waits for.")
    elif side == "cpu":
        found += _on_threads(frames)
    elif frames.bound == "gpu":
        found += _on_turns(frames)
    elif frames.bound == "display" and frames.fps and frames.fps < _SLOWEST_DISPLAY:
        found.append(
            "Few displays are that slow. The window system may be, as when it copies a large window; or the CPU's and "
            "the GPU's work, one after the other, miss a refresh."
        )
    if side in ("cpu", "gpu") and not frames.paced:
        found += _on_content(frames)
    return found


def _on_turns(frames: FramesResult) -> list[str]:
    """Why a GPU that is often idle can still be the limit."""
    table, limited = frames.table, frames.bounds == GPU
    time, gpu, blocked = (int(column[limited].sum()) for column in (table.time, table.gpu, table.blocked))
    if frames.basis != "timestamps" or frames.estimated or gpu >= _UNSATURATED * time or 2 * blocked < gpu:
        return []
    return [
        "The GPU is not saturated, since it takes turns with the program, which waits for it. More frames in "
        "flight may let the two overlap."
    ]


def _is_qt(frames: FramesResult) -> bool:
    return is_qt(use.name for use in frames.threads)


def _on_threads(frames: FramesResult) -> list[str]:
    busiest = frames.threads[0] if frames.threads else None
    if busiest is None:
        return []
    found = []
    if busiest.share >= _BUSY_THREAD or frames.idle:
        # Without a render thread, painting and drawing happen on the main thread too.
        runs_scripts = _is_qt(frames) and busiest.is_main and not busiest.marks_frames
        found.append(
            f"Thread {thread_name(busiest, frames)} works {duration(busiest.per_frame)} a frame, "
            f"{percent(busiest.share)} of a core. "
            + (
                "In QML, that is usually JavaScript, bindings or layout; see Qt's QML profiler."
                if runs_scripts
                else "A CPU profiler such as perf shows on what."
            )
        )
    if busiest.runnable_share >= _STARVED:
        found.append(f"The busiest thread waits for a free core {percent(busiest.runnable_share)} of the time.")
    return found


def _on_content(frames: FramesResult) -> list[str]:
    typical = {name: spread.median for name, spread in frames.spreads.items()}
    found = []
    if typical["uploaded"] >= _MUCH_UPLOADED:
        usual = "a large QQuickPaintedItem or Canvas that is painted again"
        found.append((f"Each frame uploads {size(typical['uploaded'])}.", usual))
    if typical.get("offscreen"):
        passes = counted(typical["offscreen"], "offscreen pass", "offscreen passes")
        found.append((f"Each frame has {passes}.", "layer.enabled, an effect or a ShaderEffectSource"))
    if typical["draws"] >= _MANY_DRAWS:
        found.append((f"Each frame has {typical['draws']:,} draws.", "clip: true or other breaks in batching"))
    in_qt = _is_qt(frames)
    return [f"{fact} In QML, that is usually {usual}." if in_qt else fact for fact, usual in found]


def geometry_advice(geometry: GeometryResult) -> list[str]:
    """Against the usual budgets of mobile GPUs."""
    whole = geometry.frame or max(geometry.passes, key=lambda d: d.vertices, default=None)
    if whole is None:
        return []
    subject = "A frame" if geometry.frame else "One pass"

    def vertices(each: PassGeometry) -> float:
        return each.vertices * (each.per_frame or 0 if geometry.frame else 1)

    passes = sorted(geometry.passes, key=vertices, reverse=True)
    found = []
    if whole.vertices > _MOST_VERTICES:
        found.append(
            f"{subject} has {number(round(whole.vertices))} vertices; a mobile GPU's budget is about 300,000 to "
            f"500,000 a frame. {printable(passes[0].title)} has the most."
        )
    wide = [each for each in passes if (each.bytes_per_vertex or 0) > _MOST_BYTES_PER_VERTEX]
    if wide and vertices(wide[0]) >= _FEW_VERTICES:
        found.append(
            f"{printable(wide[0].title)} reads {wide[0].bytes_per_vertex:.0f} bytes a vertex; a mobile GPU's "
            f"budget is about {_MOST_BYTES_PER_VERTEX}. Use 16-bit or packed formats, and drop padding."
        )
    if (whole.clipped or 0) > _MUCH_CLIPPED and whole.vertices >= _FEW_VERTICES:
        found.append(f"{percent(whole.clipped)} of the primitives are clipped away. Cull them before drawing.")
    if (whole.fragments_per_pixel or 0) > _MOST_FRAGMENTS_PER_PIXEL:
        found.append(
            f"{subject} shades {whole.fragments_per_pixel:.1f} fragments for each pixel. Look for large offscreen "
            "passes, and for things that hide each other."
        )
    return found

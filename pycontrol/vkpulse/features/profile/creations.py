"""The slowest pipeline creations of a program, and how long the GPU waited for them."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.idle import Bubbles
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.features.profile.results import Creation, Creations, KernelResult, Repeated
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration
from vkpulse.trace.tables import NONE, Ints, Trace

MOST_CREATIONS = 20
_UNKNOWN, _MISS, _HIT = range(3)
_MOST_ROWS = 5
_OFTEN = 5  # a few copies may be for different layouts or threads
_WORTH_A_TABLE = 10_000_000  # in all
_WORTH_A_ROW = 0.02  # of the slowest
_CACHE = {True: "hit", False: "miss", None: "-"}


def creations_of(
    trace: Trace, timeline: Timeline, phase: Selection, gpu: int, bubbles: Bubbles, kernels: Sequence[KernelResult]
) -> Creations | None:
    compiles = trace.compiles
    rows = np.flatnonzero((compiles.gpu == gpu) & (compiles.start >= phase.start) & (compiles.start < phase.end))
    # A pipeline is made under no label.
    if not len(rows) or not phase.sites.all():
        return None
    start, end, cache = compiles.start[rows], (compiles.start + compiles.duration)[rows], compiles.cache[rows]
    in_call, own = compiles.pipelines_in_call[rows], compiles.own_duration[rows]
    has_own = (in_call > 1) & (own != NONE)
    duration = np.where(has_own, own, (end - start) // in_call)
    put_off = _put_off(trace, rows, kernels) if trace.gpus[gpu].is_cpu else np.full(len(rows), NONE)

    working = timeline.has_work & (trace.batches.gpu == gpu)
    first_work = int(timeline.earliest[working].min(initial=np.iinfo(np.int64).max))
    idle = bubbles.start[bubbles.compiling], bubbles.end[bubbles.compiling]
    titles = titles_of(trace)

    def creation(at: int) -> Creation:
        kernel = int(compiles.kernel[rows[at]])
        return Creation(
            kernel=None if kernel == NONE else trace.kernels[kernel],
            title="a graphics pipeline" if kernel == NONE else titles[kernel],
            start=int(start[at]),
            duration=int(duration[at]),
            is_even_part=bool(in_call[at] > 1 and not has_own[at]),
            cache_hit=None if cache[at] == _UNKNOWN else bool(cache[at] == _HIT),
            put_off=None if put_off[at] == NONE else int(put_off[at]),
            stall=min(_common((start[at : at + 1], end[at : at + 1]), idle), int(duration[at])),
            before_first_work=bool(start[at] < first_work),
        )

    slowest = np.argsort(-(duration + np.maximum(put_off, 0)), kind="stable")[:MOST_CREATIONS]
    return Creations(
        count=len(rows),
        time=busy_time(start, end),
        hits=int((cache == _HIT).sum()),
        misses=int((cache == _MISS).sum()),
        stall=_common((start, end), idle),
        before_first_work=busy_time(np.minimum(start, first_work), np.minimum(end, first_work)),
        slowest=[creation(at) for at in slowest.tolist()],
        repeated=_repeated(trace, compiles.kernel[rows], start, duration, titles),
    )


def _repeated(trace: Trace, kernel: Ints, start: Ints, duration: Ints, titles: list[str]) -> list[Repeated]:
    """Each process has to make its own."""
    needed = max(len(trace.processes), 1)
    found = []
    for row, own in rows_by_key(kernel):
        if row != NONE and len(own) >= _OFTEN * needed:
            times = duration[own[np.argsort(start[own], kind="stable")]]
            found.append(Repeated(titles[row], len(own), int(times.sum()), int(times[needed:].sum())))
    return sorted(found, key=lambda each: -each.wasted)[:MOST_CREATIONS]


def _put_off(trace: Trace, rows: Ints, kernels: Sequence[KernelResult]) -> Ints:
    """lavapipe compiles at the first dispatch. That goes to each kernel's first creation."""
    extra = {
        result.kernel.id: max(result.first - result.median, 0)
        for result in kernels
        if result.first is not None and result.median is not None
    }
    ids = ("" if kernel == NONE else trace.kernels[kernel].id for kernel in trace.compiles.kernel[rows].tolist())
    return np.array([extra.pop(id_, NONE) for id_ in ids], np.int64)


def _common(one: tuple[Ints, Ints], other: tuple[Ints, Ints]) -> int:
    """The time that both sets of intervals cover."""
    either = busy_time(*map(np.concatenate, zip(one, other, strict=True)))
    return busy_time(*one) + busy_time(*other) - either


def creation_table(page: Page, creations: Creations | None, trace_path: Path | None) -> None:
    if creations and creations.repeated:
        repeats = [
            Row(each.title, [f"{each.count:,}", duration(each.time), duration(each.wasted)])
            for each in creations.repeated[:_MOST_ROWS]
        ]
        page.table(Row("The same pipeline, built again", ["count", "total", "wasted"]), repeats)
    if not creations or creations.time + sum(one.put_off or 0 for one in creations.slowest) < _WORTH_A_TABLE:
        return
    shown = [one for one in creations.slowest[:_MOST_ROWS] if _cost(one) >= _WORTH_A_ROW * _cost(creations.slowest[0])]
    lazy = any(one.put_off for one in shown)
    page.gap()
    page.paragraph(_summary(creations))
    rows = [
        Row(
            one.title,
            [
                duration(one.start),
                "~" * one.is_even_part + duration(one.duration),
                *[duration(one.put_off)] * lazy,
                _CACHE[one.cache_hit],
                "start-up" if one.before_first_work else duration(one.stall or None),
            ],
        )
        for one in shown
    ]
    page.table(Row("Slowest pipelines", ["at", "creation", *["first run"] * lazy, "cache", "stall"]), rows)
    if lazy:
        page.paragraph("This driver compiles at the first dispatch; 'first run' is how much longer that took.", "dim")
    kernel = shown[0].kernel
    trace = shlex.quote(str(trace_path)) if trace_path else None
    if kernel and kernel.code and trace:
        page.command(f"Why: vkpulse compile {trace} --kernel {kernel.id[:8]}")
    else:
        page.command("Why: vkpulse compile SHADER" + (", or the same with a trace from -o" if kernel else ""))


def _cost(creation: Creation) -> int:
    return creation.duration + (creation.put_off or 0)


def _summary(creations: Creations) -> str:
    sentence = f"Making {counted(creations.count, 'pipeline')} took {duration(creations.time)}"
    if told := creations.hits + creations.misses:
        sentence += f", with {counted(creations.hits, 'cache hit')}"
        sentence += f" among the {told:,} for which the driver says" if told < creations.count else ""
    waits = [f"delayed the first GPU work by up to {duration(creations.before_first_work)}"] * bool(
        creations.before_first_work
    )
    waits += [f"stalled the GPU for {duration(creations.stall)}"] * bool(creations.stall)
    return f"{sentence}. That {' and '.join(waits)}." if waits else f"{sentence}."

"""The slowest pipeline creations of a program, and how long the GPU waited for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.idle import Bubbles
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.results import KernelResult
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.tables import NONE, Ints, Kernel, Trace

MOST_CREATIONS = 20
_UNKNOWN, _MISS, _HIT = range(3)


@dataclass(frozen=True)
class Creation:
    kernel: Kernel | None  # None for a graphics pipeline
    title: str
    start: int
    duration: int
    is_even_part: bool  # of a call that made several, for want of the driver's own figure
    cache_hit: bool | None  # None if the driver did not say
    put_off: int | None  # on a software driver, how much longer the first execution took than later ones
    stall: int  # how long the GPU sat idle for want of a submit meanwhile
    before_first_work: bool  # so it delayed the start instead


@dataclass(frozen=True)
class Creations:
    count: int
    time: int  # in which some thread was making pipelines
    hits: int
    misses: int
    stall: int
    before_first_work: int  # the part of the time
    slowest: list[Creation]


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
    )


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

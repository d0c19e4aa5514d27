"""Order the counters of an execution into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.lines.probes.plan import Layout, Plan
from vkpulse.features.lines.probes.shader import Shader
from vkpulse.trace.tables import Floats


@dataclass(frozen=True)
class Run:
    """One instrumented execution, as the layer stored it."""

    plan: bytes
    counters: bytes
    duration: int | None = None  # nanoseconds
    groups: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Counts:
    """By block label."""

    lanes: dict[int, int]  # runs by an invocation
    visits: dict[int, int]  # runs by a subgroup
    most: dict[int, int]  # visits by one subgroup; 0 if unknown, and absent if they follow from the function's calls


@dataclass(frozen=True)
class Times:
    """By slot, for the whole grid, and with the probes' cost still in."""

    cycles: list[float]
    calls: list[float]
    worst: list[float]  # of one call
    best: list[float]  # of one subgroup's calls together; 0 if none was seen
    reading: float  # what one reading of the clock takes


def read_counts(shader: Shader, plan: Plan, counters: bytes) -> Counts:
    layout, replicas = Layout(plan), _replicas(plan, counters)
    sums = _wide_sums(replicas[:, : layout.most])
    labels = [label for label, _ in plan.counters]
    both = dict(zip(labels, sums[::2], strict=True)), dict(zip(labels, sums[1::2], strict=True))
    for counts in both:
        for body in shader.bodies.values():
            if body.callers:
                counts[body.flow.order[0]] = sum(counts[caller.labels[at]] for caller, at in body.callers)
            counts.update({label: counts[leader] for label, leader in body.flow.leader.items()})
    most = dict(zip(labels, replicas[:, layout.most : layout.workgroups].max(axis=0).tolist(), strict=True))
    for body in shader.bodies.values():
        for label, leader in body.flow.leader.items():
            if body.runs_once(label) or leader in most:
                most[label] = 1 if body.runs_once(label) else most[leader]
    return Counts(*both, most)


def read_work(plan: Plan, counters: bytes) -> Floats:
    """How often each block with a counter ran: enough to tell executions apart, without the module."""
    return np.array(_wide_sums(_replicas(plan, counters)[:, : Layout(plan).most])[::2], float)


def read_clocks(plan: Plan, counters: bytes) -> Times | None:
    """None if the clock wrapped, or nothing ran."""
    layout, replicas = Layout(plan), _replicas(plan, counters)
    long, short = (
        np.array(_wide_sums(replicas[:, start : start + layout.bank_words]), float)
        for start in (layout.banks, layout.banks + layout.bank_words)
    )
    sums = long + short * max(int(replicas[:, layout.workgroups].max()) / plan.sampled_groups, 1)
    if replicas[:, layout.lost].any() or not sums[0]:
        return None
    worst, inverted = replicas[:, layout.worst : layout.banks].max(axis=0).reshape(2, -1)
    best = np.where(inverted, ~inverted, 0)
    return Times(sums[:-1:2].tolist(), sums[1::2].tolist(), worst.tolist(), best.tolist(), sums[-1] / sums[1])


def combine(runs: Sequence[Times]) -> Times:
    """Means over the fastest third, since whatever else uses the device only ever adds time. The worst is over all."""
    fastest = sorted(runs, key=lambda run: run.cycles[0])[: (len(runs) + 2) // 3]
    return Times(
        cycles=np.mean([run.cycles for run in fastest], axis=0).tolist(),
        calls=np.mean([run.calls for run in fastest], axis=0).tolist(),
        worst=np.max([run.worst for run in runs], axis=0).tolist(),
        best=np.median([run.best for run in fastest], axis=0).tolist(),
        reading=float(np.median([run.reading for run in fastest])),
    )


def _replicas(plan: Plan, counters: bytes) -> "np.ndarray[tuple[int, ...], np.dtype[np.uint32]]":
    layout = Layout(plan)
    if len(counters) < layout.bytes:
        raise VkpulseError("the trace holds only part of this kernel's counters. Run it with --lines again.")
    return np.frombuffer(counters, "<u4", layout.bytes // 4).reshape(layout.replicas, layout.stride)


def _wide_sums(words: "np.ndarray[tuple[int, ...], np.dtype[np.uint32]]") -> list[int]:
    sums = words.sum(axis=0, dtype=np.uint64).tolist()
    return [low + (high << 32) for low, high in zip(sums[::2], sums[1::2], strict=True)]

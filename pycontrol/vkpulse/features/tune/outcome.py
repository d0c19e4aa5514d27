"""From a finished search to its result, and to the winner that the layer can apply."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from vkpulse.analysis.verdict import judge
from vkpulse.features.tune.cases import Case
from vkpulse.features.tune.results import Choice, KernelTuning, ProgramGain, Rejection, ShapeResult
from vkpulse.features.tune.search import Finalist, Search, describe
from vkpulse.features.tune.space import SUBGROUP, Setting, Space, name_of
from vkpulse.features.tune.trial import RejectedError
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.snapshot import MUCH_SLOWER
from vkpulse.gpu.tuning import Winner
from vkpulse.text import duration, grid

_MOST_LISTED = 64  # values of one parameter


def result_of(
    found: KernelTuning, cases: list[Case], space: Space, search: Search, finalist: Finalist | None
) -> tuple[KernelTuning, Winner | None]:
    rejections: dict[str, Rejection] = {}
    for setting, outcome in search.outcomes.values():
        if isinstance(outcome, RejectedError):
            example = f"{describe(setting)}: {outcome.detail}."
            rejections.setdefault(outcome.reason, Rejection(outcome.reason, 0, example)).count += 1
    original = cases[0].snapshot.dispatch
    best, runner_up, winner = _choice(space, space.original, original), None, None
    if finalist:
        pairs = [(case, own) for case, own in zip(cases, finalist.candidate.dispatches, strict=True) if case.timed]
        runner_up = _measured(space, finalist, pairs)
        gains = [pair for pair, shape in zip(pairs, runner_up.shapes, strict=True) if shape.verdict == "faster"]
        if runner_up.verdict == "faster" and gains:
            best, runner_up = runner_up, None
            winner = Winner.of([(case.snapshot.dispatch, own) for case, own in gains])
    result = structs.replace(
        found,
        space={each.name: list(each.values[:_MOST_LISTED]) for each in space.parameters},
        points=space.size,
        dropped=sorted({name for key in search.outcomes for name, _ in key} - {each.name for each in space.parameters}),
        tried=len(search.outcomes),
        rejected=sum(each.count for each in rejections.values()),
        rejections=sorted(rejections.values(), key=lambda each: -each.count),
        stopped=search.stopped,
        best=best,
        runner_up=runner_up,
    )
    return result, winner


def unlike_the_program(found: KernelTuning, cases: list[Case], device: str) -> str:
    """A gain on a replay that is much slower than the program's own execution may be one of the replay alone."""
    shapes = found.best.shapes if found.best and found.has_gain else []
    for origin, shape in zip((each.snapshot.origin for each in cases if each.timed), shapes, strict=False):
        if origin.device == device and origin.alone_ns and shape.original_ns > MUCH_SLOWER * origin.alone_ns:
            return (
                f"In its program it took only {duration(origin.alone_ns)}, perhaps with its data in the caches. "
                "Check the gain by the program's own timer."
            )
    return ""


def _choice(space: Space, setting: Setting, dispatch: Dispatch) -> Choice:
    names = space.names(setting, 0) or {}
    varied = {each.name for each in space.parameters if each.kind == "constant"} | space.derived.keys()
    constants = [each for each in space.interface.constants.values() if name_of(each) in varied]
    return Choice(
        constants={each.name or str(each.id): names.get(name_of(each), each.default) for each in constants},
        defines={each.name: setting[each.name] for each in space.parameters if each.kind == "define"},
        workgroup_size=dispatch.workgroup_size,
        subgroup_size=dispatch.subgroup_size,
    )


def _measured(space: Space, finalist: Finalist, pairs: list[tuple[Case, Dispatch]]) -> Choice:
    shapes = [
        ShapeResult(
            groups=case.snapshot.dispatch.groups,
            tuned_groups=dispatch.groups,
            push_constants={name: _finite(value) for name, value in case.snapshot.values.items()},
            share=case.share,
            original_ns=round(timed.original_ns),
            tuned_ns=round(timed.tuned_ns),
            ratio=timed.comparison.ratio or 1.0,
            ratio_interval=timed.comparison.interval,
            verdict=timed.comparison.verdict,
        )
        for (case, dispatch), timed in zip(pairs, finalist.shapes, strict=True)
    ]
    weights = [each.share or max(each.original_ns, 1) for each in shapes]
    intervals = [each.ratio_interval for each in shapes if each.ratio_interval]
    interval = None
    if len(intervals) == len(shapes):  # as if all erred the same way
        low, high = np.average(intervals, axis=0, weights=weights).tolist()
        interval = low, high
    return structs.replace(
        _choice(space, finalist.setting, pairs[0][1]),
        changes=list(_changes(space, finalist.setting, pairs[0][0].snapshot.dispatch, pairs[0][1])),
        ratio=float(np.average([each.ratio for each in shapes], weights=weights)),
        ratio_interval=interval,
        verdict=judge(interval, space.wishes.settings.floor),
        shapes=shapes,
    )


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return [*map(_finite, value)] if isinstance(value, list) else value if math.isfinite(value) else str(value)


def _changes(space: Space, setting: Setting, original: Dispatch, tuned: Dispatch) -> Iterator[str]:
    before, after = space.original_names, space.names(setting, 0) or {}
    for constant in space.interface.constants.values():
        if after[name := name_of(constant)] != before[name]:
            yield f"{constant.name or 'constant'} (id {constant.id}) = {after[name]:.10g}, was {before[name]:.10g}"
    for each in space.parameters:
        if each.kind == "define" and setting[each.name] != each.original:
            yield f"#define {each.name} {setting[each.name]}, was {each.original}"
    if tuned.workgroup_size != original.workgroup_size:
        yield f"workgroup size {grid(tuned.workgroup_size)}, was {grid(original.workgroup_size)}"
    if after[SUBGROUP] != original.subgroup_size:
        own, old = (size or "the driver's choice" for size in (after[SUBGROUP], original.subgroup_size))
        yield f"required subgroup size {own}, was {old}"
    for name, axis in space.follows.items():
        if setting[name] != space.original[name]:
            yield f"grid along {'xyz'[axis]}: times {space.original[name]}/{setting[name]} for {name}, rounded up"


def program_gain(kernels: list[KernelTuning], gpu_ns: int) -> ProgramGain:
    """Counts only the shapes that the tuning file holds."""
    shapes = [each for kernel in kernels if kernel.best for each in kernel.best.shapes if each.verdict == "faster"]
    gain, high, low = (
        sum((each.share or 0) * (1 - (each.ratio, *(each.ratio_interval or (1, 1)))[at]) for each in shapes)
        for at in range(3)
    )
    return ProgramGain(float(gain), (float(low), float(high)), round(gain * gpu_ns), gpu_ns)

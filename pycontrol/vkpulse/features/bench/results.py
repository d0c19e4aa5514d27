"""What a comparison finds. Times are nanoseconds for one dispatch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from vkpulse.analysis.verdict import Verdict, centre_and_margin
from vkpulse.features.bench.inputs import is_image
from vkpulse.features.bench.measuring import Measurement
from vkpulse.features.bench.plan import Plan
from vkpulse.gpu.description import Grid
from vkpulse.gpu.outputs import Array

_SHORT_NS = 20_000


class Outputs(dict[str, Array]):
    """By a binding's name, its number, or "SET.BINDING"."""

    def __getitem__(self, key: str | int) -> Array:
        return super().__getitem__(_place(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(_place(key))

    def get(self, key: str | int, default: Any = None) -> Any:
        return super().get(_place(key), default)


def _place(key: object) -> str:
    """Set 0 goes without saying."""
    return str(key).removeprefix("0.")


@dataclass(frozen=True)
class VariantResult:
    name: str
    median_ns: float
    ratio: float  # of its time to the baseline's
    ratio_interval: tuple[float, float] | None  # None where there were too few rounds
    verdict: Verdict | Literal["baseline", "wrong"]
    groups: Grid
    workgroup_size: Grid
    batch: int
    bytes_per_second: float | None
    items_per_second: float | None
    outputs_match: bool | None  # the baseline's; None where nothing could be compared
    times_ns: Array = field(repr=False)  # one for each round
    outputs: Outputs = field(repr=False)  # what one run on fresh inputs left in each binding that it writes

    @property
    def is_candidate(self) -> bool:
        """Whether it may be the best: nothing says that it computes something other than the baseline."""
        return self.outputs_match is not False and self.verdict != "wrong"


@dataclass(frozen=True)
class ResourceResult:
    binding: str
    kind: str
    bytes: int
    extent: Grid | None
    fill: str
    restored: bool


@dataclass(frozen=True)
class BenchResult:
    device: str
    variants: list[VariantResult]
    best: VariantResult  # the fastest of the candidates
    rivals: list[str]  # the other candidates that are not surely slower than the best
    warnings: list[str]
    resources: list[ResourceResult]
    values: dict[str, Any]
    floor: float
    checked: bool  # the outputs were compared
    tolerance: float | None  # None for the defaults
    cold: bool
    rounds: int
    pipeline_copies: int
    warm_up_seconds: float
    seconds: float
    stopped: Literal["tight", "time"]
    driver_output: str = field(repr=False)  # what the driver and its layers printed


@dataclass
class Checked:
    """What one run of a variant showed."""

    outputs: dict[str, Array] = field(default_factory=dict)  # by every name of the binding
    matches: bool | None = None  # the baseline's outputs; None where that cannot be told
    wrong: bool = False  # its sweep changed what it computes
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0  # to compile and run it


@dataclass(frozen=True)
class Answer:
    """From the child process."""

    device: str
    measurement: Measurement
    checked: list[Checked]  # by variant


def result_of(plan: Plan, answer: Answer, bytes_: int | None, items: int | None, driver_output: str) -> BenchResult:
    found = answer.measurement
    variants = []
    for number, (program, comparison) in enumerate(zip(plan.programs, found.against(0, plan.floor), strict=True)):
        median = float(np.median(found.times[:, number]))
        checked = answer.checked[number]
        variants.append(
            VariantResult(
                name=program.variant.name,
                median_ns=median,
                ratio=comparison.ratio or 1.0,
                ratio_interval=comparison.interval if number else (1.0, 1.0),
                verdict="wrong" if checked.wrong else comparison.verdict if number else "baseline",
                groups=program.dispatch.groups,
                workgroup_size=program.variant.workgroup_size,
                batch=found.batches[number],
                bytes_per_second=bytes_ * 1e9 / median if bytes_ and median else None,
                items_per_second=items * 1e9 / median if items and median else None,
                outputs_match=checked.matches,
                times_ns=found.times[:, number],
                outputs=Outputs(checked.outputs),
            )
        )
    eligible = [number for number, variant in enumerate(variants) if variant.is_candidate]
    best = min(eligible, key=lambda number: variants[number].ratio)
    beside_best = found.against(best, plan.floor)
    return BenchResult(
        device=answer.device,
        variants=variants,
        best=variants[best],
        rivals=[variants[each].name for each in eligible if each != best and beside_best[each].verdict != "slower"],
        warnings=[
            *plan.warnings,
            *(text for each in answer.checked for text in each.warnings),
            *_doubts(found, variants, plan.floor),
        ],
        resources=[
            ResourceResult(
                binding=resource.binding.title.removeprefix("binding "),
                kind=resource.binding.kind,
                bytes=resource.size,
                extent=resource.extent if is_image(resource.binding) else None,
                fill=resource.fill,
                restored=resource.read and resource.written,
            )
            for resource in plan.contents
        ],
        values=plan.values,
        floor=plan.floor,
        checked=plan.check,
        tolerance=plan.tolerance,
        cold=plan.cold,
        rounds=len(found.times),
        pipeline_copies=int(found.placements.max()) + 1,
        warm_up_seconds=found.warm_up_seconds,
        seconds=found.seconds,
        stopped=found.stopped,
        driver_output=driver_output,
    )


def _doubts(found: Measurement, variants: list[VariantResult], floor: float) -> Iterator[str]:
    if min(variant.median_ns for variant in variants) < _SHORT_NS:
        yield (
            "A time this short is largely the cost of starting and ending a dispatch, which draws ratios towards 1. "
            "Give the shader more work, with --groups or --invocations."
        )
    logarithms = np.log(np.maximum(found.times, 1)).mean(axis=1)
    if not found.settled and len(logarithms) >= 12:
        early, late = (centre_and_margin(part) for part in np.array_split(logarithms, 3)[::2])
        if early[0] - late[0] > math.hypot(early[1], late[1]) + 5 * floor:
            yield "Times were still falling after the warm-up. The ratios hold, but the medians need a longer --time."

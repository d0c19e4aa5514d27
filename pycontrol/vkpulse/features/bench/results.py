"""What a comparison finds. Times are nanoseconds for one dispatch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from vkpulse.analysis.verdict import Verdict, centre_and_margin
from vkpulse.features.bench.inputs import is_image
from vkpulse.features.bench.measuring import Measurement
from vkpulse.features.bench.plan import Plan, Program
from vkpulse.gpu.description import Grid
from vkpulse.gpu.members import Arrays
from vkpulse.gpu.outputs import Array
from vkpulse.text import duration

_FAULTS = ("wrong", "failed")
_SHORT_NS = 20_000
_WARMER = 0.9  # of its time in the program
_TIMESTAMPS_NS = 2000  # what they may add to that time, which a batch spreads out


@dataclass(frozen=True)
class SelfCheck:
    """A snapshot's own shader on replay."""

    matches: bool | None  # the outputs that the program got; None where that cannot be told
    varies: bool  # its outputs, from run to run
    text: str


@dataclass(frozen=True)
class VariantResult:
    name: str
    median_ns: float
    ratio: float  # of its time to the baseline's
    ratio_interval: tuple[float, float] | None  # None where there were too few rounds
    verdict: Verdict | Literal["baseline", "wrong", "failed"]  # one that failed has NaN for its time and ratio
    groups: Grid
    workgroup_size: Grid
    batch: int
    bytes_per_second: float | None
    items_per_second: float | None
    outputs_match: bool | None  # the baseline's, or for a snapshot's own the recorded ones; None if that is unknown
    reason: str  # why its outputs do not match, or how it failed
    times_ns: Array = field(repr=False)  # one for each round
    outputs: Arrays = field(repr=False)  # what one run on fresh inputs left in each binding that it writes
    entry_point: str = "main"

    @property
    def is_candidate(self) -> bool:
        """Whether it may be the best: nothing says that it computes something other than the baseline."""
        return self.verdict == "baseline" or (self.outputs_match is not False and self.verdict not in _FAULTS)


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
    snapshot: bool  # the baseline is one
    kernel: str  # the name or id that selects the snapshot's kernel in its program
    self_check: SelfCheck | None
    program_ns: float | None  # the snapshot's time alone in its program
    driver_output: str = field(repr=False)  # what the driver and its layers printed

    @property
    def baseline(self) -> VariantResult:
        """The first that did not fail."""
        return next(each for each in self.variants if each.verdict == "baseline")

    @property
    def passed(self) -> bool:
        """No variant is wrong or has failed. A snapshot without edits has to pass its self-check."""
        is_unfaithful = len(self.variants) == 1 and self.variants[0].outputs_match is False
        return not is_unfaithful and not any(each.verdict in _FAULTS for each in self.variants)


@dataclass
class Checked:
    """What one run of a variant showed."""

    outputs: dict[str, Array] = field(default_factory=dict)  # by every name of the binding
    matches: bool | None = None  # the baseline's outputs; None where that cannot be told
    wrong: bool = False  # it should compute the same, and does not
    reason: str = ""
    groups: Grid | None = None  # if it ran on others than planned
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0  # to compile and run it


@dataclass(frozen=True)
class Answer:
    """From the child process."""

    device: str
    measurement: Measurement
    checked: list[Checked]  # by variant
    self_check: SelfCheck | None
    restored: list[str]  # the names of resources


def result_of(
    plan: Plan,
    answer: Answer,
    failures: Mapping[str, Exception],
    bytes_: int | None,
    items: int | None,
    driver_output: str,
) -> BenchResult:
    """The answer is for the plan's variants without the `failures`."""
    found = answer.measurement
    programs = [each for each in plan.programs if each.variant.name not in failures]
    variants = []
    for number, (program, comparison) in enumerate(zip(programs, found.against(0, plan.floor), strict=True)):
        median = float(np.median(found.times[:, number]))
        checked = answer.checked[number]
        variants.append(
            VariantResult(
                name=program.variant.name,
                median_ns=median,
                ratio=comparison.ratio or 1.0,
                ratio_interval=comparison.interval if number else (1.0, 1.0),
                verdict="wrong" if checked.wrong else comparison.verdict if number else "baseline",
                groups=checked.groups or program.dispatch.groups,
                workgroup_size=program.variant.workgroup_size,
                batch=found.batches[number],
                bytes_per_second=bytes_ * 1e9 / median if bytes_ and median else None,
                items_per_second=items * 1e9 / median if items and median else None,
                outputs_match=checked.matches,
                reason=checked.reason,
                times_ns=found.times[:, number],
                outputs=Arrays(checked.outputs),
                entry_point=program.variant.interface.entry_point,
            )
        )
    eligible = [number for number, variant in enumerate(variants) if variant.is_candidate]
    best = min(eligible, key=lambda number: variants[number].ratio)
    beside_best = found.against(best, plan.floor)
    measured = {each.name: each for each in variants}
    everyone = [measured.get(each.variant.name) or _failed(each, failures[each.variant.name]) for each in plan.programs]
    origin = plan.snapshot.origin if plan.snapshot else None
    program_ns = origin.alone_ns if origin and origin.device == answer.device else None
    return BenchResult(
        device=answer.device,
        variants=everyone,
        best=variants[best],
        rivals=[variants[each].name for each in eligible if each != best and beside_best[each].verdict != "slower"],
        warnings=[
            *(each.reason for each in everyone if each.verdict == "failed" or (origin and each.verdict == "wrong")),
            *plan.warnings,
            *(text for each in answer.checked for text in each.warnings),
            *_doubts(found, variants, plan, program_ns),
        ],
        resources=list(_resources(plan, answer.restored)),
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
        snapshot=bool(origin),
        kernel=_selector(plan.snapshot.dispatch.name, origin.kernel_id) if plan.snapshot and origin else "",
        self_check=answer.self_check,
        program_ns=program_ns,
        driver_output=driver_output,
    )


def _selector(name: str, kernel_id: str) -> str:
    return name if (name.isascii() and name.isidentifier()) or not kernel_id else kernel_id[:8]


def _failed(program: Program, error: Exception) -> VariantResult:
    name, grids = program.variant.name, (program.dispatch.groups, program.variant.workgroup_size)
    reason = f"{name} failed: {error}"
    return VariantResult(
        name, math.nan, math.nan, None, "failed", *grids, 0, None, None, None, reason, np.empty(0), Arrays()
    )


def _resources(plan: Plan, restored: list[str]) -> Iterator[ResourceResult]:
    for each in plan.contents:
        extent = each.extent if is_image(each.binding) else None
        title = each.binding.title.removeprefix("binding ")
        yield ResourceResult(title, each.binding.kind, each.size, extent, each.fill, each.resource.name in restored)
    if not plan.snapshot:
        return
    dispatch = plan.snapshot.dispatch
    titles = {each.slot: each.title.removeprefix("binding ") for each in reversed(plan.snapshot.interface.bindings)}
    for binding in (each for each in dispatch.bindings if each.slot in titles and each.type != "SAMPLER"):
        resources, kind = binding.resources, binding.type.lower().replace("_", " ")
        ranges = sum(each.size or each.resource.size for each in binding.descriptors.values() if each.resource)
        extent = resources[0].extent if len(resources) == 1 and resources[0].dimensions else None
        is_restored = any(each.name in restored for each in resources)
        yield ResourceResult(titles[binding.slot], kind, ranges + len(binding.data), extent, "recorded", is_restored)
    if regions := dispatch.addressed:
        is_restored = any(each.name in restored for each in regions)
        yield ResourceResult("by address", "memory", sum(each.size for each in regions), None, "recorded", is_restored)


def _doubts(found: Measurement, variants: list[VariantResult], plan: Plan, program_ns: float | None) -> Iterator[str]:
    replayed = variants[0].median_ns
    if program_ns and replayed < _WARMER * (program_ns - _TIMESTAMPS_NS):
        cause = "" if plan.cold else " Replays find their data in warm caches; --cold empties them."
        yield (
            f"{variants[0].name} takes {duration(replayed)} here, and took {duration(program_ns)} in the program, "
            f"where an edit may fare differently.{cause}"
        )
    if min(variant.median_ns for variant in variants) < _SHORT_NS:
        yield (
            "A time this short is largely the cost of starting and ending a dispatch, which draws ratios towards 1."
            + " Give the shader more work, with --groups or --invocations." * (not plan.snapshot)
        )
    logarithms = np.log(np.maximum(found.times, 1)).mean(axis=1)
    if not found.settled and len(logarithms) >= 12:
        early, late = (centre_and_margin(part) for part in np.array_split(logarithms, 3)[::2])
        if early[0] - late[0] > math.hypot(early[1], late[1]) + 5 * plan.floor:
            yield "Times were still falling after the warm-up. The ratios hold, but the medians need a longer --time."

"""The result of `vkpulse bench`, without its arrays. The fields are the keys of --json: add to them, rename none."""

import math
from typing import Any

from msgspec import Struct, convert

from vkpulse.analysis.verdict import CONFIDENCE
from vkpulse.features.bench.results import BenchResult, ResourceResult, SelfCheck
from vkpulse.features.bench.text import finding
from vkpulse.gpu.description import Grid

_UNTIMED = {"median_ns": None, "ratio": None}


class VariantSummary(Struct):
    name: str
    median_ns: int | None
    ratio: float | None
    ratio_interval: tuple[float, float] | None
    verdict: str
    groups: Grid
    workgroup_size: Grid
    batch: int
    bytes_per_second: float | None
    items_per_second: float | None
    outputs_match: bool | None
    reason: str


class BenchSummary(Struct, kw_only=True):
    schema: int = 1
    device: str
    finding: str
    variants: list[VariantSummary]
    best: str
    rivals: list[str]
    warnings: list[str]
    resources: list[ResourceResult]
    values: dict[str, Any]
    floor: float
    confidence: float = CONFIDENCE
    checked: bool
    tolerance: float | None
    cold: bool
    rounds: int
    pipeline_copies: int
    warm_up_ns: int
    measured_ns: int
    stopped: str
    self_check: SelfCheck | None
    program_ns: int | None


def summary_of(result: BenchResult) -> BenchSummary:
    """Fields are taken by name, and those that the summary lacks are left out."""
    derived = {
        "finding": finding(result),
        "variants": [
            vars(each) | (_UNTIMED if each.verdict == "failed" else {"median_ns": round(each.median_ns)})
            for each in result.variants
        ],
        "program_ns": result.program_ns and round(result.program_ns),
        "best": result.best.name,
        "values": {name: _finite(value) for name, value in result.values.items()},
        "warm_up_ns": round(result.warm_up_seconds * 1e9),
        "measured_ns": round(result.seconds * 1e9),
    }
    return convert(vars(result) | derived, BenchSummary)


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return [*map(_finite, value)] if isinstance(value, list) else value if math.isfinite(value) else str(value)

"""The result of a comparison. Its fields are the keys of `diff --json`: add to them, rename none.

Ratios are new over old. Figures are means over a side's runs, and None means unknown.
"""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from vkpulse.analysis.verdict import CONFIDENCE, Verdict

# What stands for the time of one execution, the best first.
Basis = Literal["alone", "share", "first"]
Outcome = Verdict | Literal["added", "removed"]
_Value = TypeVar("_Value")


class Change(Struct, Generic[_Value], frozen=True):
    old: _Value | None
    new: _Value | None


class Judged(Struct, frozen=True, kw_only=True):
    ratio: float | None = None
    ratio_interval: tuple[float, float] | None = None
    verdict: Outcome | None = None

    def is_slower_by(self, fraction: float) -> bool:
        """Surely slower, and surely by more than this."""
        return self.verdict == "slower" and self.ratio_interval is not None and self.ratio_interval[0] > 1 + fraction


class ShapeDiff(Judged, frozen=True, kw_only=True):
    name: str
    old_name: str | None  # differs where an edit changed the workgroup size
    groups: tuple[int, ...] | None
    push_constants: dict[str, float]
    count: Change[int]
    time_ns: Change[int]
    basis: Basis | None


class KernelDiff(Judged, frozen=True, kw_only=True):
    """Its ratio is over the shapes that both sides have."""

    name: str
    kind: str
    id: Change[str]
    edited: bool
    count: Change[int]
    time_ns: Change[int]  # of one execution
    total_ns: Change[int]
    compile_ns: Change[int]
    notes: list[str]
    shapes: list[ShapeDiff]


class Total(Judged, frozen=True, kw_only=True):
    old: int
    new: int


class Totals(Struct, frozen=True):
    busy_ns: Total
    idle_ns: Total
    compile_ns: Total
    submits: Total


class Gate(Struct, frozen=True):
    """What --fail-above decided."""

    passed: bool
    above: float
    finding: str
    unchecked: list[str]  # why it could not check, which fails it


class Diff(Struct, frozen=True, kw_only=True):
    schema: int = 1
    finding: str
    old: list[str]  # the traces' names
    new: list[str]
    floor: float
    confidence: float = CONFIDENCE
    method: str  # how the verdicts were reached, in sentences
    warnings: list[str]
    kernels: list[KernelDiff]  # the sure changes first, the largest of them first
    renamed: list[KernelDiff]  # each compares an added kernel with the removed one that it probably replaces
    totals: Totals
    regressions: list[str] | None
    gate: Gate | None

"""What the search and its child process tell each other. Nothing here needs Vulkan."""

from dataclasses import dataclass, field
from typing import Literal

from vkpulse.analysis.verdict import Comparison
from vkpulse.features.bench.settings import Settings
from vkpulse.features.tune.cases import Case
from vkpulse.features.tune.screening import Screened
from vkpulse.gpu.description import DeviceFacts, Dispatch

Reason = Literal[
    "invalid", "unsupported", "too-large", "out-of-bounds", "loop-limit", "divergent-barrier", "wrong", "crashed"
]


class RejectedError(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True, eq=False)
class Candidate:
    dispatches: list[Dispatch]  # one for each case
    screened: Screened


@dataclass(frozen=True)
class Job:
    cases: list[Case]
    original: Candidate
    settings: Settings


@dataclass(frozen=True)
class Opened:
    device: DeviceFacts
    most_invocations: int  # in a workgroup
    subgroup_sizes: list[int]  # that a pipeline may require
    obstacle: str = ""  # why the kernel cannot be tuned
    dropped: list[str] = field(default_factory=list)  # derived cases that the original cannot run on


@dataclass(frozen=True)
class Batch:
    candidates: list[Candidate]
    best: float  # the lowest ratio so far
    deadline: float  # by time.monotonic


@dataclass(frozen=True)
class Timed:
    """One case, measured afresh."""

    original_ns: float
    tuned_ns: float
    comparison: Comparison


# A time over the original's; None if the deadline came first.
Outcome = float | RejectedError | None

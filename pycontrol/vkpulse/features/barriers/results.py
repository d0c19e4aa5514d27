"""What the barrier check finds. Counts are of executions, times are nanoseconds, and kernels go by their titles.

A struct's fields, as it renames them, are keys of `report --json`: add to them, rename none.
"""

from typing import Literal, get_args

from msgspec import Struct

from vkpulse.analysis.results import also_dataclass, in_ns
from vkpulse.analysis.verdict import Verdict

# Why a barrier is unknown. text.py has each in words.
Doubt = Literal[
    "addresses", "arrays", "descriptors", "shader", "resource", "pass", "command",
    "event", "semaphore", "ownership", "host", "poll", "race", "driver", "limit",
]  # fmt: skip
DOUBTS: tuple[Doubt, ...] = get_args(Doubt)
Reason = Literal["read after write", "write after read", "write after write", "layout transition", "ownership transfer"]

HOST = "(host)"
TRANSITION = "(layout transition)"


@also_dataclass
class MemoryRange(Struct, frozen=True):
    """As the later command has it bound, or the earlier one if the later is no command."""

    resource: str  # a binding with its name, "source", "destination", "indirect arguments" or "image"
    offset: int | None  # in the buffer; None for an image
    size: int | None


@also_dataclass
class Masks(Struct, frozen=True):
    src_stages: tuple[str, ...]
    src_access: tuple[str, ...]
    dst_stages: tuple[str, ...]
    dst_access: tuple[str, ...]


@also_dataclass
class Unneeded(Struct, frozen=True, rename=in_ns("saving")):
    earlier: str | None  # its neighbours on the queue
    later: str | None
    label: str | None
    count: int
    saving: int | None  # of them all, estimated; None without timestamps
    # Where other barriers at this place must stay: those that never do, counted from 1 after `earlier`.
    which: tuple[int, ...] | None = None


@also_dataclass
class Needed(Struct, frozen=True):
    earlier: str | None  # the two that depend on it; for a transition or a transfer, its neighbours
    later: str | None
    label: str | None
    count: int
    reason: Reason
    range: MemoryRange | None  # one example
    would_do: Masks | None = None  # where it is wider than needed


@also_dataclass
class Unknown(Struct, frozen=True):
    earlier: str | None  # its neighbours on the queue
    later: str | None
    label: str | None
    count: int
    reason: Doubt


@also_dataclass
class Race(Struct, frozen=True):
    earlier: str
    later: str
    count: int
    reason: Reason
    range: MemoryRange | None


@also_dataclass
class CriticalPath(Struct, frozen=True, rename=in_ns("time", "work_time")):
    """The longest chain of dependencies in the kind of batch that takes the most time in all."""

    kernels: list[str]
    time: int
    works: int  # in the batch
    work_time: int  # of them all, one after another
    count: int  # of such batches


@also_dataclass
class Move(Struct, frozen=True, rename=in_ns("overlap")):
    """It depends on nothing between the two barriers before it, and so could run beside what is there."""

    kernel: str
    beside: str
    label: str | None
    count: int
    overlap: int  # the time of the shorter of the two, summed


@also_dataclass
class Confirmation(Struct, frozen=True, rename=in_ns("original_median", "median", "estimated_saving")):
    """One command buffer with and without its unneeded barriers. Times are of one execution."""

    first: str | None
    last: str | None
    left_out: int
    needed_elsewhere: int  # those of them that the whole run needs, for what other command buffers do
    count: int  # of its executions, in turns or not
    turns: int
    original_median: int | None
    median: int | None
    estimated_saving: int | None
    ratio: float | None
    ratio_interval: tuple[float, float] | None
    verdict: Verdict


class FlowChart(Struct, frozen=True):
    """The start of the critical path's batch."""

    steps: list[tuple[str, str]]  # a title, and "work" or a barrier's verdict
    flows: list[tuple[int, int, Reason]]


@also_dataclass
class Dependencies(Struct, frozen=True, kw_only=True, rename=in_ns("saving")):
    """Lists come the costliest, or else the most frequent, first."""

    barriers: int
    saving: int | None = None
    unneeded: list[Unneeded] = []
    wider: list[Needed] = []
    needed: list[Needed] = []
    unknown: int = 0
    unknown_places: list[Unknown] = []
    missing: list[Race] = []
    critical_path: CriticalPath | None = None
    moves: list[Move] = []
    confirmed: list[Confirmation] = []
    not_checked: str | None = None  # why all of some device's barriers are unknown
    # Not in JSON.
    busy: int = 0
    overlaps_nothing: bool = False
    chart: FlowChart | None = None

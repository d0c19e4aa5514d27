"""Why a kernel takes the time that it does. The fields are the keys of `explain --json`: add to them, rename none."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from vkpulse.analysis.results import without
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.registers.analysis import Resources

Bound = Literal["bandwidth", "arithmetic", "shared-memory", "latency", "launch", "unclear"]
Kind = Literal[
    "uncoalesced",
    "bank-conflict",
    "idle-lanes",
    "divergence",
    "small-grid",
    "occupancy",
    "spills",
    "atomics",
    "host-memory",
]
Space = Literal["global", "shared"]
Operation = Literal["load", "store", "atomic"]
Source = Literal["source", "decompiled", "disassembly"]

SECTOR = 32  # bytes


class Roofs(Struct, frozen=True, kw_only=True):
    """The best rates that a sweep of test kernels reached on a device. A fused multiply-add is two operations."""

    bytes_per_second: float  # read from and written to memory
    flops_per_second: float  # on 32-bit floats
    cache_bytes_per_second: float  # from the fastest cache
    shared_bytes_per_second: float
    by_footprint: list[tuple[int, float]]  # the rate of reading that many bytes again and again, the fewest first
    operations_per_second: dict[str, float]  # by the keys of `Explanation.operations` that the device has a roof for
    launch_ns: float  # of one empty workgroup, and the barrier after it
    filling_invocations: int  # the fewest that keep the arithmetic units busy


class Access(Struct, frozen=True, kw_only=True):
    """The loads, the stores or the atomic operations of one line on one resource. None is unknown, or meaningless."""

    line: int | None
    file: str | None
    resource: str
    space: Space
    op: Operation
    requests: int  # executions by a subgroup
    bytes: int
    efficiency: float | None = None  # the distinct bytes of a request, over the bytes of the sectors that hold them
    conflict_ways: float | None = None  # the passes that the banks need, over the fewest possible
    # The same two, once neighbouring accesses have been merged into wider ones, as drivers do.
    merged_efficiency: float | None = None
    merged_conflict_ways: float | None = None
    sectors: int | None = None  # of the merged requests
    conflicts: int | None = None  # their passes beyond the fewest possible
    contention: float | None = None  # the most lanes of a request that have one address, on average
    sampled: bool = False  # all but `requests` and `bytes` come from a part of the requests


class Footprint(Struct, frozen=True):
    """The bytes of the distinct sectors that the whole grid touches."""

    read: int
    written: int
    total: int
    complete: bool  # False if some accesses have no known address, so that these are lower bounds


class Finding(Struct, frozen=True, kw_only=True):
    kind: Kind
    line: int | None
    file: str | None
    problem: str
    advice: str
    gain: float  # the most that a cure could win, as a speed-up: 2 is half the time
    measured: bool  # `gain` is `experiment`; else it follows from the counts and the roofs
    experiment: float | None  # the speed-up of a variant in which the access is ideal


class Limit(Struct, frozen=True):
    """The part of the device that the kernel uses most."""

    unit: str  # memory, cache, shared memory, bus, launch, or a key of `Explanation.operations`
    share: float  # of the kernel's time in which it is busy, at least; above 1 if the kernel beats the sweep
    useful_share: float  # the same without wasted sectors, conflicts and idle lanes
    roof: float | None  # its bytes or operations a second


class Explanation(Struct, frozen=True, kw_only=True):
    schema: int = 1
    kernel: str
    device: str
    on_cpu: bool  # times, roofs and `bound` then say little about a GPU
    summary: str = ""
    bound: Bound
    limit: Limit
    at_roof: bool
    line: int | None  # the one to look at
    file: str | None
    source: Source  # what lines refer to; those of a disassembly are None
    median_ns: float
    empty_ns: float  # of an empty shader on the same grid
    cold: bool
    groups: tuple[int, int, int]
    workgroup_size: tuple[int, int, int]
    subgroup_size: int
    active_lanes: float | None  # on average, weighted by the work
    bytes_requested: int  # by global loads and stores
    footprint: Footprint
    flops: int
    operations: dict[str, int]
    roofs: Roofs
    counters: dict[str, float] | None = None  # of the hardware, by the driver's names, or ours for NVIDIA's
    counter_units: dict[str, str] = {}
    accesses: list[Access]
    findings: list[Finding]  # the largest gain first
    executables: list[Resources]
    line_profile: LineProfile
    notes: list[str]


def explanation_json(explanation: Explanation) -> Explanation:
    return replace(explanation, line_profile=without(explanation.line_profile, "texts"))

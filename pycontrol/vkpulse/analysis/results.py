"""What the analysis finds. Times are nanoseconds, shares are fractions of 1, and None means unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from vkpulse.analysis.phase import Phase
from vkpulse.trace.tables import Gpu, Kernel, Mode, Process

if TYPE_CHECKING:
    from vkpulse.analysis.verdict import Comparison
    from vkpulse.features.frames.geometry import GeometryResult
    from vkpulse.features.frames.results import FramesResult
    from vkpulse.features.lines.results import LineProfile
    from vkpulse.features.profile.creations import Creations
    from vkpulse.features.profile.lost_devices import DeviceLoss
    from vkpulse.features.registers.analysis import Resources
    from vkpulse.features.sensors.analysis import VitalsResult

Cause = Literal["cpu", "semaphore", "barrier", "display"]


@dataclass(frozen=True)
class Shape:
    groups: tuple[int, ...] | None  # None for an indirect dispatch, for work without a grid, and for the rest
    bytes: int | None
    push_constants: dict[str, float]  # those that explain differences in time
    indirect: bool
    rounded: bool  # it gathers nearby values, of which these are the lowest
    is_rest: bool  # all the shapes too minor to list
    count: int
    median: int | None
    total: int | None
    warm_total: int  # without what first executions took longer


@dataclass(frozen=True)
class NsightTarget:
    process: Process
    submits_before: int  # submit calls in that process
    is_first_execution: bool
    several_threads: bool  # the count may differ between runs


@dataclass(frozen=True)
class Replacement:
    """An edited shader against the kernel in whose place it ran, at one shape."""

    name: str
    shape: Shape  # its count is of the executions that were compared
    original: int | None  # medians
    replaced: int | None
    comparison: "Comparison"


@dataclass(frozen=True)
class KernelResult:
    kernel: Kernel
    title: str  # its name, with a short id where another kernel has the same
    count: int
    timed: int
    first: int | None
    median: int | None
    worst: int | None
    total: int | None
    share: float | None
    steady_share: float | None
    total_interval: tuple[int, int] | None  # None where nothing was estimated
    share_interval: tuple[float, float] | None
    split_evenly: bool  # it overlapped with other kernels and was never timed alone
    compile: int | None
    compiled_with_others: bool  # the time is its even part of a call that made several pipelines
    amount: int  # a copy's bytes, or a pass's draws
    bytes_per_second: float | None
    invocations: int | None  # of its typical execution
    shapes: list[Shape]
    unrecorded: int = 0  # the part of the count that ran while nothing was recorded, and so is not in the total
    skipped: int = 0  # dispatches that are not in the count, since the GPU skipped them or their grid was empty
    maybe_skipped: int = 0  # the part of the count of which that is unknown
    nsight: NsightTarget | None = None  # only for a kernel that was asked for
    line_profile: "LineProfile | None" = None
    replacements: tuple[Replacement, ...] = ()
    obstacles: tuple[str, ...] = ()  # why it has neither, though it was chosen
    resources: "tuple[Resources, ...]" = ()
    compiled_for: str = ""  # the chip that the resources are for, if it is not the one that ran it

    @property
    def was_chosen(self) -> bool:
        return bool(self.line_profile or self.replacements or self.obstacles)


@dataclass(frozen=True)
class Usage:
    """From the start of the first work to the end of the last."""

    busy: int
    idle: int
    lost_overlap: int  # neither: the time that timing added by keeping work apart

    @property
    def utilisation(self) -> float:
        return self.busy / max(self.busy + self.idle, 1)


@dataclass(frozen=True)
class Bubble:
    start: int
    duration: int
    cause: Cause
    compiling: bool  # the program spent most of it making pipelines
    before: str | None
    after: str | None


@dataclass(frozen=True)
class BubblePlace:
    cause: Cause
    compiling: bool
    before: str | None
    after: str | None
    in_startup: bool
    count: int
    total: int
    median: int
    longest: int


@dataclass(frozen=True)
class Spread:
    count: int
    median: int
    worst: int
    total: int


@dataclass(frozen=True)
class Latencies:
    call: Spread | None
    queued: Spread | None
    running: Spread | None
    until_seen: Spread | None
    round_trip: Spread | None  # from the call until the program saw the result, which needs no timestamps


@dataclass(frozen=True)
class BarrierRun:
    """Dispatches, each too small to fill the GPU, with a barrier after each."""

    first: str
    last: str
    dispatches: int
    barriers: int
    count: int
    time: int  # of one run
    without_barriers: int | None  # at best


@dataclass(frozen=True)
class Barriers:
    count: int
    measured: int
    total: int | None  # their own time, beyond waiting for the work before them
    runs: list[BarrierRun]


@dataclass(frozen=True)
class OverlapGroup:
    members: list[tuple[str, int]]
    count: int
    span: int
    sum_alone: int | None


@dataclass(frozen=True)
class LabelNode:
    text: str
    count: int
    total: int | None
    children: list["LabelNode"]


@dataclass(frozen=True)
class SubmitKind:
    """For a GPU without timestamps: batches with the same work, and the time until the program saw them end."""

    members: list[tuple[str, int]]
    round_trip: Spread


@dataclass(frozen=True)
class Startup:
    duration: int
    pipelines: int
    compiling: int
    first_executions: int  # by how much they outlasted later ones


@dataclass(frozen=True)
class DeviceResult:
    gpu: Gpu
    has_timestamps: bool
    estimated: bool
    submits: int
    usage: Usage
    steady: Usage | None
    startup: Startup | None
    kernels: list[KernelResult]
    labels: list[LabelNode]
    groups: list[OverlapGroup]
    barriers: Barriers
    bubbles: list[Bubble]
    bubble_places: list[BubblePlace]
    latencies: Latencies
    submit_kinds: list[SubmitKind]
    stamp_gap: int | None
    uncorrected_serialised: int  # executions timed alone whose overlap, had they been left alone, is unknown
    unfinished: int  # batches of which the trace has no end
    untimeable: int  # executions on queues without timestamps
    unexplained_wait: int  # how much longer the program waited for untimed batches than their estimates explain
    busy_margin: int  # half the width of the 95% interval of busy time, and so of idle time
    main_idle_cause: str | None  # a Cause or "compiling", if it explains most of the idle time after start-up
    vitals: "VitalsResult | None" = None
    creations: "Creations | None" = None
    phase: Phase = field(default_factory=Phase)


@dataclass(frozen=True)
class Cost:
    time: int
    possible_lost_overlap: int  # at most this much more
    run: int


@dataclass(frozen=True)
class Report:
    processes: list[Process]
    phase: Phase
    kernel_pattern: str | None
    modes: list[Mode]
    budget: float
    complete: bool
    dropped: int
    notices: list[str]
    submits: int
    draws: int
    cost: Cost
    devices: list[DeviceResult]
    frames: "FramesResult | None" = None
    geometry: "GeometryResult | None" = None
    lost_devices: "Sequence[DeviceLoss]" = ()

"""The report, as `analyse` returns it. analysis/results.py gives the units, and says how fields become JSON."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from vkpulse.analysis.phase import Phase
from vkpulse.analysis.results import Bubble, BubblePlace, KernelFigures, Usage, also_dataclass, in_ns
from vkpulse.trace.tables import Gpu, Kernel, Mode, Process

if TYPE_CHECKING:  # a feature is imported only for a trace that has its data
    from vkpulse.features.frames.geometry import GeometryResult
    from vkpulse.features.frames.results import FramesResult
    from vkpulse.features.lines.results import LineProfile
    from vkpulse.features.registers.analysis import Resources
    from vkpulse.features.replace.results import Replacement
    from vkpulse.features.sensors.analysis import SensorResult

_CREATION_KEYS = in_ns("start", "duration", "put_off", "stall", title="name", is_even_part="even_part")
_DEVICE_KEYS = in_ns("unexplained_wait", "busy_margin", "left_out", creations="pipelines")
_CREATIONS_KEYS = in_ns("time", "stall", "before_first_work", hits="cache_hits", misses="cache_misses")


@dataclass(frozen=True)
class NsightTarget:
    process: Process
    submits_before: int  # submit calls in that process
    is_first_execution: bool
    several_threads: bool  # the count may differ between runs


@also_dataclass
class Spread(Struct, frozen=True, rename=in_ns("median", "worst", "total")):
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


@also_dataclass
class BarrierRun(Struct, frozen=True, rename=in_ns("time", "without_barriers")):
    """Dispatches, each too small to fill the GPU, with a barrier after each."""

    first: str
    last: str
    dispatches: int
    barriers: int
    count: int
    time: int  # of one run
    without_barriers: int | None  # at best


@also_dataclass
class Barriers(Struct, frozen=True, rename=in_ns("total")):
    count: int
    measured: int
    total: int | None  # their own time, beyond waiting for the work before them
    runs: list[BarrierRun]
    checked: bool = False  # the run had --check-barriers


@also_dataclass
class OverlapSet(Struct, frozen=True, rename=in_ns("span", "sum_alone")):
    """Work between two barriers, which the GPU may run side by side."""

    members: list[tuple[str, int]]
    count: int
    span: int
    sum_alone: int | None


@also_dataclass
class LabelNode(Struct, frozen=True, rename=in_ns("total", text="name")):
    text: str
    count: int
    total: int | None
    children: list["LabelNode"]


@also_dataclass
class SubmitKind(Struct, frozen=True):
    """For a GPU without timestamps: batches with the same work, and the time until the program saw them end."""

    members: list[tuple[str, int]]
    round_trip: Spread


@also_dataclass
class Startup(Struct, frozen=True, rename=in_ns("duration", "compiling", "first_executions")):
    duration: int
    pipelines: int
    compiling: int
    first_executions: int  # by how much they outlasted later ones


@also_dataclass
class Creation(Struct, frozen=True, rename=_CREATION_KEYS):
    kernel: Kernel | None  # None for a graphics pipeline
    title: str
    start: int
    duration: int
    is_even_part: bool  # of a call that made several, for want of the driver's own figure
    cache_hit: bool | None  # None if the driver did not say
    put_off: int | None  # on a software driver, how much longer the first execution took than later ones
    stall: int  # how long the GPU sat idle for want of a submit meanwhile
    before_first_work: bool  # so it delayed the start instead


@also_dataclass
class Repeated(Struct, frozen=True, rename=in_ns("time", "wasted", title="name")):
    """A kernel whose pipeline was made again and again."""

    title: str
    count: int
    time: int
    wasted: int  # the time of all but the first


@also_dataclass
class RoundTrips(Struct, frozen=True):
    """Batches for whose end the program waited before it submitted more."""

    count: int
    time: int  # the idle time from their calls to their starts, and from their ends until the program saw them


@also_dataclass
class Creations(Struct, frozen=True, rename=_CREATIONS_KEYS):
    count: int
    time: int  # in which some thread was making pipelines
    hits: int
    misses: int
    stall: int
    before_first_work: int  # the part of the time
    slowest: list[Creation]
    repeated: list[Repeated]  # the most wasteful first


@also_dataclass
class Work(Struct, frozen=True, rename={"title": "name", "kernel_id": "id"}):
    title: str
    kernel_id: str
    label: str | None  # the path of the labels around it
    count: int


@also_dataclass
class BatchWork(Struct, frozen=True, rename=in_ns("submitted", work="kernels")):
    queue: tuple[int, int]  # family and index
    submitted: int
    work: list[Work]  # in the order of first appearance


@also_dataclass
class DeviceLoss(Struct, frozen=True, rename=in_ns("time", gpu="name")):
    gpu: Gpu
    time: int
    batches_in_flight: int
    in_flight: list[BatchWork]  # the oldest of them
    last_ended: list[BatchWork]


@also_dataclass
class Cost(Struct, frozen=True, rename=in_ns("time", "possible_lost_overlap", "run")):
    time: int
    possible_lost_overlap: int  # at most this much more
    run: int
    partial: bool = False  # all three are of the time that the trace has in detail, which is not the whole run


@also_dataclass
class KernelResult(KernelFigures, frozen=True, kw_only=True, rename={"obstacles": "untouched_because"}):
    unrecorded: int = 0  # the part of the count that ran while nothing was recorded, and so is not in the total
    thinned: int = 0  # the part of the count of which the trace has only sums
    is_counted: bool = True  # false for those in DeviceResult.uncounted
    nsight: NsightTarget | None = None  # only for a kernel that was asked for
    obstacles: tuple[str, ...] = ()  # why it has no line profile or replacement, though it was chosen for one
    features: dict[str, Any] = field(default_factory=dict)  # the results of those in FEATURES, by name

    @property
    def mean(self) -> float | None:
        """Of the executions that its total covers."""
        recorded = self.count - self.unrecorded
        return self.total / recorded if self.total and recorded and not self.maybe_skipped else None

    @property
    def line_profile(self) -> "LineProfile | None":
        return self.features.get("lines")

    @property
    def replacements(self) -> "tuple[Replacement, ...]":
        return tuple(self.features.get("replace", ()))

    @property
    def resources(self) -> "tuple[Resources, ...]":
        return tuple(self.features["registers"].executables) if "registers" in self.features else ()

    @property
    def compiled_for(self) -> str:
        """The chip that the resources are for, if it is not the one that ran it."""
        return (self.features["registers"].compiled_for or "") if "registers" in self.features else ""

    @property
    def was_chosen(self) -> bool:
        return bool(self.line_profile or self.replacements or self.obstacles)


def without_figures(kernel: Kernel, title: str, compiled: tuple[int, bool] | None) -> KernelResult:
    time, with_others = compiled or (None, False)
    return KernelResult(kernel=kernel, title=title, compile=time, compiled_with_others=with_others, shapes=[])


@also_dataclass
class Period(Struct, frozen=True):
    """The part of the phase that the one-screen report covers."""

    kind: Literal["steady", "frames"]
    start: int
    end: int
    figures: "DeviceResult"  # its kernels' totals leave warm-up out, if the kind is "steady"


@also_dataclass
class DeviceResult(Struct, frozen=True, rename=_DEVICE_KEYS):
    gpu: Gpu
    has_timestamps: bool
    estimated: bool
    submits: int
    usage: Usage
    steady: Usage | None
    startup: Startup | None
    kernels: list[KernelResult]
    labels: list[LabelNode]
    groups: list[OverlapSet]  # the name is that of the JSON key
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
    idle_by_cause: dict[str, int]  # after start-up, by Cause or "compiling"
    round_trips: RoundTrips  # after start-up
    creations: Creations | None
    left_out: int = 0  # of the phase, which no figure covers: it was not recorded, or its sums cannot be split
    features: dict[str, Any] = field(default_factory=dict)  # the results of those in FEATURES, by name
    period: Period | None = None  # None where that is the whole phase
    # Graphics pipelines that --lines or --replace chose, in a run that did not count their draws.
    uncounted: list[KernelResult] = field(default_factory=list)

    @property
    def all_kernels(self) -> list[KernelResult]:
        return [*self.kernels, *self.uncounted]

    @property
    def is_thinned(self) -> bool:
        return any(kernel.thinned for kernel in self.kernels)

    @property
    def in_period(self) -> "DeviceResult":
        return self.period.figures if self.period else self

    @property
    def main_idle_cause(self) -> str | None:
        """One that explains most of the idle time after start-up."""
        half = sum(self.idle_by_cause.values()) / 2
        return next((cause for cause, time in self.idle_by_cause.items() if time > half), None)

    @property
    def sensors(self) -> "SensorResult | None":
        return self.features.get("sensors")


@also_dataclass
class Report(Struct, frozen=True, rename={"modes": "timing"}):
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
    lost_devices: list[DeviceLoss]
    features: dict[str, Any] = field(default_factory=dict)  # the results of those in FEATURES, by name

    @property
    def frames(self) -> "FramesResult | None":
        return self.features["frames"].frames if "frames" in self.features else None

    @property
    def geometry(self) -> "GeometryResult | None":
        return self.features["frames"].geometry if "frames" in self.features else None

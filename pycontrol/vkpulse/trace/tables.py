"""What a trace holds. Times are nanoseconds since its first process began to use Vulkan.

A column that names another table holds row numbers. `NONE` stands for a missing row or an unknown time.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from vkpulse import _decoder
from vkpulse.executables import Executable
from vkpulse.spirv.summary import Summary, summarise

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]

GRAPHICS_QUEUE = 1  # VK_QUEUE_GRAPHICS_BIT
NONE = -1
Kind = Literal["dispatch", "pass", "copy", "trace_rays", "other", "draw"]
Blending = Literal["off", "on", "dynamic"]
Item = Literal["text", "image", "rectangle", "shape", "layer", "shader effect"]  # of Qt Quick
Mode = Literal["auto", "barriers", "each"]
Role = Literal["original", "probes", "replacement"]
CheckOutcome = Literal["passed", "wrong", "unchecked"]
# In hertz, degrees Celsius, NVML's bits of reasons, and the share of time that galcore had the GPU on.
Quantity = Literal["clock", "memory_clock", "temperature", "throttle", "busy"]

# Flags of executions and cells.
ALONE = _decoder.ALONE  # its span holds nothing else; otherwise its whole overlap set shares the span
SERIALISED = _decoder.SERIALISED  # the program would have let it overlap with others
COLD = _decoder.COLD  # its span holds some kernel's first execution
FIRST_OF_SPAN = _decoder.FIRST_OF_SPAN
# These three are for conditional and indirect dispatches that are ALONE.
RAN = _decoder.RAN  # a query counted its invocations
SKIPPED = _decoder.SKIPPED  # a query counted none
MAYBE_SKIPPED = _decoder.MAYBE_SKIPPED  # it is conditional, and no query says whether it ran
NOT_KERNEL_TIME = SKIPPED | MAYBE_SKIPPED  # its time may be only that of skipping it

# How closely a variant's word was looked at.
EXACT, ROUNDED, UNKNOWN = range(3)
GRID_WORDS = _decoder.GRID_WORDS

PRESENT, BOUNDARY, END_LABEL, BEGIN_LABEL = range(4)  # Marks.source
IN_FENCE, IN_ACQUIRE, IN_PRESENT = range(3)  # Blocks.kind
TIMED, HAS_STATISTICS, HAS_OCCLUSION, SEVERAL_LABELS = 1, 2, 4, 8  # DrawSamples.flags


@dataclass(frozen=True)
class Process:
    pid: int
    command: tuple[str, ...]
    started: int


@dataclass
class Gpu:
    """A physical device, however many processes and logical devices used it."""

    name: str
    driver: str
    vendor: int
    is_cpu: bool
    lanes: int  # invocations that it holds at once; 0 if the driver does not say
    calibrated: bool = True
    clock_uncertainty: int = 0
    tick: float = 0  # nanoseconds


@dataclass(frozen=True)
class Queue:
    gpu: int
    process: int
    family: int
    index: int
    timestamp_bits: int  # 0 where work is only counted


@dataclass(frozen=True, eq=False)
class Substitute:
    """A shader that ran in a kernel's place, in one process."""

    order: int
    stream: int
    role: Role
    name: str
    plan: bytes  # of its probes
    id: int = 0  # the layer's; those of substitutes and of checked shapes rise together


@dataclass(frozen=True, eq=False)
class Trial:
    """One execution of a substitute, with nothing beside it."""

    substitute: Substitute
    variant: int
    execution: int  # among those that were chosen, from 1
    duration: int | None
    counters: bytes


_Ratio = Annotated[float, Meta(gt=1e-15, lt=1e15)]
_Count = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Check(Struct, frozen=True, omit_defaults=True):
    """What replaying an edit on one lifted execution showed. The layer puts it into the trace as JSON."""

    name: str  # of the edit
    outcome: CheckOutcome
    detail: str = ""  # where the outputs differ, or why they could not be compared
    groups: tuple[_Count, _Count, _Count] | None = None  # None if indirect
    is_rest: bool = False  # the shape came after the last check that a run makes
    applies: bool = False  # under --apply
    device: str = ""  # that replayed it, if any did
    original: _Count | None = None  # medians
    replaced: _Count | None = None
    ratio: _Ratio | None = None
    interval: tuple[_Ratio, _Ratio] | None = None


@dataclass(eq=False)
class CheckedShape:
    order: int
    id: int
    variant: int
    check: Check
    applied: int = 0  # executions, also of the shapes that go by this check
    applied_is_final: bool = True


@dataclass(frozen=True)
class Stage:
    """One shader of a graphics pipeline."""

    name: str  # "vertex", "fragment", "mesh" and so on
    code: bytes = field(repr=False)
    entry_point: str
    specialization: dict[int, bytes]

    @property
    def summary(self) -> Summary:
        return _summary(self.code, self.entry_point, tuple(self.specialization.items())) if self.code else Summary()


@dataclass
class Kernel:
    """One kernel on one GPU: all pipelines with the same shader and the same debug name.

    One of the kind "draw" is a graphics pipeline or a set of shader objects. Its `code` is its fragment shader's, or
    without one its last stage's.
    """

    id: str
    kind: Kind
    gpu: int
    shader_id: str = ""  # the id that it would have without a debug name
    name: str = ""
    other_names: tuple[str, ...] = ()
    code: bytes = field(default=b"", repr=False)
    entry_point: str = ""
    specialization: dict[int, bytes] = field(default_factory=dict)
    stages: tuple[Stage, ...] = ()  # of a draw
    blending: Blending = "off"
    item: Item | None = None  # what it draws, in a Qt Quick program
    first_batches: list[int] = field(default_factory=list)  # one for each logical device that ran it
    on_compute_queue: bool = False  # it first ran on one without graphics
    executed: int = 0  # since the program began, whether or not the trace holds those batches
    pipeline_counts: dict[int, int] = field(default_factory=dict)  # the layer's own counts, by id of Kernel record
    executables: list[Executable] = field(default_factory=list, repr=False)
    trials: list[Trial] = field(default_factory=list, repr=False)  # in the order in which they ran
    checks: list[CheckedShape] = field(default_factory=list, repr=False)
    obstacles: dict[str, int] = field(default_factory=dict)  # why it ran untouched, and under which order

    @property
    def is_used(self) -> bool:
        """A graphics pipeline may be known to draw only because --lines or --replace chose it."""
        return bool(self.executed or (self.kind == "draw" and (self.trials or self.checks or self.obstacles)))

    @cached_property
    def summary(self) -> Summary:
        return _summary(self.code, self.entry_point, tuple(self.specialization.items())) if self.code else Summary()


# A live view reads the same kernels again and again.
@lru_cache(maxsize=1 << 15)
def _summary(code: bytes, entry_point: str, specialization: tuple[tuple[int, bytes], ...]) -> Summary:
    return summarise(code, entry_point, dict(specialization))


@dataclass(frozen=True, eq=False)
class Variants:
    """A kernel with one set of arguments: the grid (a copy's bytes), 1 if indirect, then the push constants."""

    kernel: Ints
    words: list[tuple[int, ...]]
    precision: list[bytes]
    conditional: Bools  # dispatched under conditional rendering


@dataclass(frozen=True, eq=False)
class Labels:
    parent: Ints  # always an earlier row
    text: list[str]

    def path(self, label: int) -> list[str]:
        return [] if label == NONE else [*self.path(int(self.parent[label])), self.text[label]]

    def with_inner(self, paths: Iterable[tuple[int, Sequence[str]]]) -> "tuple[Labels, list[int]]":
        """Adds each path of texts below its label, as those inside a render pass. Also gives where each one ends."""
        added: dict[tuple[int, str], int] = {}

        def below(label: int, text: str) -> int:
            return added.setdefault((label, text), len(self.text) + len(added))

        ends = [reduce(below, path, outer) for outer, path in paths]
        parents = np.array([*self.parent.tolist(), *(parent for parent, _ in added)], int)
        return Labels(parents, [*self.text, *(text for _, text in added)]), ends


@dataclass(frozen=True, eq=False)
class Sites:
    """A variant in one setting. An overlap set is the work between two barriers, which may run at once."""

    variant: Ints
    kernel: Ints
    label: Ints
    overlap_set: Ints
    set_size: Ints
    amount: Ints  # a copy's bytes, or a pass's draws


@dataclass(frozen=True, eq=False)
class Members:
    """What each overlap set holds, set after set."""

    overlap_set: Ints
    variant: Ints
    count: Ints


@dataclass(frozen=True, eq=False)
class Layouts:
    """What a batch does. Batches that do the same share a layout."""

    works: Ints
    barriers: Ints
    draws: Ints
    overlap_sets: Ints
    first_site: Ints
    last_site: Ints
    first_tally: Ints
    tallies: Ints
    tally_site: Ints  # the layouts' sites and how often each runs, layout after layout
    tally_count: Ints
    sequence: Ints  # the layouts' overlap sets in order, layout after layout


@dataclass(frozen=True, eq=False)
class Batches:
    """Every batch that was submitted. A submit call has one or more."""

    gpu: Ints
    queue: Ints
    thread: Ints
    layout: Ints
    first_of_call: Bools
    waits: Bools  # for a semaphore
    altered: Bools  # by a replaced shader or left-out barriers, so that a wait for it says nothing of the work
    submitted: Ints
    returned: Ints
    start: Ints  # on the GPU; NONE if it was not timed
    end: Ints
    seen: Ints  # when the program learned that it had ended
    wait_began: Ints
    timed: Ints  # its rows among the executions
    open_time: Ints  # the part of its span that holds work without such a row
    stamps: Ints
    stamp_gap: Ints  # the time between two timestamps with no work between them
    cost: Ints  # of timing it, without lost overlap
    serialised: Bools
    has_first_execution: Bools


@dataclass(frozen=True, eq=False)
class Executions:
    """Every execution that was timed. Those that share a span each have all of it."""

    batch: Ints
    site: Ints
    offset: Ints  # from the start of its batch
    duration: Ints
    flags: Ints


@dataclass(frozen=True, eq=False)
class Cells:
    """The executions summed by batch, site and flags."""

    batch: Ints
    site: Ints
    flags: Ints
    count: Ints
    time: Ints


@dataclass(frozen=True, eq=False)
class BarrierGaps:
    """The time that the program's barriers took just before an execution, a timestamp's own cost included."""

    execution: Ints
    duration: Ints


@dataclass(frozen=True, eq=False)
class Compiles:
    """Each pipeline or shader object that was made. One call's pipelines all have the call's times."""

    gpu: Ints
    kernel: Ints  # NONE for a library without shaders
    start: Ints
    duration: Ints
    pipelines_in_call: Ints
    own_duration: Ints  # this pipeline's part of the call, by the driver's feedback; NONE if unknown
    cache: Ints  # 0 if unknown, 1 for a miss, 2 for a hit in the program's pipeline cache


@dataclass(frozen=True, eq=False)
class Unrecorded:
    """Work that the layer counted, but whose batches a controller did not get."""

    executions: Ints  # by kernel
    submits: Ints  # by GPU
    draws: int


class ThinnedSubmits(NamedTuple):
    gap: Ints
    gpu: Ints
    calls: Ints


class ThinnedWork(NamedTuple):
    gap: Ints
    kernel: Ints
    executions: Ints
    amount: Ints  # a copy's bytes, or a pass's draws
    timed: Ints  # those that had a span to themselves
    time: Floats  # the sum of these spans


@dataclass(frozen=True, eq=False)
class Thinned:
    """The gaps whose detail was dropped, and sums of the work that was submitted in each."""

    begin: Ints
    end: Ints
    unread: Bools  # it lies outside the time that was asked for, and has no sums
    draws: Ints
    submits: ThinnedSubmits
    work: ThinnedWork


@dataclass(frozen=True, eq=False)
class Marks:
    """The end of each frame, or its start for BEGIN_LABEL. The clocks and the two counters only grow."""

    time: Ints
    gpu: Ints
    process: Ints
    device: Ints  # tells logical devices apart
    source: Ints
    surface: Ints
    thread: Ints
    process_cpu: Ints
    thread_cpu: Ints
    uploaded: Ints
    offscreen: Ints
    present_mode: Ints
    width: Ints
    height: Ints


@dataclass(frozen=True, eq=False)
class Blocks:
    """Calls that waited. IN_FENCE stands for every wait for the GPU: fences, semaphores, queries, idle queues."""

    time: Ints
    duration: Ints
    cpu: Ints  # the part of a present that the thread spent working
    process: Ints
    thread: Ints
    kind: Ints


@dataclass(frozen=True, eq=False)
class ThreadTimes:
    """What a thread did between two readings, a few times a second. One that did nothing has no row."""

    begin: Ints
    end: Ints
    cpu: Ints
    runnable: Ints  # waiting for a core
    process: Ints
    thread: Ints
    name: list[str]


@dataclass(frozen=True, eq=False)
class FrameRecords:
    marks: Marks
    blocks: Blocks
    threads: ThreadTimes


@dataclass(frozen=True, eq=False)
class PassRuns:
    """Each execution of a pass. layer/format/frame_schema.h says what the counts are."""

    time: Ints  # of its submit
    process: Ints
    kernel: Ints
    measured: Bools  # by pipeline statistics
    offscreen: Bools
    pixels: Ints
    draws: Ints
    uncounted_draws: Ints
    vertices: Ints
    primitives: Ints
    vertex_bytes: Ints
    buffered_vertices: Ints
    assembled_vertices: Ints
    assembled_primitives: Ints
    vertex_invocations: Ints
    before_clipping: Ints
    after_clipping: Ints
    fragments: Ints


@dataclass(frozen=True, eq=False)
class DrawCounts:
    """What each pipeline drew under each label, in each execution of a pass. See layer/format/draw_schema.h."""

    time: Ints  # just before its submit call
    render_pass: Ints
    kernel: Ints
    label: Ints
    draws: Ints
    uncounted_draws: Ints
    blended_draws: Ints
    vertices: Ints
    vertex_bytes: Ints
    buffered_vertices: Ints
    pixels: Ints
    offscreen: Ints


@dataclass(frozen=True, eq=False)
class DrawSamples:
    """What queries found around runs of like draws. A row without draws shows what the queries themselves take."""

    time: Ints
    render_pass: Ints
    kernel: Ints
    label: Ints
    draws: Ints
    runs: Ints
    flags: Ints
    duration: Ints
    assembled_vertices: Ints
    vertex_invocations: Ints
    fragment_invocations: Ints
    passed: Ints


@dataclass(frozen=True, eq=False)
class DrawRecords:
    counts: DrawCounts
    samples: DrawSamples
    paths: list[tuple[str, ...]]  # by `label`: those that were opened inside the pass; the first is empty


class MemoryLevels(NamedTuple):
    """A row for each allocation and release, and one a second for each type. Levels are those of one logical device."""

    time: Ints
    gpu: Ints
    device: Ints
    type: Ints
    flags: Ints  # VkMemoryPropertyFlags
    allocations: Ints
    used: Ints
    peak: Ints
    storage_peak: Ints  # of the storage buffers bound to it
    heap: Ints
    heap_flags: Ints
    heap_size: Ints
    heap_used: Ints
    heap_peak: Ints


class Budgets(NamedTuple):
    time: Ints
    gpu: Ints
    heap: Ints
    budget: Ints
    usage: Ints  # by the driver's count, which has its own allocations too


class Series(NamedTuple):
    """One sensor's readings, in the order of time."""

    gpu: int
    quantity: Quantity
    source: str
    begin: Ints  # for "busy", of the stretch that the value covers; otherwise the same as `time`
    time: Ints
    value: Floats


class SensorRecords(NamedTuple):
    memory: MemoryLevels
    budgets: Budgets
    readings: list[Series]
    discrete: set[int]  # the GPUs that reach host memory over a bus


@dataclass(frozen=True, eq=False)
class LostDevice:
    """A logical device. Both lists hold rows of batches that have work, in the order of their submits."""

    gpu: int
    time: int  # when the program learned of it
    in_flight: Ints  # not known to have ended by then
    last_ended: Ints  # on each queue


@dataclass(frozen=True, eq=False)
class Trace:
    processes: list[Process]
    gpus: list[Gpu]
    queues: list[Queue]
    kernels: list[Kernel]
    variants: Variants
    labels: Labels
    sites: Sites
    members: Members
    layouts: Layouts
    batches: Batches
    executions: Executions
    cells: Cells
    barrier_gaps: BarrierGaps
    compiles: Compiles
    modes: list[Mode]  # in the order of their first use
    budget: float
    upkeep: int  # CPU time that the layer spent on counting and on shadow command buffers
    notices: list[str]
    complete: bool
    dropped: int  # batches whose content is missing
    missing: list[tuple[int, int]] = field(default_factory=list)  # stretches of time that were not recorded, or thinned
    thinned: Thinned | None = None
    unrecorded: Unrecorded | None = None
    origin: int = 0  # CLOCK_MONOTONIC of the profiled machine at time 0
    frames: FrameRecords | None = None
    geometry: PassRuns | None = None
    draws: DrawRecords | None = None
    sensors: SensorRecords | None = None
    records: Mapping[str, Any] = field(default_factory=dict)  # by name, under --check-barriers, which reads its own
    lost_devices: list[LostDevice] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # a clause for each process that ended badly
    lacks_idle_kernels: bool = False  # only in a stretch for the live view

    def row_of(self, gpu: Gpu) -> int:
        """By identity, since two GPUs of one model are equal."""
        return next(row for row, known in enumerate(self.gpus) if known is gpu)

    @property
    def holes(self) -> Ints:
        """`missing` as two rows: the beginnings and the ends."""
        return np.array(self.missing, np.int64).reshape(-1, 2).T

    @property
    def kernel_gpus(self) -> Ints:
        """Each kernel's GPU, as a column."""
        return np.array([kernel.gpu for kernel in self.kernels], int)

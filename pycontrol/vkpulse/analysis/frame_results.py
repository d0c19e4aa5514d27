"""What the analysis of frames finds. Times are nanoseconds, shares are fractions of 1, and None means unknown."""

from dataclasses import dataclass
from typing import Literal

from vkpulse.trace.tables import Bools, Ints

Bound = Literal["cpu", "gpu", "display"]
BOUNDS: tuple[Bound, ...] = ("cpu", "gpu", "display")
CPU, GPU, DISPLAY = range(3)
Source = Literal["present", "boundary", "label"]
# What GPU times rest on. The last two give upper limits.
Basis = Literal["timestamps", "galcore", "submits"]


@dataclass(frozen=True, eq=False)
class FrameTable:
    """A row for each frame, from one mark to the next. A frame owns the batches that were submitted during it."""

    number: Ints  # counts the recorded frames from 1
    start: Ints
    end: Ints
    whole: Bools  # False where one end is not a mark, or records are missing; then it only counts
    gpu: Ints
    estimated: Bools  # some of its batches were not timed
    cpu: Ints  # of all the process's threads, less a software driver's drawing
    thread_cpu: Ints  # of the thread that marks frames; NONE if that changed
    fence: Ints
    acquire: Ints
    present: Ints
    asleep: Ints  # at least this long, nothing ran on the CPU or the GPU, and no Vulkan call waited
    compiling: Ints
    first_executions: Bools
    uploaded: Ints
    draws: Ints
    offscreen: Ints
    vertices: Ints  # NONE without --geometry

    @property
    def time(self) -> Ints:
        return self.end - self.start

    @property
    def blocked(self) -> Ints:
        return self.fence + self.acquire + self.present


@dataclass(frozen=True)
class Percentiles:
    mean: float
    median: int
    p90: int
    p99: int
    worst: int


@dataclass(frozen=True)
class Difference:
    """How a slow frame differed from the typical one."""

    what: str  # a column of FrameTable
    value: int
    typical: int


@dataclass(frozen=True)
class WorstFrame:
    number: int
    start: int
    time: int
    bound: Bound
    differences: list[Difference]


@dataclass(frozen=True)
class ThreadUse:
    thread: int
    name: str
    is_main: bool
    marks_frames: bool
    share: float  # of one core
    runnable_share: float
    per_frame: int


@dataclass(frozen=True, eq=False)
class FramesResult:
    gpu: int
    process: int
    source: Source
    basis: Basis
    software: bool  # the driver runs on the CPU
    extent: tuple[int, int] | None
    other_streams: int  # other windows and processes with frames, which are left out
    table: FrameTable
    bounds: Ints  # by frame, an index into BOUNDS; NONE for a pause or a frame that is not whole
    count: int
    fps: float | None  # while it draws; of the whole time if it is idle
    low_fps: float | None  # of the slowest 1%
    bound: Bound | None  # None if it is idle, or no frame is whole
    bound_shares: dict[Bound, float]
    idle: bool  # nearly every frame follows a pause
    paced: bool  # it is on the CPU's side, but sleeps more than it works
    pauses: int
    pause_time: int
    gpu_utilisation: float | None
    estimated: bool
    spreads: dict[str, Percentiles]  # by FrameTable's column, and "time"; for an idle program, without its sleep
    worst: list[WorstFrame]
    threads: list[ThreadUse]  # the busiest first

    def share(self, column: str) -> float:
        """Of the frames' time."""
        return min(self.spreads[column].mean / max(self.spreads["time"].mean, 1), 1)

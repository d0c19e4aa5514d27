"""What the analysis of frames finds. Times are nanoseconds, shares are fractions of 1, and None means unknown.

The structs are what `report --json` prints under `frames`: add to their keys, rename none.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct, field

from vkpulse.trace.tables import NONE, Bools, Ints

Bound = Literal["cpu", "gpu", "display"]
BOUNDS: tuple[Bound, ...] = ("cpu", "gpu", "display")
LIMITS = (*BOUNDS, "paced", "idle")
CPU, GPU, DISPLAY, PACED, IDLE = range(len(LIMITS))
Source = Literal["present", "boundary", "label"]
# What GPU times rest on. The last two give upper limits.
Basis = Literal["timestamps", "galcore", "submits"]
# FrameTable's columns that have percentiles, with their names in JSON.
KEYS = {
    "time": "time_ns",
    "gpu": "gpu_ns",
    "cpu": "cpu_ns",
    "thread_cpu": "thread_cpu_ns",
    "fence": "fence_wait_ns",
    "acquire": "acquire_wait_ns",
    "present": "present_wait_ns",
    "asleep": "asleep_ns",
    "uploaded": "upload_bytes",
    "draws": "draws",
    "offscreen": "offscreen_passes",
    "vertices": "vertices",
}


@dataclass(frozen=True, eq=False)
class FrameTable:
    """A row for each frame, from one mark to the next. A frame owns the batches that were submitted during it."""

    number: Ints  # counts the recorded frames from 1
    start: Ints
    end: Ints
    whole: Bools  # False where one end is not a mark, or records are missing; such a frame is counted but not timed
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


class Percentiles(Struct, frozen=True):
    mean: float
    median: int
    p90: int
    p99: int
    worst: int


class Difference(Struct, frozen=True):
    """How a slow frame differed from the typical one."""

    what: str  # one of KEYS' values, compiling_ns or first_executions
    value: int
    typical: int
    text: str


class WorstFrame(Struct, frozen=True, rename={"start": "start_ns", "time": "time_ns"}):
    number: int
    start: int
    time: int
    bound: Bound
    differences: list[Difference]


class ThreadUse(Struct, frozen=True, rename={"thread": "id", "per_frame": "per_frame_ns"}):
    thread: int
    name: str
    is_main: bool
    marks_frames: bool
    share: float  # of one core
    runnable_share: float
    per_frame: int


class FramesResult(Struct, frozen=True, kw_only=True, eq=False):
    count: int
    fps: float | None  # while it draws; of the whole time if it is idle
    bound: Bound | None  # None if it is idle, or no frame is whole
    bound_shares: dict[Bound, float]
    idle: bool  # nearly every frame follows a pause
    paced: bool  # its bound is the CPU, but it sleeps more than it works
    pauses: int
    source: Source
    basis: Basis
    estimated: bool
    extent: tuple[int, int] | None
    other_streams: int  # other windows and processes with frames, which are left out
    worst: list[WorstFrame]
    threads: list[ThreadUse]  # the busiest first
    gpu_utilisation: float | None = field(name="gpu_utilization")
    low_fps: float | None = field(name="low_1_percent_fps")
    pause_time: int = field(name="pause_ns")
    pipeline: str | None = None  # under --draws, the id of what to look at if the GPU is the limit
    # JSON has none of these, but each of the spreads under its own key.
    culprit: str = ""  # the words for that pipeline
    gpu: int
    process: int
    software: bool  # the driver runs on the CPU
    table: FrameTable
    bounds: Ints  # by frame, an index into BOUNDS; NONE for a pause or a frame that is not whole
    spreads: dict[str, Percentiles]  # by the columns in KEYS; for an idle program, without its sleep

    @property
    def limits(self) -> Ints:
        """By frame, an index into LIMITS: its bound, unless the program paced it or was idle."""
        is_paced = (self.bounds == CPU) & self.paced
        return np.select([(self.bounds == NONE) | self.idle, is_paced], [IDLE, PACED], self.bounds)

    def share(self, column: str) -> float:
        """Of the frames' time."""
        return min(self.spreads[column].mean / max(self.spreads["time"].mean, 1), 1)

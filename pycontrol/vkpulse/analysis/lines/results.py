"""What the probes found inside one kernel.

Counts are exact, are of one execution, and count invocations. Times are a subgroup's, in ticks of the shader clock.
A share is a part of the time that all subgroups spent in the kernel. It is None where nothing was timed.
"""

from dataclasses import dataclass
from typing import Literal

from vkpulse.spirv.source_map import Location


@dataclass(frozen=True)
class Run:
    """One instrumented execution, as the layer stored it."""

    plan: bytes
    counters: bytes
    duration: int | None = None  # nanoseconds
    groups: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Time:
    share: float  # with all that is inside it
    mean: float | None  # for one pass
    worst: float | None  # None unless it is measured
    measured: bool  # else it had no probe of its own, and got its part of the time around it


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    executions: int
    lanes: float | None  # active on average
    share: float | None  # always an estimate; without what it calls


@dataclass(frozen=True)
class Function:
    name: str
    calls: int
    lanes: float | None
    share: float | None  # without what it calls, so these add up to 1
    time: Time | None
    inlined: Literal["scopes", "ranges"] | None  # how it was recovered


@dataclass(frozen=True)
class Loop:
    where: Location | None
    function: str
    entries: int
    iterations: int
    lanes: float | None
    time: Time | None  # of all iterations from one entry


@dataclass(frozen=True)
class Barrier:
    where: Location | None
    function: str
    executions: int
    time: Time | None


@dataclass(frozen=True)
class Arm:
    where: Location | None  # None for the way around an `if`
    executions: int
    lanes: float | None


@dataclass(frozen=True)
class Branch:
    where: Location | None
    function: str
    executions: int
    lanes: float | None
    arms: list[Arm]


@dataclass(frozen=True)
class Wait:
    """A load that is waited for on another line: the one that first needs its value, or a probe's."""

    load: Location
    use: Location
    executions: int
    charged_later: bool  # it was measured with `use`, and an estimate of it was moved to `load`


@dataclass(frozen=True)
class Inside:
    has_source_lines: bool  # if not, every location is a line of the disassembly
    texts: dict[str, dict[int, str]]  # by file and line; a file whose text is unknown is absent
    lines: list[Line]  # by file and line
    functions: list[Function]  # these and the rest come the costliest first
    loops: list[Loop]
    barriers: list[Barrier]
    branches: list[Branch]  # the most idle lanes first
    waits: list[Wait]
    invocations: int
    lanes: float | None  # that a subgroup starts with
    groups: tuple[int, ...] | None
    clock: str | None  # "subgroup" or "device"; None if there are no times
    clock_unit: Literal["cycles", "ns", "ticks"] | None
    distortion: str | None  # a sentence, if the probes disturbed the kernel too much for lines to have times
    timed_runs: int
    timed_with_counts: bool  # the times come from the execution that also counted
    probe_share: float | None  # of the measured time, which was the probes' own and is subtracted
    queued_share: float | None  # of the measured time, in which other subgroups had the core; only `worst` keeps it
    slowdown: float | None  # of the timed executions against the original's
    counting_slowdown: float | None
    notes: list[str]  # what is missing or uncertain, and the remedy

    @property
    def hottest_line(self) -> Line | None:
        return max((line for line in self.lines if line.share), key=lambda line: line.share or 0, default=None)

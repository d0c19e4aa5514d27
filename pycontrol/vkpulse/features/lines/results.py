"""A kernel's line profile. The fields are the keys of `report --json`: add to them, rename none.

Counts are exact, are of one execution, and count invocations. Times are a subgroup's, in `Method.clock_unit`.
A share is a part of the time that all subgroups spent in the kernel. It is None where nothing was timed.
"""

from typing import Literal

from msgspec import Struct


class Place(Struct, frozen=True):
    file: str | None
    line: int | None


class Line(Struct, frozen=True):
    file: str
    line: int
    executions: int
    lanes: float | None  # active on average
    share: float | None  # always an estimate; without what it calls
    text: str | None


class Timed(Struct, frozen=True, kw_only=True):
    share: float | None = None
    mean_cycles: int | None = None  # for one pass
    max_cycles: int | None = None  # None unless it had a probe of its own
    estimated: bool | None = None  # it got its part of the time around it, or the probes distort


class Function(Timed, frozen=True, kw_only=True):
    """`share` leaves out what it calls, so that the shares add up to 1."""

    name: str
    calls: int
    lanes: float | None
    inlined: Literal["scopes", "ranges"] | None  # how it was recovered
    total_share: float | None


class Loop(Timed, frozen=True, kw_only=True):
    """A pass is all iterations from one entry."""

    file: str | None
    line: int | None
    function: str
    entries: int
    iterations: int
    lanes: float | None


class Barrier(Timed, frozen=True, kw_only=True):
    file: str | None
    line: int | None
    function: str
    executions: int


class Arm(Place, frozen=True):
    """The way around an `if` has no place."""

    executions: int
    lanes: float | None


class Branch(Place, frozen=True):
    function: str
    executions: int
    lanes: float | None
    arms: list[Arm]

    @property
    def idle_lanes(self) -> float:
        """How many times a lane that reached the branch sat out an arm."""
        return sum(arm.executions * max((self.lanes or 0) / arm.lanes - 1, 0) for arm in self.arms if arm.lanes)


class Wait(Struct, frozen=True):
    """A load that is waited for on another line: the one that first needs its value, or a probe's."""

    load: Place
    use: Place
    executions: int
    charged_later: bool  # it was measured with `use`, and an estimate of it was moved to `load`


class Method(Struct, frozen=True):
    """How the figures came about, and how far to trust them."""

    distortion: str | None  # a sentence, if the probes disturbed the kernel too much for lines to have times
    hottest_line: Place | None
    groups: tuple[int, ...] | None
    invocations: int
    lanes: float | None  # that a subgroup starts with
    clock: str | None  # "subgroup" or "device"; None if there are no times
    clock_unit: Literal["cycles", "ns", "ticks"] | None
    timed_runs: int
    timed_with_counts: bool  # the times come from the execution that also counted
    subtracted: float | None  # the part of the measured time that was the probes' own
    queued: float | None  # the part in which other subgroups had the core; only `max_cycles` keeps it
    slowdown: float | None  # of the timed executions against the original's
    counting_slowdown: float | None
    notes: list[str]  # what is missing or uncertain, and the remedy
    stage: str = "compute"  # for "vertex" and "fragment", an execution is one render pass's draws with the pipeline
    render_area: tuple[int, ...] | None = None  # that pass's width and height


class LineProfile(Struct, frozen=True):
    probes: Method
    functions: list[Function]  # these, loops and barriers come the costliest first
    lines: list[Line]  # by file and line
    disassembly: list[Line]  # in place of `lines`, for a module without line information
    loops: list[Loop]
    barriers: list[Barrier]
    branches: list[Branch]  # the most idle lanes first
    waits: list[Wait]
    texts: dict[str, dict[int, str]]  # by file and line, with lines that hold no code; not in the JSON

    @property
    def listed(self) -> list[Line]:
        return self.lines or self.disassembly

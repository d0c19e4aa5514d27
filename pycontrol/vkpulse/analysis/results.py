"""What every analysis finds. Times are nanoseconds, shares are fractions of 1, and None means unknown.

A struct's fields, as it renames them, are keys of `report --json`: add to them, rename none.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from msgspec import UNSET, Struct, to_builtins
from msgspec.structs import replace

from vkpulse.trace.tables import Item, Kernel

Cause = Literal["cpu", "semaphore", "barrier", "display"]
DrawMethod = Literal["timestamps", "statistics", "occlusion"]  # the last two give estimates
Json = dict[str, Any]
_Result = TypeVar("_Result", bound=Struct)


def in_ns(*times: str, **others: str) -> dict[str, str]:
    """For a struct's `rename`: in JSON, the name of a time ends in _ns."""
    return {name: f"{name}_ns" for name in times} | others


def without(result: _Result, *fields: str) -> _Result:
    """A copy for JSON alone, in which these fields do not appear."""
    return replace(result, **dict.fromkeys(fields, UNSET))


def joined(*parts: object, **more: object) -> Json:
    """One JSON object with the keys of all, where JSON is flatter than the results or has figures that they imply."""
    return {key: value for part in (*parts, more) for key, value in to_builtins(part).items()}


def also_dataclass(result: type[_Result]) -> type[_Result]:
    """The Python API promises dataclasses, so that `dataclasses.asdict` and pandas can read its results."""
    result.__doc__ = result.__doc__ or result.__name__  # making one up would resolve every annotation
    dataclass(result, init=False, repr=False, eq=False, match_args=False)
    return result


@also_dataclass
class Shape(Struct, frozen=True, rename=in_ns("median", "total", "warm_total")):
    """The executions of a kernel that have the same grid, and the same values of the push constants that matter."""

    groups: tuple[int, ...] | None  # the grid; None for an indirect dispatch, for work without one, and for the rest
    bytes: int | None
    push_constants: dict[str, float]  # those that explain differences in time
    indirect: bool
    rounded: bool  # it gathers nearby values, of which these are the lowest
    is_rest: bool  # all the shapes too minor to list
    count: int
    median: int | None
    total: int | None
    warm_total: int  # without what first executions took longer
    push_values: dict[str, float | None] = {}  # every push constant; None where it varies within the shape


@also_dataclass
class Usage(Struct, frozen=True, rename=in_ns("busy", "idle", "lost_overlap")):
    """From the start of the first work to the end of the last."""

    busy: int
    idle: int
    lost_overlap: int  # neither: the time that timing added by keeping work apart

    @property
    def utilisation(self) -> float:
        return self.busy / max(self.busy + self.idle, 1)


@also_dataclass
class Bubble(Struct, frozen=True, rename=in_ns("start", "duration")):
    start: int
    duration: int
    cause: Cause
    compiling: bool  # the program spent most of it making pipelines
    before: str | None
    after: str | None


@also_dataclass
class BubblePlace(Struct, frozen=True, rename=in_ns("total", "median", "longest")):
    cause: Cause
    compiling: bool
    before: str | None
    after: str | None
    in_startup: bool
    count: int
    total: int
    median: int
    longest: int


@also_dataclass
class DrawFigures(Struct, frozen=True):
    """Of a graphics pipeline under --draws. Counts are means over the executions of passes in which it drew."""

    method: DrawMethod | None  # by which it got its part of those passes
    short_runs: bool  # timestamps would have taken too long beside its draws
    passes: list[str]  # their ids
    pass_executions: int
    draws: float
    vertices: float
    at_least: bool  # some draws' vertices are known only to the GPU, and it was not asked
    bytes_per_vertex: float | None
    vertex_invocations: float | None
    fragments: float | None  # that passed all tests
    fragment_invocations: float | None
    overdraw: float | None  # fragments for each pixel of the pass
    blends: bool
    limited_by: Literal["vertices", "fragments"] | None  # an estimate, as is the next
    work_share: float | None  # among its GPU's pipelines
    item: Item | None


@also_dataclass
class WholePass(Struct, frozen=True, rename=in_ns("total", "median", "undivided")):
    """A pass with its draws, where its own figures are only of the rest."""

    total: int | None
    median: int | None
    method: DrawMethod
    offscreen: bool
    undivided: int  # of its own total: passes that stay whole, since one of their pipelines has no sample


_KERNEL_KEYS = in_ns("first", "median", "worst", "total", "total_interval", "compile")


@also_dataclass
class KernelFigures(Struct, frozen=True, kw_only=True, rename=_KERNEL_KEYS):
    kernel: Kernel
    title: str  # its name, with a short id where another kernel has the same
    count: int = 0
    skipped: int = 0  # dispatches that are not in the count, since the GPU skipped them or their grid was empty
    maybe_skipped: int = 0  # the part of the count of which that is unknown
    timed: int = 0
    first: int | None = None
    median: int | None = None
    worst: int | None = None
    total: int | None = None
    share: float | None = None
    steady_share: float | None = None
    total_interval: tuple[int, int] | None = None  # None where nothing was estimated
    share_interval: tuple[float, float] | None = None
    split_evenly: bool = False  # it overlapped with other kernels and was never timed alone
    compile: int | None
    compiled_with_others: bool  # the time is its even part of a call that made several pipelines
    amount: int = 0  # a copy's bytes, or a pass's draws
    bytes_per_second: float | None = None
    invocations: int | None = None  # of its typical execution
    shapes: list[Shape]
    drawn: DrawFigures | None = None
    whole_pass: WholePass | None = None

    @property
    def warm_up(self) -> int:
        """The part of its total by which first executions outlasted later ones."""
        return sum(max((shape.total or 0) - shape.warm_total, 0) for shape in self.shapes)

    @property
    def draw_method(self) -> DrawMethod | None:
        return self.drawn.method if self.drawn else self.whole_pass.method if self.whole_pass else None

    @property
    def is_apportioned(self) -> bool:
        """Its time is a part of a pass's that no timestamp measured."""
        return self.draw_method not in (None, "timestamps")

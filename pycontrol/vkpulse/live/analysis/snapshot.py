"""What the live view shows at one moment. A snapshot crosses threads, so nothing in it changes once it is made."""

from dataclasses import dataclass

from vkpulse.analysis.results import DeviceResult, KernelResult, Report
from vkpulse.live.analysis.lanes import Lanes
from vkpulse.trace.tables import Floats, Ints


@dataclass(frozen=True)
class CarriedOver:
    """The work in a kernel's figures that the snapshot before had too, if a pipeline of it was renamed since."""

    earlier_id: str | None  # None if pipelines joined or left it
    count: int
    timed: int
    total: float


@dataclass(frozen=True)
class KernelFigures:
    result: KernelResult
    colour: int  # the same number for as long as the view lasts
    estimated: bool
    rate: float | None  # executions a second, lately
    activity: Floats  # its GPU time for each second of each step, oldest first; NaN where unknown
    samples: Ints  # times alone, drawn evenly from those that were measured
    carried_over: CarriedOver | None = None


@dataclass(frozen=True)
class History:
    """By step of time, oldest first; NaN where nothing is known."""

    step: int
    busy: Floats
    submit_rate: Floats


@dataclass(frozen=True)
class DeviceFigures:
    latest: DeviceResult  # of the latest stretch that held work
    stretch: int  # its length
    quiet_for: int  # with no work since, if that is long
    running_for: int  # a batch has been in flight for this long, if that is long
    kernels: list[KernelFigures]
    history: History
    lanes: Lanes


@dataclass(frozen=True, eq=False)
class Snapshot:
    report: Report  # of the latest stretch
    devices: list[DeviceFigures]
    start: int  # of the time that the kernels' totals cover
    end: int
    counts_start_earlier: bool  # the program ran before we watched it, and its counts include that
    whole_run: bool = False

"""What the live view shows at one moment. The figures cross threads, so they never change once they are made."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from vkpulse.analysis.analysed import analyse_trace
from vkpulse.analysis.idle import find_stalls
from vkpulse.analysis.load import where_recorded
from vkpulse.features.draws.parts import times_by_row
from vkpulse.features.profile.analysis import report_of
from vkpulse.features.profile.kernel_tables import kernel_cells
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.live.analysis.lanes import Lanes, lanes_of
from vkpulse.live.analysis.steps import busy_and_submit_rate, thinned, totals_by_row
from vkpulse.trace.tables import Floats, Ints, Trace


@dataclass(frozen=True)
class CarriedOver:
    """The work in a kernel's figures that the previous update had too, if a pipeline of it was renamed since."""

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

    @cached_property
    def cells(self) -> dict[str, str]:
        return kernel_cells(self.result, estimated=self.estimated)

    @property
    def mark(self) -> str:
        """~ if its share and total are estimates."""
        return "~" if self.cells["total"].startswith("~") else ""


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
class RunFigures:
    report: Report  # of the latest stretch
    devices: list[DeviceFigures]
    start: int  # of the time that the kernels' totals cover
    end: int
    counts_start_earlier: bool  # the program ran before we watched it, and its counts include that
    whole_run: bool = False


_MOST_CHART_STEPS = 480
_ACTIVITY_STEPS = 24
_SUBMITS_PER_STEP = 8
_MOST_SAMPLES = 20_000


def browse(trace: Trace) -> RunFigures:
    """Of a whole trace, with the report's own numbers."""
    analysed = analyse_trace(trace)
    report = report_of(analysed)
    end = int(analysed.timeline.end.max(initial=0)) + 1
    # With only a submit or two in each step, a rate would be a comb.
    finer = min(report.submits // (_SUBMITS_PER_STEP * _ACTIVITY_STEPS) + 1, _MOST_CHART_STEPS // _ACTIVITY_STEPS)
    chart_edges = np.arange(finer * _ACTIVITY_STEPS + 1) * -(-end // (finer * _ACTIVITY_STEPS))
    edges = chart_edges[::finer].tolist()
    activity = np.stack(
        [totals_by_row(analysed, start, stop) / (stop - start) for start, stop in pairwise(edges)], axis=1
    )
    activity = where_recorded(analysed, chart_edges[::finer], activity)
    samples = {kernel: thinned(times, _MOST_SAMPLES) for kernel, times in times_by_row(trace, 0, end).items()}
    row_of = {id(kernel): row for row, kernel in enumerate(trace.kernels)}
    colours = [0] * len(trace.kernels)

    devices = []
    for device in report.devices:
        gpu = trace.row_of(device.gpu)
        figures = []
        for colour, result in enumerate(device.kernels):
            row = row_of[id(result.kernel)]
            colours[row] = colour
            estimated = result.total_interval is not None
            figures.append(
                KernelFigures(result, colour, estimated, None, activity[row], samples.get(row, np.zeros(0, np.int64)))
            )
        stalls = find_stalls(analysed.trace, gpu)
        history = History(int(chart_edges[1]), *busy_and_submit_rate(analysed, gpu, stalls, chart_edges))
        devices.append(DeviceFigures(device, end, 0, 0, figures, history, lanes_of(analysed, gpu, stalls, colours)))
    return RunFigures(report, devices, 0, end, counts_start_earlier=False, whole_run=True)

"""A whole trace as one snapshot, with the report's own figures."""

from itertools import pairwise

import numpy as np

from vkpulse.features.profile.analysis import analyse_trace, report_of
from vkpulse.live.analysis.lanes import lanes_of, stalls_of
from vkpulse.live.analysis.snapshot import DeviceFigures, History, KernelFigures, Snapshot
from vkpulse.live.analysis.steps import busy_and_submit_rate, step_of, times_alone, where_recorded
from vkpulse.live.analysis.thinning import thinned
from vkpulse.trace.tables import Trace

_MOST_CHART_STEPS = 480
_ACTIVITY_STEPS = 24
_SUBMITS_PER_STEP = 8
_MOST_SAMPLES = 20_000


def browse(trace: Trace) -> Snapshot:
    analysed = analyse_trace(trace)
    report = report_of(analysed)
    end = int(analysed.timeline.end.max(initial=0)) + 1
    # With only a submit or two in each step, a rate would be a comb.
    finer = min(report.submits // (_SUBMITS_PER_STEP * _ACTIVITY_STEPS) + 1, _MOST_CHART_STEPS // _ACTIVITY_STEPS)
    chart_edges = np.arange(finer * _ACTIVITY_STEPS + 1) * -(-end // (finer * _ACTIVITY_STEPS))
    edges = chart_edges[::finer].tolist()
    activity = np.stack(
        [step_of(analysed, start, stop).total / (stop - start) for start, stop in pairwise(edges)], axis=1
    )
    activity = where_recorded(analysed, chart_edges[::finer], activity)
    samples = {kernel: thinned(times, _MOST_SAMPLES) for kernel, times in times_alone(trace, 0, end)}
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
        stalls = stalls_of(analysed, gpu)
        history = History(int(chart_edges[1]), *busy_and_submit_rate(analysed, gpu, stalls, chart_edges))
        devices.append(DeviceFigures(device, end, 0, 0, figures, history, lanes_of(analysed, gpu, stalls, colours)))
    return Snapshot(report, devices, 0, end, counts_start_earlier=False, whole_run=True)

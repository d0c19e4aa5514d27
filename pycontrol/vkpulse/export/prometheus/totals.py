"""Turns the live analysis of one run into counters that only rise, and gauges."""

from collections import defaultdict

import numpy as np

from vkpulse.export.prometheus.kernels import KernelSeries, label_text, unused
from vkpulse.features.frames.results import IDLE, LIMITS, FramesResult
from vkpulse.features.sensors.analysis import heap_histories
from vkpulse.live.analysis.figures import DeviceFigures, RunFigures
from vkpulse.trace.tables import SensorRecords, Trace

Labels = tuple[str, ...]
Series = dict[tuple[str, Labels], float]  # by metric, and by the values of its labels after the target's

# Seconds. Frames on a refresh jitter around its period, so the edges lie a little above those.
FRAME_BUCKETS = (0.005, 0.009, 0.012, 0.018, 0.025, 0.036, 0.053, 0.1, 0.25, 1.0, np.inf)
_MOST_GPUS = 8
_MOST_HEAPS = 16
_SENSORS = {"clock": "gpu_clock_hertz", "temperature": "gpu_temperature_celsius"}


class Totals:
    """`since` is when the exporter started, on the program's clock."""

    def __init__(self, most_kernels: int, since: int = 0) -> None:
        self.gauges: Series = {}
        self._most_kernels, self._since = most_kernels, since
        self._counters: Series = defaultdict(float)
        self._kernels: dict[str, KernelSeries] = {}  # by the GPU's label
        self._until: int | None = None

    @property
    def counters(self) -> Series:
        return dict(self._counters) | {
            (name, (gpu, kernel)): value
            for gpu, series in self._kernels.items()
            for (name, kernel), value in series.counters.items()
        }

    def add(self, figures: RunFigures, trace: Trace) -> None:
        """`trace` is the stretch that the figures were made from."""
        is_first = self._until is None
        start = figures.start if self._until is None else self._until
        self._until = figures.end
        # A program at rest writes no readings, but each change of its memory is a record.
        self.gauges = {series: value for series, value in self.gauges.items() if series[0] == "memory_used_bytes"}
        devices = {device.kernels[0].result.kernel.gpu: device for device in figures.devices if device.kernels}
        for row, label in enumerate(_gpu_labels(trace)):
            if label not in self._kernels:
                earlier = _executions_before(trace, row, self._since) if is_first else {}
                self._kernels[label] = KernelSeries(self._most_kernels, earlier)
            if device := devices.get(row):
                self._add_load(label, device, (figures.end - start) // device.history.step)
                self._add_kernels(label, device, [kernel.id for kernel in trace.kernels if kernel.gpu == row])
                if trace.sensors:
                    self.gauges |= _latest_readings(trace.sensors, row, label)
        if figures.report.frames:
            for series, increment in _frame_increments(figures.report.frames, start, figures.end).items():
                self._counters[series] += increment

    def _add_load(self, gpu: str, device: DeviceFigures, steps: int) -> None:
        """Time whose records are missing is not observed, so that it counts as neither busy nor idle."""
        history, seconds = device.history, device.history.step / 1e9
        latest = slice(max(len(history.busy) - steps, 0), None)
        busy = history.busy[latest]
        bases = ("measured", "estimated") if device.latest.has_timestamps else ("in_flight",)
        for basis in bases:
            self._counters["gpu_busy_seconds", (gpu, basis)] += 0
        basis = bases[-1] if device.latest.estimated else bases[0]
        self._counters["gpu_busy_seconds", (gpu, basis)] += float(np.nansum(busy)) * seconds
        self._counters["gpu_observed_seconds", (gpu,)] += int((~np.isnan(busy)).sum()) * seconds
        self._counters["submits", (gpu,)] += round(float(np.nansum(history.submit_rate[latest])) * seconds)
        self.gauges["gpu_stuck_seconds", (gpu,)] = device.running_for / 1e9

    def _add_kernels(self, gpu: str, device: DeviceFigures, created: list[str]) -> None:
        series = self._kernels[gpu]
        series.follow_renames(device.kernels)
        series.add([kernel.result for kernel in device.kernels], created, has_timestamps=device.latest.has_timestamps)
        self.gauges |= {("kernel_median_seconds", (gpu, label)): time / 1e9 for label, time in series.medians.items()}
        self.gauges |= {("kernel_may_be_skipped", (gpu, label)): 1 for label in series.skippable}


def _gpu_labels(trace: Trace) -> list[str]:
    """GPUs of one model are numbered in the order in which the program opened them."""
    labels: list[str] = []
    for gpu in trace.gpus[:_MOST_GPUS]:
        labels.append(unused(label_text(gpu.name), labels))
    return labels


def _executions_before(trace: Trace, gpu: int, since: int) -> dict[str, int]:
    """By kernel id, the executions so far of each kernel that may have run before that time."""
    compiles = trace.compiles
    newer = {*compiles.kernel[compiles.start >= since].tolist()} - {*compiles.kernel[compiles.start < since].tolist()}
    return {
        kernel.id: kernel.executed
        for row, kernel in enumerate(trace.kernels)
        if since > 0 and kernel.gpu == gpu and row not in newer
    }


def _frame_increments(frames: FramesResult, start: int, end: int) -> Series:
    """Of the whole frames that ended in that time."""
    table = frames.table
    new = table.whole & (table.end >= start) & (table.end < end)
    limits = frames.limits
    seconds = table.time[new & (limits != IDLE)] / 1e9
    return {
        **{("frames", (name,)): int((limits[new] == index).sum()) for index, name in enumerate(LIMITS)},
        ("frame_cpu_seconds", ()): int(table.cpu[new].sum()) / 1e9,
        ("frame_upload_bytes", ()): int(table.uploaded[new].sum()),
        ("frame_draws", ()): int(table.draws[new].sum()),
        ("frame_seconds", ()): float(seconds.sum()),
        **{("frame_seconds", (str(edge),)): int((seconds <= edge).sum()) for edge in FRAME_BUCKETS},
    }


def _latest_readings(sensors: SensorRecords, gpu: int, label: str) -> Series:
    gauges: Series = {
        (_SENSORS[series.quantity], (label,)): float(series.value[-1])
        for series in sensors.readings
        if series.gpu == gpu and series.quantity in _SENSORS
    }
    for heap, (_, used), (_, budget) in heap_histories(sensors, gpu):
        for name, level in {"memory_used_bytes": used, "memory_budget_bytes": budget}.items():
            if len(level) and heap < _MOST_HEAPS:
                gauges[name, (label, str(heap))] = level[-1]
    return gauges

"""Turns the live analysis of one run into counters that only rise, under a bounded number of labels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vkpulse.analysis.snapshot import DeviceFigures, KernelFigures, Snapshot
from vkpulse.metrics.frames import Series, frame_increments, latest_vitals
from vkpulse.text import printable
from vkpulse.trace.tables import Trace

OTHER = "(other)"
MOST_GPUS = 8
_LONGEST_LABEL = 80
_WORTH_A_LATE_LABEL = 0.02  # of the work since the last update


def label_text(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


@dataclass
class _Gpu:
    label: str
    kernel_labels: dict[str, str] = field(default_factory=dict)  # by id
    counted: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by id: executions, timed ones, nanoseconds


class _News(NamedTuple):
    """What a kernel did since the last update."""

    kernel: KernelFigures
    executions: float
    timed: float
    time: float


class Totals:
    def __init__(self, most_kernels: int) -> None:
        self.counters: Series = defaultdict(float)
        self.gauges: Series = {}
        self._most_kernels = most_kernels
        self._gpus: dict[str, _Gpu] = {}
        self._until: int | None = None

    def add(self, snapshot: Snapshot, trace: Trace) -> None:
        """`trace` is the stretch that the snapshot was made from."""
        since = snapshot.start if self._until is None else self._until
        self._until = snapshot.end
        # A program at rest writes no readings, but each change of its memory is a record.
        self.gauges = {series: value for series, value in self.gauges.items() if series[0] == "memory_used_bytes"}
        devices = snapshot.devices[:MOST_GPUS]
        for device, label in zip(devices, _gpu_labels(device.latest.gpu.name for device in devices), strict=True):
            gpu = self._gpus.setdefault(label, _Gpu(label))
            self._add_load(gpu, device, (snapshot.end - since) // device.history.step)
            self._add_kernels(gpu, device)
        if snapshot.report.frames:
            for series, increment in frame_increments(snapshot.report.frames, since, snapshot.end).items():
                self.counters[series] += increment
        if trace.vitals:
            used = sorted({kernel.gpu for kernel in trace.kernels if kernel.executed})[:MOST_GPUS]
            for row, label in zip(used, _gpu_labels(trace.gpus[row].name for row in used), strict=True):
                self.gauges |= latest_vitals(trace.vitals, row, label)

    def _add_load(self, gpu: _Gpu, device: DeviceFigures, steps: int) -> None:
        """Time whose records are missing is not observed, so that it counts as neither busy nor idle."""
        history, seconds = device.history, device.history.step / 1e9
        latest = slice(max(len(history.busy) - steps, 0), None)
        busy = history.busy[latest]
        bases = ("measured", "estimated") if device.latest.has_timestamps else ("in_flight",)
        for basis in bases:
            self.counters["gpu_busy_seconds", (gpu.label, basis)] += 0
        basis = bases[-1] if device.latest.estimated else bases[0]
        self.counters["gpu_busy_seconds", (gpu.label, basis)] += float(np.nansum(busy)) * seconds
        self.counters["gpu_observed_seconds", (gpu.label,)] += int((~np.isnan(busy)).sum()) * seconds
        self.counters["submits", (gpu.label,)] += round(float(np.nansum(history.submit_rate[latest])) * seconds)
        self.gauges["gpu_stuck_seconds", (gpu.label,)] = device.running_for / 1e9

    def _add_kernels(self, gpu: _Gpu, device: DeviceFigures) -> None:
        news = [self._news(gpu, kernel) for kernel in device.kernels]
        all_executions, all_time = sum(new.executions for new in news), sum(new.time for new in news)
        for kernel, executions, timed, time in sorted(news, key=lambda new: (-new.time, -new.executions)):
            part = time / all_time if all_time else executions / max(all_executions, 1)
            labels = (gpu.label, self._kernel_label(gpu, kernel, part))
            self.counters["kernel_executions", labels] += executions
            self.counters["kernel_timed_executions", labels] += timed
            if kernel.result.total is not None:
                self.counters["kernel_seconds", labels] += time / 1e9
            if kernel.result.kernel.id in gpu.kernel_labels and executions and kernel.result.median is not None:
                self.gauges["kernel_median_seconds", labels] = kernel.result.median / 1e9

    @staticmethod
    def _news(gpu: _Gpu, kernel: KernelFigures) -> _News:
        result = kernel.result
        before = gpu.counted.get(result.kernel.id, (0, 0, 0))
        now = gpu.counted[result.kernel.id] = tuple(map(max, before, (result.count, result.timed, result.total or 0)))
        return _News(kernel, *(new - old for new, old in zip(now, before, strict=True)))

    def _kernel_label(self, gpu: _Gpu, kernel: KernelFigures, part: float) -> str:
        """A label is kept for the whole run. Half are held back for costly kernels, lest start-up use them all."""
        identity, given = kernel.result.kernel.id, gpu.kernel_labels
        limit = self._most_kernels if part >= _WORTH_A_LATE_LABEL else self._most_kernels // 2
        if identity not in given and len(given) < limit:
            given[identity] = unused(label_text(kernel.result.title), {OTHER, *given.values()})
        return given.get(identity, OTHER)


def _gpu_labels(names: Iterable[str]) -> list[str]:
    """GPUs of one model are told apart by their order."""
    labels: list[str] = []
    for name in names:
        labels.append(unused(label_text(name), set(labels)))
    return labels


def unused(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name} #{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)

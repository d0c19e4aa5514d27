"""A GPU's counters: its load, draws, memory, clocks, temperature and hardware counters."""

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.load import even_edges, load_of
from vkpulse.export.perfetto.writer import Writer
from vkpulse.features.counters.report import COLUMNS
from vkpulse.features.draws.parts import timed_calls
from vkpulse.features.draws.passes import passes_of
from vkpulse.features.sensors.analysis import heap_histories
from vkpulse.trace.counters import CounterSamples
from vkpulse.trace.tables import NONE, Floats, Ints, SensorRecords, Trace

_MOST_LOAD_STEPS = 2000
_BATCHES_PER_LOAD_STEP = 4
_MOST_PIPELINES = 64
_SENSORS = {
    "clock": ("Clock", "MHz", 1e-6),
    "memory_clock": ("Memory clock", "MHz", 1e-6),
    "temperature": ("Temperature", "°C", 1),
}


def write_stretches(
    writer: Writer, trace: Trace, name: str, parent: int, unit: str, start: Ints, end: Ints, values: Floats | Ints
) -> None:
    """A counter that has each value from its start to its end, and 0 in between."""
    if any(begin < end.max() and finish > start.min() for begin, finish in trace.missing):
        name += " (0 where not recorded)"
    _write_levels(writer, name, parent, unit, start, end, values)


def _write_levels(
    writer: Writer, name: str, parent: int, unit: str, start: Ints, end: Ints, values: Floats | Ints
) -> None:
    kept = np.stack([np.ones(len(start), bool), np.append(end[:-1] < start[1:], True)], axis=1)
    times, levels = np.stack([start, end], axis=1), np.stack([values, np.zeros(len(values))], axis=1)
    writer.counter(name, parent, unit, times[kept], levels[kept])


def write_load(writer: Writer, analysed: AnalysedTrace, gpu: int, parent: int, working: Ints) -> None:
    timeline = analysed.timeline
    holes = analysed.trace.holes
    first, last = int(timeline.earliest[working].min()), int(timeline.latest[working].max())
    steps = min(len(working) // _BATCHES_PER_LOAD_STEP + 1, _MOST_LOAD_STEPS)
    load = load_of(analysed, gpu, even_edges(int(holes.min(initial=first)), int(holes.max(initial=last)), steps))
    series = {"Busy": load.measured}
    if not load.is_exact:
        series = {"Busy, at least": load.measured, "Busy, estimated": load.estimated, "Busy, at most": load.possible}
    for name, values in series.items():
        # A counter can begin late, but cannot have a hole: Perfetto would draw the last value right across it.
        known = int(np.isnan(values).argmin())
        if not np.isnan(values[known:]).any():
            writer.counter(name, parent, "%", load.edges[known:], 100 * np.append(values[known:], [0]))


def write_hardware_counters(writer: Writer, samples: CounterSamples, parent: int) -> None:
    start, end, values = samples
    # Perfetto would draw the last value right across a hole.
    note = " (0 where not sampled)" * bool((start[1:] > end[:-1]).any())
    for column, own in zip(COLUMNS, values.T, strict=True):
        if (known := ~np.isnan(own)).any():
            _write_levels(
                writer, column.name + note, parent, column.unit, start[known], end[known], own[known] * column.scale
            )


def write_draws(writer: Writer, trace: Trace, gpu: int, parent: int) -> None:
    """A pipeline's draws have a time but no place in their pass, so they are no slices."""
    began, titles = trace.batches.start, titles_of(trace)
    found = [
        (f"{titles[kernel]} in {titles[draws.row]}, when last timed", timed)
        for draws in passes_of(trace)
        for kernel, timed in timed_calls(draws, began[draws.batch] != NONE)
        if kernel != draws.row and trace.kernels[kernel].gpu == gpu
    ]
    for name, timed in sorted(found, key=lambda each: -each[1].time.sum())[:_MOST_PIPELINES]:
        order = np.argsort(began[timed.batch])
        writer.counter(name, parent, "ms", began[timed.batch[order]], timed.time[order] / 1e6)


def write_sensors(writer: Writer, trace: Trace, sensors: SensorRecords, gpu: int, parent: int) -> None:
    for heap, used, budget in heap_histories(sensors, gpu):
        for name, (times, level) in {f"Memory in heap {heap}": used, f"Budget of heap {heap}": budget}.items():
            if len(times):
                writer.counter(name, parent, "MB", times, level / 1e6)
    for series in sensors.readings:
        if series.gpu == gpu and series.quantity in _SENSORS:
            name, unit, scale = _SENSORS[series.quantity]
            writer.counter(name, parent, unit, series.time, series.value * scale)
        elif series.gpu == gpu and series.quantity == "busy":
            name = "Powered on, for any process"
            write_stretches(writer, trace, name, parent, "%", series.begin, series.time, 100 * series.value)

"""One GPU's memory, clock and temperature. Bytes, hertz and degrees Celsius; None means unknown.

The structs give a device's keys in `report --json`: add to them, rename none.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.analysis.intervals import Cover
from vkpulse.analysis.timeline import Timeline
from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import Bools, Ints, MemoryLevels, SensorRecords, Series, Trace

History = tuple[Ints, Ints]  # times, and bytes

DEVICE_LOCAL = 1
_AROUND_A_READING = 125_000_000
_DROPPED_BELOW = 0.85
_FEWEST_READINGS = 2
# NVML's reasons for a low clock. The one that is missing, 0x01, says only that the GPU is idle.
_THROTTLE_BITS = {
    "clock_setting": 0x02,
    "power": 0x04 | 0x80,
    "hardware_slowdown": 0x08,
    "sync_boost": 0x10,
    "temperature": 0x20 | 0x40,
    "power_brake": 0x80,
    "display_clock": 0x100,
    "other": ~0x1FF,
}


_PROPERTIES = {0x01: "device", 0x02: "host-visible", 0x04: "coherent", 0x08: "cached", 0x10: "lazy", 0x20: "protected"}
_IN_BYTES = {name: f"{name}_bytes" for name in ("size", "used", "peak", "storage_peak", "budget", "over_budget")}


class TypeUse(Struct, frozen=True, rename=_IN_BYTES):
    type: int
    properties: list[str]
    used: int  # at the last submit
    peak: int
    storage_peak: int  # of storage buffers


class HeapUse(Struct, frozen=True, rename=_IN_BYTES):
    heap: int
    device_local: bool
    size: int
    used: int  # at the last submit
    peak: int
    budget: int | None  # the lowest that the driver gave
    over_budget: int  # by at most this many bytes at once
    types: list[TypeUse]


class SensorRange(Struct, frozen=True):
    source: str
    readings: int
    under_load: bool  # only readings at which the GPU was mostly busy count, since an idle one slows down
    median: float
    lowest: float
    highest: float


class ClockRange(SensorRange, frozen=True):
    slow_share: float  # of the readings under load, those well below the highest clock


class Readings(Struct, frozen=True):
    clock: ClockRange | None = field(default=None, name="clock_hz")
    memory_clock: SensorRange | None = field(default=None, name="memory_clock_hz")
    temperature: SensorRange | None = field(default=None, name="temperature_celsius")
    throttled: dict[str, float] = field(default_factory=dict)  # by the driver's reason, the share of readings


class SensorResult(Struct, frozen=True):
    heaps: list[HeapUse] = field(default_factory=list, name="memory")
    host_storage: int = field(default=0, name="host_storage_bytes")  # storage buffers that it reaches over its bus
    readings: Readings = field(default_factory=Readings, name="sensors")
    conditions: list[str] = field(default_factory=list)  # what may make kernels slow, as sentences

    @property
    def storage(self) -> int:
        return sum(use.storage_peak for heap in self.heaps for use in heap.types)


def summarise_sensors(trace: Trace, timeline: Timeline, gpu: int, window: tuple[int, int]) -> SensorResult:
    """Peaks count from the start of the program."""
    records, on_gpu = trace.sensors, trace.batches.gpu == gpu
    assert records
    submitted = trace.batches.submitted[on_gpu & (trace.batches.submitted < window[1])]
    heaps = _heaps(records, gpu, window, int(submitted.max()) if len(submitted) else window[1])
    storage = [(heap, use.storage_peak) for heap in heaps for use in heap.types]

    ranges: dict[str, SensorRange] = {}
    slow_share, throttled = 0.0, {}
    for series in records.readings:
        if series.gpu != gpu or series.quantity == "busy":
            continue
        chosen = (series.time >= window[0]) & (series.time < window[1])
        if series.quantity in ("clock", "memory_clock"):
            chosen &= series.value > 0  # it was asleep
        loaded = chosen & _under_load(series, timeline, on_gpu & timeline.has_work)
        under_load = bool(loaded.any()) and series.quantity != "temperature"
        values = series.value[loaded if under_load else chosen]
        if not len(values):
            continue
        ranges[series.quantity] = SensorRange(
            series.source, len(values), under_load, quantile(values, 0.5), float(values.min()), float(values.max())
        )
        slow = values < _DROPPED_BELOW * values.max()
        if series.quantity == "clock" and under_load and slow.sum() >= _FEWEST_READINGS:
            slow_share = float(slow.mean())
        if series.quantity == "throttle" and under_load:
            shares = {why: float((values.astype(np.int64) & bits != 0).mean()) for why, bits in _THROTTLE_BITS.items()}
            throttled = {why: share for why, share in shares.items() if share}
    return SensorResult(
        heaps=heaps,
        host_storage=sum(size for heap, size in storage if not heap.device_local and gpu in records.discrete),
        readings=Readings(
            ClockRange(**asdict(ranges["clock"]), slow_share=slow_share) if "clock" in ranges else None,
            ranges.get("memory_clock"),
            ranges.get("temperature"),
            throttled,
        ),
    )


def _under_load(series: Series, timeline: Timeline, batches: Bools) -> Bools:
    busy = Cover.of(timeline.start[batches], timeline.end[batches])
    return busy.between(series.time - _AROUND_A_READING, series.time + _AROUND_A_READING) > _AROUND_A_READING


def heap_histories(records: SensorRecords, gpu: int) -> Iterator[tuple[int, History, History]]:
    """Each heap, with what the program used of it and with its budget, which may have no readings."""
    memory, budgets = records.memory, records.budgets
    on_gpu = np.flatnonzero(memory.gpu == gpu)
    for heap, rows in rows_by_key(memory.heap[on_gpu]):
        read = (budgets.gpu == gpu) & (budgets.heap == heap)
        yield heap, _level_over_time(memory, on_gpu[rows], memory.heap_used), (budgets.time[read], budgets.budget[read])


def _level_over_time(memory: MemoryLevels, rows: Ints, column: Ints) -> History:
    """The rows' times in order, and at each the sum over logical devices of `used` or `heap_used`.

    The rows must be of one GPU, and of one type or one heap.
    """
    rows = rows[np.argsort(memory.time[rows], kind="stable")]
    changes = np.zeros(len(rows), np.int64)
    for _, own in rows_by_key(memory.device[rows]):
        changes[own] = np.diff(column[rows[own]], prepend=0)
    return memory.time[rows], np.cumsum(changes)


def _heaps(records: SensorRecords, gpu: int, window: tuple[int, int], last_submit: int) -> list[HeapUse]:
    memory, budgets = records.memory, records.budgets
    chosen = np.flatnonzero((memory.gpu == gpu) & (memory.time < window[1]))

    def used_and_peak(rows: Ints, used: Ints, peak: Ints) -> tuple[int, int]:
        times, level = _level_over_time(memory, rows, used)
        latest = max(int(np.searchsorted(times, last_submit, side="right")) - 1, 0)
        return int(level[latest]), int(max(level.max(), peak[rows].max()))

    heaps = []
    for heap, in_heap in rows_by_key(memory.heap[chosen]):
        rows = chosen[in_heap]
        types = [
            TypeUse(
                index,
                [name for bit, name in _PROPERTIES.items() if memory.flags[rows[among[0]]] & bit],
                *used_and_peak(rows[among], memory.used, memory.peak),
                int(memory.storage_peak[rows[among]].max()),
            )
            for index, among in rows_by_key(memory.type[rows])
        ]
        used, peak = used_and_peak(rows, memory.heap_used, memory.heap_peak)
        read = (budgets.gpu == gpu) & (budgets.heap == heap) & (budgets.time < window[1])
        budget, over = None, 0
        if read.any():
            budget = int(budgets.budget[read].min())
            # The peak may have come and gone between two readings.
            over = int(max((budgets.usage - budgets.budget)[read].max(), peak - int(budgets.budget[read].max()), 0))
        local = bool(memory.heap_flags[rows[0]] & DEVICE_LOCAL)
        heaps.append(HeapUse(heap, local, int(memory.heap_size[rows[0]]), used, peak, budget, over, types))
    return heaps

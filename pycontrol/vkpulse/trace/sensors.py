"""Memory and sensors, as tables. Every run has these, so they are kept quick to import."""

from itertools import pairwise
from typing import Literal, NamedTuple, get_args

import numpy as np

from vkpulse.trace.records import Records, short_text
from vkpulse.trace.tables import Floats, Ints

# In hertz, degrees Celsius, NVML's bits of reasons, and the share of time that galcore had the GPU on.
Quantity = Literal["clock", "memory_clock", "temperature", "throttle", "busy"]

_SOURCES = ("hwmon", "devfreq", "drm", "thermal", "nvml", "galcore")
_TEMPERATURE, _GALCORE_IDLE, _GALCORE_CLOCK = 2, 4, 5
_DISCRETE = 2


class MemoryLevels(NamedTuple):
    """A row for each allocation and release, and one a second for each type. Levels are those of one logical device."""

    time: Ints
    gpu: Ints
    device: Ints
    type: Ints
    flags: Ints  # VkMemoryPropertyFlags
    allocations: Ints
    used: Ints
    peak: Ints
    storage_peak: Ints  # of the storage buffers bound to it
    heap: Ints
    heap_flags: Ints
    heap_size: Ints
    heap_used: Ints
    heap_peak: Ints


class Budgets(NamedTuple):
    time: Ints
    gpu: Ints
    heap: Ints
    budget: Ints
    usage: Ints  # by the driver's count, which has its own allocations too


class Series(NamedTuple):
    """One sensor's readings, in the order of time."""

    gpu: int
    quantity: Quantity
    source: str
    begin: Ints  # for "busy", of the stretch that the value covers; otherwise the same as `time`
    time: Ints
    value: Floats


class Vitals(NamedTuple):
    memory: MemoryLevels
    budgets: Budgets
    sensors: list[Series]
    discrete: set[int]  # the GPUs that reach host memory over a bus


def read_vitals(records: dict[str, Records], gpu_of_device: Ints, origin: int) -> Vitals:
    def columns(name: str, wanted: tuple[str, ...]) -> list[Ints]:
        rows = records[name].rows
        own = {"time": rows["time"] - origin, "gpu": gpu_of_device[rows["device"]]}
        return [own[column] if column in own else rows[column].astype(np.int64) for column in wanted]

    return Vitals(
        MemoryLevels(*columns("Memory", MemoryLevels._fields)),
        Budgets(*columns("HeapBudget", Budgets._fields)),
        _sensors(records["Reading"], gpu_of_device, origin) if len(records["Reading"].rows) else [],
        set(gpu_of_device[records["Device"].rows["type"] == _DISCRETE].tolist()),
    )


def _sensors(readings: Records, gpu_of_device: Ints, origin: int) -> list[Series]:
    from vkpulse.trace.galcore import PowerTimes, busy_share, parse_clock, parse_idle

    quantities: tuple[Quantity, ...] = get_args(Quantity)
    points: dict[tuple[int, Quantity, str], list[tuple[int, int, float]]] = {}
    power: dict[int, list[tuple[int, PowerTimes | None]]] = {}
    for (reading, _, tail), time in zip(readings, (readings.rows["time"] - origin).tolist(), strict=True):
        number, gpu = reading["quantity"], int(gpu_of_device[reading["device"]])
        source = _SOURCES[reading["source"]] if reading["source"] < len(_SOURCES) else "unknown"
        if number == _GALCORE_IDLE:
            power.setdefault(reading["device"], []).append((time, parse_idle(short_text(tail))))
        elif number == _GALCORE_CLOCK:
            # Reading the clock powers the GPU on, so the idle counters around it are not used.
            power.setdefault(reading["device"], []).append((time, None))
            if hertz := parse_clock(short_text(tail)):
                points.setdefault((gpu, "clock", source), []).append((time, time, hertz))
        elif number < _GALCORE_IDLE:
            value = reading["value"] / (1000 if number == _TEMPERATURE else 1)
            points.setdefault((gpu, quantities[number], source), []).append((time, time, value))
    for device, times in power.items():
        for (begin, earlier), (end, later) in pairwise(times):
            if earlier and later and (share := busy_share(earlier, later)) is not None:
                points.setdefault((int(gpu_of_device[device]), "busy", "galcore"), []).append((begin, end, share))

    series = []
    for key, rows in points.items():
        begins, ends, values = zip(*sorted(rows), strict=True)
        series.append(Series(*key, np.array(begins, np.int64), np.array(ends, np.int64), np.array(values, float)))
    return series

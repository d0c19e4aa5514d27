"""Reads the records of memory and sensors. galcore is Vivante's kernel driver, with files in /sys/kernel/debug/gc."""

import re
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from vkpulse.trace.records import Records, same_named, short_text
from vkpulse.trace.tables import Budgets, Ints, MemoryLevels, Quantity, SensorRecords, Series

_SOURCES = ("hwmon", "devfreq", "drm", "thermal", "nvml", "galcore")
_TEMPERATURE, _GALCORE_IDLE, _GALCORE_CLOCK = 2, 4, 5
_DISCRETE = 2
_STATES = ("On", "Off", "Idle", "Suspend")


def read_sensors(records: dict[str, Records], gpu_of_device: Ints, origin: int) -> SensorRecords:
    memory, budgets = records["Memory"], records["HeapBudget"]
    return SensorRecords(
        MemoryLevels(gpu=gpu_of_device[memory.rows["device"]], **same_named(memory, MemoryLevels._fields, origin)),
        Budgets(gpu=gpu_of_device[budgets.rows["device"]], **same_named(budgets, Budgets._fields, origin)),
        _series(records["Reading"], gpu_of_device, origin),
        set(gpu_of_device[records["Device"].rows["type"] == _DISCRETE].tolist()),
    )


def _series(readings: Records, gpu_of_device: Ints, origin: int) -> list[Series]:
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


class PowerTimes(NamedTuple):
    """From galcore's `idle`, in nanoseconds. The GPU is on while it has work, from any process."""

    on: int
    total: int
    since_last_read: bool  # older drivers start again at each read; the others count from boot


def parse_idle(text: str) -> PowerTimes | None:
    times = {
        name: int(digits.replace(",", ""))
        for name, digits in re.findall(r"^[ \t]*(\w+):\s*(\d[\d,]{0,26}) ns\s*$", text, re.MULTILINE | re.ASCII)
    }
    if not times.keys() >= set(_STATES):
        return None
    return PowerTimes(times["On"], sum(times[state] for state in _STATES), "Start" in times)


def busy_share(earlier: PowerTimes, later: PowerTimes) -> float | None:
    """Between two successive readings. It is 1 throughout where power management is off."""
    on, total = later.on, later.total
    if not later.since_last_read:
        on, total = on - earlier.on, total - earlier.total
    return on / total if 0 <= on <= total > 0 else None


def parse_clock(text: str) -> int | None:
    """From galcore's `clk`: the first core's clock in hertz."""
    match = re.search(r"mc clock:\s*(\d{1,12}) HZ", text, re.ASCII)
    return int(match[1]) if match else None

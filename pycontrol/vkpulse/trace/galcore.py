"""Reads the files that Vivante's kernel driver keeps in /sys/kernel/debug/gc."""

import re
from typing import NamedTuple

_STATES = ("On", "Off", "Idle", "Suspend")


class PowerTimes(NamedTuple):
    """From `idle`, in nanoseconds. The GPU is on while it has work, from any process."""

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
    """From `clk`: the first core's clock in hertz."""
    match = re.search(r"mc clock:\s*(\d{1,12}) HZ", text, re.ASCII)
    return int(match[1]) if match else None

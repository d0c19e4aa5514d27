"""Reads times, sizes, counts and percentages, alike for every option and for the Python API."""

import math
import re
from typing import Any

from vkpulse.errors import VkpulseError

_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d\d?)?)\s*"
_TIMES = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "": 1e9, "m": 60e9, "min": 60e9, "h": 3600e9}
_LARGEST = 2**62


def parse_time(text: str) -> int:
    """Nanoseconds. A bare number is in seconds."""
    match = re.fullmatch(_NUMBER + "([a-zµμ]*)", text.strip().lower())
    if not match or match[2] not in _TIMES:
        raise VkpulseError(f"'{text}' is not a time. Write it like 1.5s, 200ms or 40us.", status=2)
    return round(min(float(match[1]) * _TIMES[match[2]], _LARGEST))


def parse_seconds(text: str) -> float:
    """A time to wait or to run for, which is above 0."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = parse_time(text) / 1e9
    if not seconds > 0:
        raise VkpulseError(f"'{text}' is out of range. Give a time above 0, like 10s.", status=2)
    return seconds


def parse_percent(text: str) -> float:
    """5 or 5%, as 5."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise VkpulseError(f"'{text}' is not a percentage. Write it like 5 or 2.5%.", status=2)
    return percent


def parse_count(value: Any, what: str) -> int:
    """4096, 1e6, 4K, 64MiB or 1.5GB."""
    count = round(_amount(str(value)), 3)
    if not 1 <= count < _LARGEST or count % 1:
        raise VkpulseError(f"'{value}' is not {what}. Write a whole number above 0, like 4096, 1e6 or 64M.", status=2)
    return int(count)


def parse_size(text: str) -> int:
    """Bytes, for a limit: unlike a count, 1.1GiB is rounded."""
    if not 1 <= (size := _amount(text)) < _LARGEST:
        raise VkpulseError(f"'{text}' is not a size. Write it like 500MB, 256MiB or 4G.", status=2)
    return round(size)


def _amount(text: str) -> float:
    """A bare letter is a power of 1024, like KiB; kB is 1000. 0 if it cannot be read."""
    match = re.fullmatch(_NUMBER + "(?:([kmgt])(i?))?(b?)", text.strip().lower().replace("_", ""))
    if not match:
        return 0
    number, prefix, binary, unit = match.groups()
    step = 1000.0 if unit and not binary else 1024.0
    return float(number) * step ** ("kmgt".index(prefix) + 1 if prefix else 0)

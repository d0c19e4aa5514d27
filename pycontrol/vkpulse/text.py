"""Bytes as text, the profiled program's text as nothing but text, and numbers in readable units."""

import json
import math
import re
from signal import Signals

_SIGNAL_NAMES = {each.value: each.name for each in Signals}


def as_text(raw: bytes) -> str:
    """What a program, a driver or a compiler wrote. Bytes that are not UTF-8 are spelled out."""
    return raw.decode(errors="backslashreplace")


def file_text(data: bytes) -> str:
    """A file as an editor saved it: UTF-8, UTF-16 or UTF-32, with any line ends."""
    text = data.decode(json.detect_encoding(data), "replace")
    return re.sub(r"(?<!\r)\r+\n|\r", "\n", text).lstrip("\ufeff").rstrip("\x1a\0")


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey or hide: escapes, line breaks, direction marks, stray bytes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else _spelled(c) for c in text)


def clipped(text: str, most: int) -> str:
    """Printable, and of at most that many of its characters, since a program's names can be of any length."""
    return printable(text if len(text) <= most else text[:most] + "…")


def _spelled(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # how Python carries a byte of a file name that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def workgroups(groups: tuple[int, ...], size: tuple[int, ...]) -> str:
    return f"{grid(groups)} workgroup{'s' * (grid(groups) != '1')} of {grid(size)}"


def signal_name(number: int) -> str:
    return _SIGNAL_NAMES.get(number, f"signal {number}")


def ending_text(code: int) -> str:
    """What a process did, by its return code, which is negative for a signal."""
    if code < 0:
        return f"was killed by {signal_name(-code)}"
    return f"exited with status {code}" if code else "exited"


def _scaled(value: float, units: tuple[str, ...], gap: str = " ") -> str:
    """Three significant digits, in steps of a thousand."""
    for unit in units:
        if abs(value) < 999.5 or unit == units[-1]:
            break
        value /= 1000
    decimals = 0 if unit == units[0] or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f}{gap}{unit}"


def duration(nanoseconds: float | None) -> str:
    return "-" if nanoseconds is None else _scaled(nanoseconds, ("ns", "µs", "ms", "s"))


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def rate(per_second: float, unit: str) -> str:
    return _scaled(per_second, tuple(f"{prefix}{unit}/s" for prefix in ("", "k", "M", "G", "T", "P")))


def hertz(value: float) -> str:
    return f"{value / 1e6:,.0f} MHz"


def number(count: int) -> str:
    """For narrow columns; JSON and --kernel have every digit."""
    return f"{count:,}" if count < 10_000_000 else _scaled(count, ("", "k", "M", "G", "T"), gap="")


def mean_count(mean: float) -> str:
    """Keeps the fraction, so that what only some frames draw does not round to 0."""
    if mean >= 9.95:
        return number(round(mean))
    return "<0.01" if 0 < mean < 0.005 else f"{round(mean, 2 if mean < 1 else 1):g}"


def percent(fraction: float | None, decimals: int = 0) -> str:
    if fraction is None:
        return "-"
    least = math.pow(10, -decimals)
    return f"<{least:.{decimals}f}%" if 0 < 100 * fraction < least / 2 else f"{100 * fraction:.{decimals}f}%"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def grid(sizes: tuple[int, ...] | None) -> str:
    if sizes is None:
        return "-"
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes = sizes[:-1]
    return "×".join(map(str, sizes))

"""Charts as text. Every meaning is carried by a character as well as by a colour."""

import math
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from vkpulse.text import clipped
from vkpulse.trace.tables import Floats

UNKNOWN = "·"
_BLOCKS = " ▁▂▃▄▅▆▇█"
# Braille dots from the bottom up, for the left and the right half of a cell.
_DOTS = np.array([[0, 0x40, 0x44, 0x46, 0x47], [0, 0x80, 0xA0, 0xB0, 0xB8]])
_BRAILLE = 0x2800
# Of the 256 colours, these can be read on dark and on light backgrounds.
_KERNEL_COLOURS = (39, 214, 77, 170, 203, 44, 142, 105, 211, 72, 173, 68)
_LONGEST_NAME = 200


def kernel_colour(number: int) -> str:
    return f"color({_KERNEL_COLOURS[number % len(_KERNEL_COLOURS)]})"


def shown(name: str) -> str:
    """The program's text, of a length that is cheap to lay out."""
    return clipped(name, _LONGEST_NAME)


def fitted(text: str, width: int) -> str:
    """Exactly `width` cells."""
    if width <= 0:
        return ""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def round_up(value: float, digits: Sequence[int]) -> int:
    """To one of these digits times a power of ten, for an axis."""
    decade = 10 ** math.floor(math.log10(max(value, 1)))
    return int(next(digit * decade for digit in (*digits, 10) if digit * decade >= value))


def resampled(values: Floats, count: int) -> Floats:
    """The mean over each of `count` equal parts; NaN where a part holds one."""

    def means(series: Floats) -> Floats:
        reached = np.interp(
            np.linspace(0, len(series), count + 1), np.arange(len(series) + 1), np.append([0], series.cumsum())
        )
        return np.asarray(np.round(np.diff(reached) * count / len(series), 9))

    return np.where(means(np.isnan(values).astype(float)) > 0, np.nan, means(np.nan_to_num(values)))


def latest(values: Floats, count: int) -> Floats:
    return np.concatenate([np.full(max(count - len(values), 0), np.nan), values[max(len(values) - count, 0) :]])


def block(fraction: float) -> str:
    """Anything above nothing shows."""
    return _BLOCKS[min(max(round(8 * fraction), 1), 8)] if fraction > 0 else " "


def sparkline(values: Floats) -> str:
    """Scaled to its own peak."""
    peak = max((value for value in values.tolist() if not math.isnan(value)), default=0) or 1
    return "".join(UNKNOWN if math.isnan(value) else block(0.87 * value / peak) for value in values.tolist())


def meter(fraction: float, width: int, colour: str) -> Text:
    filled = round(width * min(fraction, 1))
    return Text.assemble(("■" * filled, colour), ("·" * (width - filled), "bright_black"))


def bars(fractions: Floats, height: int) -> list[str]:
    """Upright bars, the top row first."""
    return ["".join(block(value * height - row) for value in fractions.tolist()) for row in reversed(range(height))]


def area(fractions: Floats, height: int, colours: Sequence[str]) -> list[Text]:
    """Two values to a cell, the top row first. Zero lies on the floor, and NaN is blank."""
    dots = np.where(np.isnan(fractions), 0, np.maximum(np.rint(np.nan_to_num(fractions) * 4 * height), 1)).astype(int)
    rows = []
    for row in reversed(range(height)):
        own = np.clip(dots - 4 * row, 0, 4)
        cells = (_DOTS[0, own[::2]] | _DOTS[1, own[1::2]]).tolist()
        colour = colours[(2 * row + 1) * len(colours) // (2 * height)]
        rows.append(Text("".join(chr(_BRAILLE + cell) if cell else " " for cell in cells), colour))
    return rows


def spread_out(left: str, right: str, width: int, middle: str = "") -> str:
    """The middle one is dropped where it does not fit."""
    room = width - cell_len(left) - cell_len(right)
    return left + (middle if cell_len(middle) + 2 <= room else "").center(max(room, 1)) + right


def beside(left: Sequence[Text], width: int, right: Sequence[Text]) -> list[Text]:
    rows = []
    for index in range(max(len(left), len(right))):
        row = Text.assemble(left[index]) if index < len(left) else Text()
        row.truncate(width, overflow="ellipsis", pad=True)
        rows.append(Text.assemble(row, right[index] if index < len(right) else ""))
    return rows

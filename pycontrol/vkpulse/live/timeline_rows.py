"""The rows of the timeline."""

import math
from itertools import groupby

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from vkpulse.live.analysis.lanes import CAUSES, Columns, Lanes
from vkpulse.live.drawing import block, fitted, kernel_colour, shown
from vkpulse.text import duration
from vkpulse.trace.tables import NONE, Ints

_FULL = 0.9  # a column this well covered is drawn as part of a bar
_SHORTEST_LABEL = 2
_SHORTEST_WITH_ELLIPSIS = 4
_NO_DETAIL = "no detail"
_TICK_SPACING = 12
_CAUSE_COLOURS = {"cpu": "yellow", "semaphore": "magenta", "barrier": "red", "display": "blue", "compiling": "cyan"}


def depth_of(columns: Columns) -> int:
    return max(*map(len, columns.kernels), 1)


def queue_rows(lanes: Lanes, columns: Columns, level: int, is_last: bool, height: int = 1) -> list[Text]:
    """Level 0 has all the queue's work, and each further one what overlaps with it."""
    rows = [Text() for _ in range(height)]
    cells = [_cell(columns, index, level, is_last) for index in range(len(columns.kernels))]
    for (fill, kernel, has_more), run in groupby(cells):
        width = len(list(run))
        colour = "dim" if kernel == NONE else kernel_colour(lanes.colours[kernel])
        name = _NO_DETAIL if kernel == NONE else ("+" if has_more else "") + shown(lanes.titles[kernel])
        is_labelled = fill == 1 and width >= (len(name) + 1 if kernel == NONE else _SHORTEST_LABEL)
        if width < _SHORTEST_WITH_ELLIPSIS:
            name = name[: width - 1]
        for index, row in enumerate(rows):
            if is_labelled:
                row.append("▏" + fitted("" if index else name, width - 1), f"reverse {colour}")
            elif isinstance(fill, str):
                row.append(fill * width, f"dim {colour}")
            else:
                row.append(block(fill * height - (height - 1 - index)) * width, colour)
    return rows


def _cell(columns: Columns, index: int, level: int, is_last: bool) -> tuple[float | str, int, bool]:
    """How full it is, or its shading; its kernel; and whether more kernels overlap there than have a row."""
    kernels, measured, estimated = columns.kernels[index], columns.measured[index], columns.estimated[index]
    if measured > 0 and measured >= estimated:
        fill = 1.0 if measured >= _FULL else float(measured + estimated)
        if fill < 1 and columns.measured[max(index - 1, 0) : index + 2].max() >= _FULL and not estimated:
            fill = round(fill)  # the end of a bar, rather than work too fine to see
        if level < len(kernels):
            return fill, kernels[level], is_last and len(kernels) > level + 1
        return (0 if level else fill), NONE, False
    if level:
        return 0, NONE, False
    if estimated > 0:
        return "▒", int(columns.likely[index]), False
    return ("░" if columns.possible[index] > 0 else 0), NONE, False


def overview_row(lanes: Lanes, start: int, length: int, width: int) -> Text:
    """Where the view lies in all the time that can be browsed."""
    whole = max(lanes.end - lanes.start, length)
    first = min((start - lanes.start) * width // whole, width - 1)
    size = min(max(length * width // whole, 1), width - first)
    return Text.assemble(
        ("─" * first, "bright_black"), ("━" * size, "cyan"), ("─" * (width - first - size), "bright_black")
    )


def bubble_row(lanes: Lanes, edges: Ints) -> Text:
    bubbles, row = lanes.bubbles, Text()
    for bubble, run in groupby(bubbles.at((edges[:-1] + edges[1:]) // 2).tolist()):
        width = len(list(run))
        if bubble == NONE:
            row.append(" " * width)
            continue
        cause, length = CAUSES[bubbles.what[bubble]], duration(int(bubbles.end[bubble] - bubbles.start[bubble]))
        labels = (f" {cause} {length} ", f"{cause} {length}", length, cause, "")
        label = next(label for label in labels if cell_len(label) <= max(width - 2, 0))
        row.append(f"╰{label.center(width - 2, '─')}╯" if width > 1 else "╵", _CAUSE_COLOURS[cause])
    return row


def ruler(length: int, width: int) -> str:
    """Round times from the left edge."""
    least = length * _TICK_SPACING / width
    decade = 10 ** math.floor(math.log10(max(least, 1)))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)
    text = ""
    for time in np.arange(0, length, step).tolist():
        figure, _, unit = duration(time).partition(" ")
        label, column = f"╷{float(figure):g} {unit}" if time else "╷0", time * width // length
        if column + len(label) <= width:
            text = text.ljust(column) + label
    return text

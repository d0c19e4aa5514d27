"""Each queue's work in time: its kernels, what overlaps, and the bubbles between."""

from itertools import groupby

import numpy as np
from rich.cells import cell_len
from rich.text import Text
from textual import events

from vkpulse.analysis.idle import REASONS
from vkpulse.live.analysis.lanes import Columns, Lanes, Spans, columns_of
from vkpulse.live.canvas import Pane
from vkpulse.live.drawing import block, fitted, kernel_colour, round_up, shown
from vkpulse.live.state import Scene
from vkpulse.text import duration
from vkpulse.trace.tables import NONE, Ints

_GUTTER = 7
_FIRST_BATCHES = 2  # in view until the user zooms
_SHORTEST_VIEW = 200
_DEEPEST = 4


class Timeline(Pane):
    """Until it is moved, it shows the latest submit that was timed in detail."""

    TAB = "Timeline"

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._length: int | None = None
        self._start: int | None = None
        self._bubbles_visited = 0

    def window(self) -> tuple[int, int]:
        """The start and the length of the time in view."""
        if not (lanes := self._lanes()):
            return 0, 1
        longest = max(lanes.end - lanes.start, _SHORTEST_VIEW)
        length = min(self._length or _FIRST_BATCHES * lanes.rhythm, longest)
        length = max(length, _SHORTEST_VIEW)
        start = self._start
        if start is None:
            start = int(lanes.detailed.start[-1]) - length // 20 if len(lanes.detailed.start) else lanes.end
        return max(min(start, lanes.end - length), lanes.start), length

    def zoom(self, factor: float) -> None:
        start, length = self.window()
        self._length = round(length * factor)
        self._length = self.window()[1]
        if self._start is not None:
            self._start = start + (length - self._length) // 2
        self.redraw()

    def pan(self, views: float) -> None:
        start, self._length = self.window()
        self._start = start + round(views * self._length)
        self.redraw()

    def follow(self) -> None:
        self._start, self._bubbles_visited = None, 0
        self.redraw()

    def go_to_bubble(self) -> None:
        """The longest, and then each shorter one."""
        if (lanes := self._lanes()) and len(lanes.bubbles.start):
            order = np.argsort(lanes.bubbles.start - lanes.bubbles.end, kind="stable")
            self._frame(lanes.bubbles, int(order[self._bubbles_visited % len(order)]), margin=0.5)
            self._bubbles_visited += 1

    def go_to_timed(self) -> None:
        """The submit before this one that was timed in detail."""
        if (lanes := self._lanes()) and len(lanes.detailed.start):
            earlier = 0 if self._start is None else int(lanes.detailed.start.searchsorted(self.window()[0]))
            self._frame(lanes.detailed, earlier - 1, margin=0.05)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.zoom(0.5)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.zoom(2)

    def captions(self) -> tuple[Text, str]:
        if not self._lanes():
            return self.heading(), ""
        start, length = self.window()
        legend = "█ timed  ▒ untimed, estimated  ░ may have run"
        return self.heading(f"{duration(length)} from {start / 1e9:.4f} s"), legend

    def draw(self, width: int, height: int) -> list[Text]:
        if not (lanes := self._lanes()) or width <= _GUTTER:
            return [Text("No work yet.", "dim")]
        start, length = self.window()
        edges = start + np.arange(width - _GUTTER + 1) * length // (width - _GUTTER)
        room = max(height - 2, 1)
        queues = [(lane.queue, columns_of(lane, edges)) for lane in lanes.queues]
        if len(queues) > room:
            queues = [(queue, columns) for queue, columns in queues if (columns.measured + columns.possible).any()]
        hidden = len(queues) - room + 1 if len(queues) > room else 0
        queues = queues[: len(queues) - hidden]

        spare = room - len(queues) - bool(hidden)
        depths = []
        for _, columns in queues:
            depths.append(min(depth_of(columns), _DEEPEST, spare + 1))
            spare -= depths[-1] - 1
        is_thick = spare > len(queues)
        spare -= is_thick * len(queues)

        rows = [("", Text(ruler(length, width - _GUTTER), "dim"))]
        for (queue, columns), depth in zip(queues, depths, strict=True):
            name = f"q{queue.family}.{queue.index}"
            rows += zip((name, ""), queue_rows(lanes, columns, 0, depth == 1, 1 + is_thick), strict=False)
            rows += [(" with", queue_rows(lanes, columns, level, level == depth - 1)[0]) for level in range(1, depth)]
        if hidden:
            rows.append(("", Text(f"{hidden} more queues; z makes room", "dim")))
        rows.append(("idle", bubble_row(lanes, edges)))
        if spare:
            rows += [*[("", Text())] * (spare - 1), ("view", overview_row(lanes, start, length, width - _GUTTER))]
        return [
            Text.assemble((label.ljust(_GUTTER), "bold" if label[:1] == "q" else "dim"), row) for label, row in rows
        ]

    def _lanes(self) -> Lanes | None:
        device = self.scene.device
        return device.lanes if device and device.lanes.queues else None

    def _frame(self, spans: Spans, row: int, margin: float) -> None:
        length = int(spans.end[row] - spans.start[row])
        self._start, self._length = int(spans.start[row]) - round(margin * length), round((1 + 2 * margin) * length)
        self.redraw()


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
        cause, length = REASONS[bubbles.what[bubble]], duration(int(bubbles.end[bubble] - bubbles.start[bubble]))
        labels = (f" {cause} {length} ", f"{cause} {length}", length, cause, "")
        label = next(label for label in labels if cell_len(label) <= max(width - 2, 0))
        row.append(f"╰{label.center(width - 2, '─')}╯" if width > 1 else "╵", _CAUSE_COLOURS[cause])
    return row


def ruler(length: int, width: int) -> str:
    """Round times from the left edge."""
    step = round_up(length * _TICK_SPACING / width, (1, 2, 5))
    text = ""
    for time in np.arange(0, length, step).tolist():
        figure, _, unit = duration(time).partition(" ")
        label, column = f"╷{float(figure):g} {unit}" if time else "╷0", time * width // length
        if column + len(label) <= width:
            text = text.ljust(column) + label
    return text

"""The kernel table."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.message import Message

from vkpulse.analysis.phase import matches
from vkpulse.live.analysis.figures import KernelFigures
from vkpulse.live.canvas import Canvas
from vkpulse.live.charts import rate_text
from vkpulse.live.drawing import fitted, kernel_colour, latest, meter, resampled, shown, sparkline
from vkpulse.live.state import Scene
from vkpulse.text import duration

_SHORTEST_NAME = 16
_SHORTEST_SPARKLINE = 8
_LONGEST_SPARKLINE = 40
_LONGEST_BAR = 20


@dataclass(frozen=True)
class Column:
    name: str
    width: int
    needs: int  # the table's width from which it is shown
    value: Callable[[KernelFigures], float | None]  # to sort by

    def text(self, kernel: KernelFigures) -> str:
        """The report's own cell, but for the rate, which only a live run has."""
        if self.name != "per s":
            return kernel.cells[self.name]
        return ("≤" if kernel.result.maybe_skipped and (kernel.rate or 0) > 0 else "") + rate_text(kernel.rate)


COLUMNS = (
    Column("share", 8, 0, lambda k: k.result.share),
    Column("count", 10, 0, lambda k: k.result.count),
    Column("per s", 9, 96, lambda k: k.rate),
    Column("first", 9, 126, lambda k: k.result.first),
    Column("median", 9, 0, lambda k: k.result.median),
    Column("worst", 9, 72, lambda k: k.result.worst),
    Column("total", 10, 62, lambda k: k.result.total),
    Column("compile", 10, 144, lambda k: k.result.compile),
    Column("local size", 10, 160, lambda k: math.prod(k.result.kernel.summary.workgroup_size or [0])),
)
_BY_NAME = "kernel"


class KernelTable(Canvas):
    class Selected(Message):
        """The cursor is on another kernel."""

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self.pattern = ""
        self.sorted_by = "share"
        self.reversed = False
        self.rows: list[KernelFigures] = []
        self._chosen: str | None = None  # until the user picks one, the cursor stays on the first row
        self._top = 0
        self._headings: list[tuple[int, str]] = []  # where each ends

    @property
    def selected(self) -> KernelFigures | None:
        return self.rows[self._cursor()] if self.rows else None

    def redraw(self) -> None:
        kernels = self.scene.device.kernels if self.scene.device else []
        self.rows = self._sorted([kernel for kernel in kernels if self._passes(kernel)])
        super().redraw()

    def move(self, rows: int) -> None:
        if self.rows:
            self._chosen = self.rows[min(max(self._cursor() + rows, 0), len(self.rows) - 1)].result.kernel.id
            self._changed()

    def filter(self, pattern: str) -> None:
        self.pattern = pattern
        self._changed()

    def sort_by_next(self) -> None:
        names = [*(column.name for column in self._columns(self.size.width)), _BY_NAME]
        self.sort_by(names[(names.index(self.sorted_by) + 1) % len(names)] if self.sorted_by in names else names[0])

    def sort_by(self, name: str) -> None:
        """The same column again turns the order round."""
        self.sorted_by, self.reversed = name, name == self.sorted_by and not self.reversed
        self._changed()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if at.y:
            self.move(self._top + at.y - 1 - self._cursor())
        elif name := next((name for end, name in self._headings if at.x < end), None):
            self.sort_by(name)

    def on_mouse_scroll_down(self) -> None:
        self.move(1)

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)

    def captions(self) -> tuple[Text, str]:
        figures, device = self.scene.update.figures, self.scene.device
        title = Text("Kernels")
        if not figures or not device:
            return title, ""
        title.append(f" {self._cursor() + bool(self.rows)}/{len(self.rows)}", "not bold")
        if self.pattern:
            title.append(f" matching {shown(self.pattern)}, of {len(device.kernels)}", "yellow")
        scope = "whole run" if figures.whole_run else f"over {duration(figures.end - figures.start)}"
        if figures.counts_start_earlier:
            scope = f"counts since launch, times {scope}"
        return title, "~ estimated · " * any("~" in row.mark + row.cells["median"] for row in self.rows) + scope

    def draw(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            return [Text("No kernel matches. Esc clears the filter." if self.pattern else "No kernel has run.", "dim")]
        columns = self._columns(width)
        room = width - 3 - sum(column.width for column in columns) - _SHORTEST_SPARKLINE - 2
        longest = max(cell_len(shown(kernel.result.title)) for kernel in self.rows)
        name_width = max(min(max(longest, _SHORTEST_NAME), room), 4)
        spare = max(room - name_width, 0)
        bar_width = min(spare // 2, _LONGEST_BAR) if spare >= 12 else 0
        spark_width = min(_SHORTEST_SPARKLINE + spare - bar_width, _LONGEST_SPARKLINE)
        name_width += spare - bar_width - (spark_width - _SHORTEST_SPARKLINE)

        header = Text.assemble("   ", self._heading(_BY_NAME, name_width + bar_width, "<"))
        self._headings = [(header.cell_len, _BY_NAME)]
        for column in columns:
            header.append(self._heading(column.name, column.width, ">"))
            self._headings.append((header.cell_len, column.name))
        header.append("  GPU time" if self.scene.whole_run else f"  last {spark_width} s", "dim")

        cursor, visible = self._cursor(), max(height - 1, 1)
        self._top = max(min(self._top, cursor, len(self.rows) - visible), cursor - visible + 1, 0)
        lines = [header]
        for index, kernel in enumerate(self.rows[self._top : self._top + visible], self._top):
            colour = kernel_colour(kernel.colour)
            activity = (resampled if self.scene.whole_run else latest)(kernel.activity, spark_width)
            lines.append(
                Text.assemble(
                    "▸" if index == cursor else " ",
                    ("■ ", colour),
                    (fitted(shown(kernel.result.title), name_width), "bold" if index == cursor else ""),
                    Text.assemble(" ", meter(kernel.result.share or 0, bar_width - 1, colour)) if bar_width else "",
                    ("".join(c.text(kernel).rjust(c.width) for c in columns), "bold" if index == cursor else ""),
                    "  ",
                    (sparkline(activity), colour),
                )
            )
            if index == cursor:
                lines[-1].stylize("reverse", 3, 3 + len(fitted(shown(kernel.result.title), name_width)))
        return lines

    def _heading(self, name: str, width: int, align: str) -> Text:
        if name != self.sorted_by:
            return Text(f"{name:{align}{width}}", "dim")
        arrow = "▴" if self.reversed != (name == _BY_NAME) else "▾"
        return Text(f"{name + arrow if align == '<' else arrow + name:{align}{width}}", "bold")

    def _columns(self, width: int) -> list[Column]:
        return [c for c in COLUMNS if c.needs <= width and not (c.name == "per s" and self.scene.whole_run)]

    def _cursor(self) -> int:
        return next((index for index, row in enumerate(self.rows) if row.result.kernel.id == self._chosen), 0)

    def _passes(self, kernel: KernelFigures) -> bool:
        pattern, definition = self.pattern.lower(), kernel.result.kernel
        names = [name.lower() for name in (kernel.result.title, *definition.other_names)]
        by_id = len(pattern) > 2 and definition.id.startswith(pattern.removeprefix("#"))
        return by_id or any(pattern in name or matches(name, pattern) for name in names)

    def _sorted(self, kernels: list[KernelFigures]) -> list[KernelFigures]:
        if self.sorted_by == _BY_NAME:
            return sorted(kernels, key=lambda kernel: kernel.result.title.lower(), reverse=self.reversed)
        value = next(column.value for column in COLUMNS if column.name == self.sorted_by)
        return sorted(kernels, key=lambda kernel: (value(kernel) or 0, kernel.result.count), reverse=not self.reversed)

    def _changed(self) -> None:
        self.redraw()
        self.post_message(self.Selected())

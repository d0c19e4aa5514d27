"""The list of running programs, from which the user picks one."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Footer

from vkpulse.live.app import BaseApp
from vkpulse.live.drawing import fitted, shown
from vkpulse.target.discovery import RunningProgram

HOW_TO_START = (
    "Start one with 'vkpulse top -- APP', or with VKPULSE=1 after 'vkpulse install'.",
    "'vkpulse doctor PID' says why a running program is not here.",
)


def command_line(program: RunningProgram) -> str:
    return shown(" ".join(program.command))


class ProgramList(Widget):
    ALLOW_SELECT = False
    programs: Sequence[RunningProgram] = ()
    cursor = 0

    def render_line(self, y: int) -> Strip:
        segments = Text.assemble(self._line(y)).render(self.app.console)
        return Strip(segments).adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def row_at(self, y: int) -> int:
        return y - 1 + max(self.cursor - self.size.height + 2, 0)

    def _line(self, y: int) -> Text:
        if not self.programs:
            lines = [Text("No program is running with the layer. They appear here as they start.", "bold"), Text()]
            lines += map(Text, HOW_TO_START)
            return Text.assemble(" ", lines[y]) if y < len(lines) else Text()
        if y == 0:
            return Text(f"{'pid':>9}  command", "dim")
        if (row := self.row_at(y)) >= len(self.programs):
            return Text()
        program, chosen = self.programs[row], row == self.cursor
        line = f"{'▸' if chosen else ' '}{program.pid:>8}  {command_line(program)}"
        return Text(fitted(line, self.size.width), "bold reverse" if chosen else "")


class Picker(BaseApp[RunningProgram]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c,escape", "quit", "quit", key_display="q"),
        Binding("down,j", "move(1)", "choose", key_display="↑↓"),
        Binding("up,k", "move(-1)", show=False),
        Binding("enter", "pick", "watch", key_display="enter"),
    ]

    def __init__(self, find: Callable[[], Sequence[RunningProgram]]) -> None:
        super().__init__()
        self._find = find
        self._list = ProgramList(id="programs")
        self._list.border_title = "vkpulse: running programs"

    def compose(self) -> ComposeResult:
        yield self._list
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.look_again()
        self.set_interval(1, self.look_again)

    def look_again(self) -> None:
        chosen, self._list.programs = self._chosen(), self._find()
        self._list.cursor = self._list.programs.index(chosen) if chosen in self._list.programs else 0
        self._list.refresh()

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self._list)
        if at and at.y and (row := self._list.row_at(at.y)) < len(self._list.programs):
            self.exit(self._list.programs[row])

    def action_move(self, rows: int) -> None:
        self._list.cursor = max(min(self._list.cursor + rows, len(self._list.programs) - 1), 0)
        self._list.refresh()

    def action_pick(self) -> None:
        if chosen := self._chosen():
            self.exit(chosen)

    def _chosen(self) -> RunningProgram | None:
        return self._list.programs[self._list.cursor] if self._list.programs else None

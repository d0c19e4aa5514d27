"""The live view: what each key does, and what becomes of the news from a program."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Static

from vkpulse.live.app import BaseApp
from vkpulse.live.canvas import Canvas, Pane, Panes, ScrollingPane
from vkpulse.live.charts import BusyChart, SubmitChart
from vkpulse.live.counters import Counters
from vkpulse.live.detail import Detail
from vkpulse.live.dialogs import FittingFooter, Help, Prompt
from vkpulse.live.explanations import Explanations
from vkpulse.live.frames import Frames, Memory
from vkpulse.live.launched import Output
from vkpulse.live.lines import Lines
from vkpulse.live.registers import Registers
from vkpulse.live.replacements import Replacements
from vkpulse.live.state import Activity, Explained, News, Notice, Scene, Source, Update
from vkpulse.live.summary import Finding, Notes, StatusLine
from vkpulse.live.table import KernelTable
from vkpulse.live.timeline import Timeline
from vkpulse.text import printable
from vkpulse.trace.tables import Mode

_TALL = 38
_SECONDS_TO_CONFIRM = 4
_SECONDS_TO_READ = 20
_MODES: dict[Mode, str] = {
    "auto": "samples, within the overhead budget",
    "barriers": "every span between the program's barriers",
    "each": "every execution alone, which serialises work that overlaps",
}


class View(BaseApp[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-medium"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (22, "-normal"), (_TALL, "-tall"), (48, "-very-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "leave", "quit", key_display="q"),
        Binding("question_mark", "help", "help"),
        Binding("e", "explain", "explain"),
        Binding("c", "capture", "capture"),
        Binding("p,space", "pause", "pause", key_display="p"),
        Binding("r", "reset", "reset"),
        Binding("t", "timing", "timing"),
        # With priority, the prompt opens before keys that came in the same packet are handed out.
        Binding("w", "save", "save", priority=True),
        Binding("s", "sort", "sort"),
        Binding("slash", "filter", "filter", priority=True),
        Binding("tab", "pane(1)", "pane", priority=True),
        Binding("g", "gpu", "GPU"),
        Binding("plus,equals_sign", "zoom(0.5)", "zoom", key_display="+-"),
        Binding("right,l", "pan(0.25)", "move", key_display="←→"),
        Binding("b", "bubble", "bubble"),
        Binding("z", "enlarge", "enlarge"),
        Binding("i", "probe", "lines"),
        *(
            Binding(keys, action, show=False, priority=keys == "shift+tab")
            for keys, action in {
                "S": "reverse",
                "escape": "clear",
                "shift+tab": "pane(-1)",
                "minus": "zoom(2)",
                "left,h": "pan(-0.25)",
                "n": "timed",
                "up,k": "move(-1)",
                "down,j": "move(1)",
                "pageup": "page(-1)",
                "pagedown": "page(1)",
                "home": "page(-100000)",
                "end": "page(100000)",
                "left_square_bracket": "output(1)",
                "right_square_bracket": "output(-1)",
            }.items()
        ),
    ]

    class Posted(Message):
        def __init__(self, news: News) -> None:
            super().__init__()
            self.news = news

    def __init__(self, first: Update, source: Source | None = None) -> None:
        super().__init__()
        self.latest = first
        self.scene = scene = Scene(first)
        self._source = source
        self._confirming: tuple[object, float] = (None, 0)
        self.table, self.timeline = KernelTable(scene, "kernels"), Timeline(scene, "timeline")
        self.output = Output(scene, "output")
        panes: list[Pane] = [self.timeline, Detail(scene, "detail"), Notes(scene, "notes")]
        if source and source.launched:
            panes.insert(2, self.output)
        self._lines = Lines(scene, "lines")
        self._explanations = Explanations(scene, "explain")
        panes += [self._explanations, self._lines, Replacements(scene, "edit"), Registers(scene, "isa")]
        panes += [Frames(scene, "frames"), Memory(scene, "memory"), Counters(scene, "counters")]
        self._panes = Panes(panes, scene)
        self._prompt = Prompt(id="prompt")
        self._activity = Static(id="activity", markup=False)
        self._offered: list[bool] = []  # laying the footer out again costs more than a whole update

    def compose(self) -> ComposeResult:
        yield StatusLine(self.scene, "status")
        yield Finding(self.scene, "finding")
        yield Horizontal(BusyChart(self.scene, "busy"), SubmitChart(self.scene, "submits"), id="charts")
        yield self.table
        yield from self._panes.all
        yield self._activity
        yield FittingFooter(compact=True)
        yield self._prompt

    def on_mount(self) -> None:
        self._arrange()
        if self._source:
            self._source.start(lambda news: self.post_message(self.Posted(news)))

    def on_resize(self) -> None:
        self.call_later(self._arrange)

    def on_view_posted(self, message: Posted) -> None:
        if isinstance(news := message.news, BaseException):
            self._fail(news)
            return
        if isinstance(news, Notice):
            self.notify(
                printable(news.text),
                severity="error" if news.is_failure else "information",
                timeout=_SECONDS_TO_READ if news.lasts else None,
                markup=False,
            )
            return
        if isinstance(news, Activity):
            self._activity.update(printable(news.text))
            self._activity.display = bool(news.text)
            return
        if isinstance(news, Explained):
            self._explanations.add(news.kernel_id, news.explanation)
            if self._panes.chosen is self._explanations:
                self.screen_stack[0].add_class("enlarged")
            self._arrange()
            return
        earlier, self.latest = self.latest, news
        if news.exit_status is not None and earlier.exit_status is None and not news.figures:
            self._choose(self.output)
        # A paused view holds its figures, but still says what became of the program.
        self._show(update=replace(news, figures=self.scene.update.figures) if self.scene.paused else news)
        if self._panes.take_in(self.scene):
            self._arrange()

    def on_kernel_table_selected(self) -> None:
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Also decides what the footer lists."""
        figures = self.scene.update.figures
        if action in ("pane", "save", "filter") and (self._prompt.display or isinstance(self.screen, Help)):
            return False
        if action in ("pause", "reset", "timing", "save"):
            return self._source is not None and (action == "save" or self.scene.paused or not self._is_over())
        if action == "capture":
            return self._source is not None
        return action != "gpu" or bool(figures and len(figures.devices) > 1)

    def action_leave(self) -> None:
        ends_program = self._source and self._source.launched and self.latest.exit_status is None
        if not ends_program or self._confirmed("leave", "Press q again to end the program and quit."):
            self.exit()

    def action_pause(self) -> None:
        if self.scene.paused:
            self.timeline.follow()
        self._show(paused=not self.scene.paused, update=self.latest if self.scene.paused else self.scene.update)

    def action_reset(self) -> None:
        if self._source:
            self._source.reset()
            if self.scene.paused:
                self.action_pause()

    def action_timing(self) -> None:
        modes = get_args(Mode)
        if self._source and self.latest.link == "connected" and self.latest.timing in modes:
            mode = modes[(modes.index(self.latest.timing) + 1) % len(modes)]
            self._source.set_timing(mode)
            self.latest = replace(self.latest, timing=mode)
            self.clear_notifications()
            self.notify(f"Timing {mode}: {_MODES[mode]}.", markup=False)
        else:
            self.notify("No program is connected.", severity="warning")

    def action_save(self) -> None:
        self._prompt.ask("Save trace as", time.strftime("vkpulse-%Y%m%d-%H%M%S.vkp"), on_enter=self._save)

    def action_capture(self) -> None:
        if self._source and self.scene.kernel and self.latest.link in ("connected", "lost"):
            self._source.capture(self.scene.kernel.result.kernel)
        else:
            self.notify("Captures need a running program, and one of its kernels.", severity="warning")

    def action_explain(self) -> None:
        kernel = self.scene.kernel.result.kernel if self.scene.kernel else None
        if self._source and kernel and kernel.kind == "dispatch" and self.latest.link in ("connected", "lost"):
            self._source.explain(kernel)
        self._choose(self._explanations)

    def action_probe(self) -> None:
        if self._source and self.scene.kernel and self.latest.link in ("connected", "lost"):
            self._source.probe(self.scene.kernel.result.kernel)
        elif not self._panes.offers(self._lines):
            self.notify("Measuring lines needs a running program, and one of its kernels.", severity="warning")
            return
        self._choose(self._lines)

    def action_filter(self) -> None:
        self._prompt.ask("Filter", self.table.pattern, on_edit=self.table.filter)

    def action_clear(self) -> None:
        self.table.filter("")

    def action_sort(self) -> None:
        self.table.sort_by_next()

    def action_reverse(self) -> None:
        self.table.sort_by(self.table.sorted_by)

    def action_move(self, rows: int) -> None:
        self.table.move(rows)

    def action_page(self, pages: int) -> None:
        self.table.move(pages * max(self.table.size.height - 1, 1))

    def action_gpu(self) -> None:
        self._show(gpu=self.scene.gpu + 1)

    def action_pane(self, step: int) -> None:
        self._choose(self._panes.next(step))

    def action_enlarge(self) -> None:
        self.screen.toggle_class("enlarged")
        self._arrange()

    def action_zoom(self, factor: float) -> None:
        self._reveal_timeline(hold=False).zoom(factor)

    def action_pan(self, views: float) -> None:
        self._reveal_timeline().pan(views)

    def action_bubble(self) -> None:
        self._reveal_timeline().go_to_bubble()

    def action_timed(self) -> None:
        self._reveal_timeline().go_to_timed()

    def action_output(self, pages: float) -> None:
        if isinstance(chosen := self._panes.chosen, ScrollingPane):
            chosen.scroll_back(pages)
        elif self._panes.offers(self.output):
            self._choose(self.output)
            self.output.scroll_back(pages)

    def action_help(self) -> None:
        self.push_screen(Help())

    def _fail(self, error: BaseException) -> None:
        """The reader has stopped. Its error is for the command to print, unless figures or a program would be lost."""
        if self.latest.figures or (self._source and self._source.launched):
            self.latest = replace(self.latest, link="lost", problem=f"Reading stopped: {error}")
            self._show(update=self.latest)
        else:
            self.exit()

    def _is_over(self) -> bool:
        return self.latest.link == "ended"

    def _save(self, name: str) -> None:
        if not self._source or not name.strip():
            return
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's raises on an unknown user
        if os.path.lexists(path) and not self._confirmed(path, f"{printable(name)} exists. Enter again replaces it."):
            self._prompt.ask("Save trace as", name, on_enter=self._save)
        else:
            self._source.save(path)

    def _confirmed(self, what: object, question: str) -> bool:
        asked, when = self._confirming
        if asked == what and time.monotonic() - when < _SECONDS_TO_CONFIRM:
            return True
        self._confirming = what, time.monotonic()
        self.notify(question, severity="warning", timeout=_SECONDS_TO_CONFIRM, markup=False)
        return False

    def _reveal_timeline(self, hold: bool = True) -> Timeline:
        if not self.timeline.display:
            self._choose(self.timeline)
        if hold and self.latest.link == "connected" and not self.scene.paused:
            self.action_pause()
        return self.timeline

    def _choose(self, pane: Pane) -> None:
        self._panes.choose(pane)
        self._arrange()

    def _arrange(self) -> None:
        is_enlarged = self.screen_stack[0].has_class("enlarged")
        self._panes.arrange(has_room_for_two=self.size.height >= _TALL and not is_enlarged)
        self._show()

    def _show(self, update: Update | None = None, paused: bool | None = None, gpu: int | None = None) -> None:
        earlier = self.scene
        scene = Scene(update or earlier.update, earlier.paused if paused is None else paused, gpu or earlier.gpu)
        self.table.show(scene)
        self.scene = replace(scene, kernel=self.table.selected)
        for canvas in self.screen_stack[0].query(Canvas):
            if canvas is not self.table and canvas.display:
                canvas.show(self.scene)
        offered = [self.check_action(action, ()) for action in ("pause", "gpu")]
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

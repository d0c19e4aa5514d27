"""The base classes of the view's widgets, and the tabs that choose among the panes."""

from rich.text import Text
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from vkpulse.live.drawing import shown
from vkpulse.live.state import Scene


class Canvas(Widget):
    """Draws lines of text from the scene, and only while it is on screen. It reads nothing as markup."""

    ALLOW_SELECT = False

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(id=id)
        self.scene = scene
        self._lines: list[Text] = []
        self._drawn_at: Size | None = None

    def draw(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def captions(self) -> tuple[Text | str, Text | str]:
        """For the top and the bottom of its border."""
        return "", ""

    def show(self, scene: Scene) -> None:
        self.scene = scene
        self.redraw()

    def redraw(self) -> None:
        self._drawn_at = None
        self.border_title, self.border_subtitle = (
            Content.from_rich_text(Text.assemble(caption)) for caption in self.captions()
        )
        self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if self._drawn_at != self.size:
            self._lines, self._drawn_at = self.draw(width, height), self.size
        if y >= len(self._lines):
            return Strip.blank(width, self.rich_style)
        # Text.render leaves out the style of a text that has no spans.
        segments = Text.assemble(self._lines[y]).render(self.app.console)
        return Strip(segments).adjust_cell_length(width).apply_style(self.rich_style)

    def wrapped(self, text: Text, width: int) -> list[Text]:
        return list(text.wrap(self.app.console, max(width, 1), overflow="fold"))


class Pane(Canvas):
    """One of the panes below the table. Their titles are the tabs that choose among them."""

    TAB = ""
    tabs: tuple[str, ...] = ()

    def has_content(self, scene: Scene) -> bool:
        """Until it first does, it has no tab."""
        return True

    def captions(self) -> tuple[Text | str, Text | str]:
        return self.heading(), ""

    def heading(self, subject: str = "") -> Text:
        names = [Text(f" {tab} ", "bold reverse" if tab == self.TAB else "not bold dim") for tab in self.tabs]
        tabs = Text.assemble(*names) if len(names) > 1 else Text(self.TAB, "bold")
        return Text.assemble(tabs, (f" {subject}" if subject else "", "not bold"))


class ScrollingPane(Pane):
    """Holds more lines than fit."""

    def scroll_back(self, pages: float) -> None:
        raise NotImplementedError

    def on_mouse_scroll_up(self) -> None:
        self.scroll_back(0.5)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_back(-0.5)

    def captions(self) -> tuple[Text, str]:
        kernel = self.scene.kernel
        return self.heading(shown(kernel.result.title) if kernel else ""), "[ ] scroll"


class Panes:
    """The first is chosen at the start. It needs no tab where there is room to show it beside the chosen one."""

    def __init__(self, panes: list[Pane], scene: Scene) -> None:
        self.all = panes
        self.chosen = panes[0]
        self._unneeded = [pane for pane in panes if not pane.has_content(scene)]
        self._tabs = [pane for pane in panes if pane not in self._unneeded]

    def offers(self, pane: Pane) -> bool:
        return pane in self.all and pane not in self._unneeded

    def choose(self, pane: Pane) -> None:
        self.chosen = pane
        if pane in self._unneeded:
            self._unneeded.remove(pane)

    def next(self, step: int) -> Pane:
        return self._tabs[(self._tabs.index(self.chosen) + step) % len(self._tabs)]

    def take_in(self, scene: Scene) -> bool:
        """Offers those that now have something to show, and says whether there are any."""
        before, self._unneeded = self._unneeded, [pane for pane in self._unneeded if not pane.has_content(scene)]
        return before != self._unneeded

    def arrange(self, *, has_room_for_two: bool) -> None:
        self._tabs = tabs = [pane for pane in self.all[int(has_room_for_two) :] if self.offers(pane)]
        if self.chosen not in tabs:
            self.chosen = tabs[0]
        for pane in self.all:
            pane.tabs = tuple(tab.TAB for tab in tabs) if pane in tabs else ()
            pane.display = pane is self.chosen or (pane not in tabs and self.offers(pane))
            pane.set_class(pane is self.chosen, "chosen")

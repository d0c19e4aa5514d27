"""The base of the view's widgets."""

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

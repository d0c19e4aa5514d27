"""The verdicts on an edit of the selected kernel."""

from rich.text import Text

from vkpulse.features.replace.report import details, finding, method, table
from vkpulse.live.canvas import ScrollingPane
from vkpulse.live.state import Scene
from vkpulse.render.page import table_lines
from vkpulse.text import printable

_NOTHING = "No edit has been tried for this kernel. 'vkpulse run --replace' does that, also with --connect."


class Replacements(ScrollingPane):
    TAB = "Edit"
    _top = 0

    def has_content(self, scene: Scene) -> bool:
        return bool(scene.device and any(own.result.replacements for own in scene.device.kernels))

    def scroll_back(self, pages: float) -> None:
        self._top = max(self._top - round(pages * max(self.size.height - 1, 1)), 0)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        kernel = self.scene.kernel.result if self.scene.kernel else None
        if not kernel or not (results := kernel.replacements):
            return self.wrapped(Text(_NOTHING, "dim"), width)
        lines = self.wrapped(Text(printable(finding(kernel, results)), "bold"), width)
        lines += table_lines(*table(results), width)
        for note in (*details(results), " ".join(method(results))):
            lines += self.wrapped(Text(printable(note), "dim"), width)
        self._top = min(self._top, max(len(lines) - height, 0))
        return lines[self._top :]

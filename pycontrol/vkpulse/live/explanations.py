"""Why the selected kernel is slow, as `explain` says it."""

import io

from rich.text import Text

from vkpulse.features.explain.results import Explanation
from vkpulse.features.explain.text import show_explanation
from vkpulse.features.profile.next_steps import look_into
from vkpulse.features.profile.results import KernelResult
from vkpulse.live.canvas import ScrollingPane
from vkpulse.live.state import Scene
from vkpulse.render.page import Page

_SHARED = "If the program used this GPU meanwhile, the times and the limit may be off. The counts are not."
_HOW = "The key e explains it under 'vkpulse top --capture snapshot', or with VKPULSE_CAPTURE=snapshot. Or run:"


class _Screen(io.StringIO):
    encoding = "utf-8"


class Explanations(ScrollingPane):
    TAB = "Explain"

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._found: dict[str, Explanation] = {}  # by kernel id
        self._subject: tuple[str, int] | None = None  # the kernel and the width of the rows
        self._rows: list[Text] = []
        self._top = 0

    def add(self, kernel_id: str, explanation: Explanation) -> None:
        self._found[kernel_id], self._subject = explanation, None

    def has_content(self, scene: Scene) -> bool:
        return bool(self._found)

    def scroll_back(self, pages: float) -> None:
        self._top = max(self._top - round(pages * max(self.size.height - 1, 1)), 0)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not self.scene.kernel:
            return [Text("No kernel is selected.", "dim")]
        result = self.scene.kernel.result
        if (subject := (result.kernel.id, width)) != self._subject:
            self._subject, self._rows, self._top = subject, self._lay_out(result, width), 0
        self._top = min(self._top, max(len(self._rows) - height, 0))
        return self._rows[self._top :]

    def _lay_out(self, result: KernelResult, width: int) -> list[Text]:
        page = Page(_Screen(), width=width)
        if explanation := self._found.get(result.kernel.id):
            page.paragraph(_SHARED, "dim")
            show_explanation(page, explanation)
            page.gap()
            page.paragraph("Next: press c to save a snapshot, on which 'vkpulse bench' tries your edits.", "dim")
        elif result.kernel.kind == "dispatch":
            page.paragraph(f"It has not been explained yet. {_HOW}", "dim")
            page.suggest(look_into(result))
        else:
            page.paragraph("Only compute kernels can be explained.", "dim")
        return page.lines

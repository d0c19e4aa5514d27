"""The selected kernel's line profile: what was found, and its source with heat."""

from rich.text import Text

from vkpulse.features.lines.results import LineProfile
from vkpulse.features.lines.text import finding, heading, latency, listing, method, tables
from vkpulse.live.canvas import ScrollingPane
from vkpulse.live.state import Scene
from vkpulse.render.page import table_lines
from vkpulse.text import printable

_NOTHING = "Its lines have not been measured. In a program under 'vkpulse top --lines', the key i does that."


class Lines(ScrollingPane):
    TAB = "Lines"

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._top: int | None = None  # None keeps the hottest line in the middle
        self._first_shown = 0
        self._subject: tuple[object, LineProfile | None, int] = (None, None, 0)
        self._rows: list[Text] = []
        self._source_rows = self._hottest = 0

    def has_content(self, scene: Scene) -> bool:
        return bool(
            scene.device and any(own.result.line_profile or own.result.obstacles for own in scene.device.kernels)
        )

    def scroll_back(self, pages: float) -> None:
        self._top = self._first_shown = max(self._first_shown - round(pages * max(self.size.height - 3, 1)), 0)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not self.scene.kernel:
            return [Text("No kernel is selected.", "dim")]
        result = self.scene.kernel.result
        kernel, profile = result.kernel, result.line_profile
        if not profile:
            why = f"It ran untouched: {result.obstacles[0]}." if result.obstacles else _NOTHING
            return self.wrapped(Text(printable(why), "dim"), width)
        if kernel.id != self._subject[0]:
            self._top = None
        if profile is not self._subject[1] or width != self._subject[2]:
            self._lay_out(profile, width)
        self._subject = (kernel.id, profile, width)

        lead = self.wrapped(Text(printable(finding(profile)), "bold"), width)[: 1 if height < 8 else 2]
        room = max(height - len(lead) - 1, 1)
        top = min(self._hottest - room // 2, self._source_rows - room) if self._top is None else self._top
        top = self._first_shown = max(min(top, len(self._rows) - room), 0)
        return [*lead, heading(profile) if top < self._source_rows else Text(), *self._rows[top : top + room]]

    def _lay_out(self, profile: LineProfile, width: int) -> None:
        source = listing(profile)
        self._source_rows = len(source)
        self._hottest = max(range(len(source)), key=lambda index: source[index].heat, default=0)
        self._rows = [row.text for row in source]
        for head, rows in tables(profile):
            self._rows += [Text(), *table_lines(head, rows, width)]
        self._rows.append(Text())
        for note in (*profile.probes.notes, *latency(profile), " ".join(method(profile))):
            self._rows += self.wrapped(Text(printable(note), "dim"), width)

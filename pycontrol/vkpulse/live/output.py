"""What the launched program prints."""

from rich.text import Text

from vkpulse.live.canvas import ScrollingPane


class Output(ScrollingPane):
    TAB = "Output"
    _back = 0  # lines above the end

    def scroll_back(self, pages: float) -> None:
        most = max(len(self.scene.update.output) - 1, 0)
        self._back = min(max(self._back + round(pages * max(self.size.height - 1, 1)), 0), most)
        self.redraw()

    def captions(self) -> tuple[Text, str]:
        return self.heading(), f"{self._back} more below · [ ] scroll" if self._back else "[ ] scroll"

    def draw(self, width: int, height: int) -> list[Text]:
        output = self.scene.update.output
        if not output:
            return [Text("The program has printed nothing.", "dim")]
        end = min(max(len(output) - self._back, height), len(output))
        lines = [part for line in output[max(end - height, 0) : end] for part in self.wrapped(Text(line), width)]
        return lines[-height:]

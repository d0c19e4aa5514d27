"""The selected kernel's registers, occupancy and assembly."""

from rich.text import Text

from vkpulse.features.registers.analysis import resources_in
from vkpulse.features.registers.report import assembly_lines, usage_sentences, value_text
from vkpulse.live.canvas import ScrollingPane
from vkpulse.live.drawing import fitted, shown
from vkpulse.live.state import Scene
from vkpulse.text import printable
from vkpulse.trace.tables import Kernel

_STATISTIC_WIDTH = 38
_NOTHING = (
    "There are no registers or assembly for this kernel. They take a program started with --isa or VKPULSE_ISA=1, "
    "and a driver with VK_KHR_pipeline_executable_properties."
)


class Registers(ScrollingPane):
    TAB = "ISA"

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._top = 0
        self._laid_out_for: object = None
        self._all_lines: list[Text | str] = []

    def has_content(self, scene: Scene) -> bool:
        return bool(scene.device and any(own.result.kernel.executables for own in scene.device.kernels))

    def scroll_back(self, pages: float) -> None:
        self._top = max(self._top - round(pages * max(self.size.height - 1, 1)), 0)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        figures, device = self.scene.kernel, self.scene.device
        if not figures or not device:
            return [Text("No kernel is selected.", "dim")]
        kernel = figures.result.kernel
        # Assembly is long, and the view draws several times a second.
        subject = (kernel.id, kernel.gpu, len(kernel.executables), width)
        if subject != self._laid_out_for:
            self._laid_out_for, self._top = subject, 0
            self._all_lines = self._lay_out(kernel, device.latest.gpu.name, width)
        self._top = min(self._top, max(len(self._all_lines) - height, 0))
        visible = self._all_lines[self._top : self._top + height]
        return [Text(printable(line)) if isinstance(line, str) else line for line in visible]

    def _lay_out(self, kernel: Kernel, device: str, width: int) -> list[Text | str]:
        lines: list[Text | str] = []
        columns = max(width // _STATISTIC_WIDTH, 1)
        for resources in resources_in(kernel, device):
            lines += self.wrapped(Text(printable(" ".join(usage_sentences(resources))), "bold"), width)
            cells = [
                Text.assemble((fitted(shown(name), _STATISTIC_WIDTH - 14), "dim"), f"{value_text(value):>11}   ")
                for name, value in resources.statistics.items()
            ]
            lines += [Text.assemble(*cells[first : first + columns]) for first in range(0, len(cells), columns)]
            lines += ["", *(assembly_lines(resources) or ["This driver gives no assembly."]), ""]
        return lines[:-1] or list(self.wrapped(Text(_NOTHING, "dim"), width))

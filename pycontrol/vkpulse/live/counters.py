"""The pane of hardware counters."""

import numpy as np
from rich.text import Text

from vkpulse.features.counters.analysis import Counters as Result
from vkpulse.features.counters.analysis import Tracks
from vkpulse.features.counters.report import COLUMNS, Column, caveats, counter_rows
from vkpulse.live.canvas import Pane
from vkpulse.live.drawing import UNKNOWN, beside, block, resampled
from vkpulse.live.state import Scene
from vkpulse.render.page import table_lines
from vkpulse.text import duration
from vkpulse.trace.tables import Floats

_NAME_WIDTH, _VALUE_WIDTH = 18, 12


def _result(scene: Scene) -> Result | None:
    """Only a trace has one."""
    return scene.device.latest.features.get("counters") if scene.device else None


def _tracks(scene: Scene) -> Tracks | None:
    return result.tracks if (result := _result(scene)) else scene.update.counters


class Counters(Pane):
    TAB = "Counters"

    def has_content(self, scene: Scene) -> bool:
        return bool(_tracks(scene))

    def captions(self) -> tuple[Text, str]:
        tracks, scope = _tracks(self.scene), "all work on this GPU" if _result(self.scene) else "CUDA's first GPU, last"
        return self.heading(), f"{scope} {duration(tracks.end - tracks.start)} · means" if tracks else ""

    def draw(self, width: int, height: int) -> list[Text]:
        if not (tracks := _tracks(self.scene)):
            return []
        half = len(COLUMNS) // 2 if height < len(COLUMNS) else 0
        each = width // 2 if half else width
        lines = [_line(column, values, each) for column, values in zip(COLUMNS, tracks.values, strict=True)]
        lines = beside(lines[:half], each, lines[half:]) if half else lines
        if result := _result(self.scene):
            lines += table_lines(*counter_rows(result, height), width)
            lines += [line for sentence in caveats(result) for line in self.wrapped(Text(sentence, "dim"), width)]
        return lines


def _line(column: Column, values: Floats, width: int) -> Text:
    """Percentages are drawn against 100, and rates against their own peak."""
    known = values[~np.isnan(values)]
    mean = f"{known.mean() * column.scale:,.0f}{' ' * (column.unit != '%')}{column.unit}" if len(known) else "-"
    shown = resampled(values, max(width - _NAME_WIDTH - _VALUE_WIDTH, 1))
    top = 100 if column.unit == "%" else np.nan_to_num(shown).max() or 1
    bars = "".join(UNKNOWN if np.isnan(value) else block(value / top) for value in shown.tolist())
    return Text.assemble(column.name.ljust(_NAME_WIDTH), (bars, "cyan"), f"{mean} ".rjust(_VALUE_WIDTH))

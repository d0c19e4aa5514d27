"""The panes of frames, and of memory and sensors."""

import numpy as np
from rich.text import Text

from vkpulse.features.draws.text import pipeline_rows
from vkpulse.features.frames.findings import NAMES, frame_advice, geometry_advice
from vkpulse.features.frames.results import BOUNDS, FramesResult
from vkpulse.features.frames.tables import geometry_rows, scope_sentence, spread_rows, thread_rows, worst_sentences
from vkpulse.features.profile.results import KernelResult
from vkpulse.features.sensors.report import memory_rows, sensor_sentence
from vkpulse.live.canvas import Pane
from vkpulse.live.state import Scene
from vkpulse.render.page import Row, table_lines
from vkpulse.text import duration
from vkpulse.trace.tables import NONE

_BARS = "▁▂▃▄▅▆▇█"
_COLOURS = {"cpu": "yellow", "gpu": "magenta", "display": "green"}
_GAP = 3
_MOST_PIPELINES = 12


def frames_of(scene: Scene) -> FramesResult | None:
    frames = scene.update.figures.report.frames if scene.update.figures else None
    return frames if frames and frames.spreads else None


def _latest(scene: Scene) -> list[KernelResult]:
    return scene.device.latest.kernels if scene.device else []


class Frames(Pane):
    TAB = "Frames"

    def has_content(self, scene: Scene) -> bool:
        report = scene.update.figures and scene.update.figures.report
        return bool(report and (report.frames or report.geometry or any(kernel.drawn for kernel in _latest(scene))))

    def captions(self) -> tuple[Text, Text]:
        frames = frames_of(self.scene)
        legend = [Text(f"■ {NAMES[bound]}", colour) for bound, colour in _COLOURS.items()]
        return self.heading(scope_sentence(frames) if frames else ""), Text(" ").join([*legend, Text(" z shows more")])

    def draw(self, width: int, height: int) -> list[Text]:
        frames, figures = frames_of(self.scene), self.scene.update.figures
        geometry = figures.report.geometry if figures else None
        lines, notes = [], geometry_advice(geometry) if geometry else []
        if frames:
            lines = [_strip(frames, width), *_side_by_side(spread_rows(frames), thread_rows(frames), width)]
            notes = frame_advice(frames) + notes + worst_sentences(frames)
        heading, pipelines = pipeline_rows(_latest(self.scene), _MOST_PIPELINES)
        if pipelines:
            lines += table_lines(heading, pipelines, width)
        if geometry and geometry.passes:
            lines += table_lines(*geometry_rows(geometry), width)
        lines += [line for note in notes for line in self.wrapped(Text(f"- {note}"), width)]
        return lines or [Text("No whole frame lately.", "dim")]


def _strip(frames: FramesResult, width: int) -> Text:
    """A bar for each frame, or for the slowest of several, in the colour of its limit."""
    tallest = max(frames.spreads["time"].worst, 1)
    scale = f" {duration(tallest)}"
    rows = np.flatnonzero(frames.table.whole)
    time = frames.table.time * (frames.bounds != NONE)
    strip = Text()
    for part in np.array_split(rows, min(max(width - len(scale), 1), len(rows))):
        row = part[time[part].argmax()]
        if frames.bounds[row] == NONE:
            strip.append("·", "dim")
        else:
            strip.append(
                _BARS[min(len(_BARS) * time[row] // tallest, len(_BARS) - 1)], _COLOURS[BOUNDS[frames.bounds[row]]]
            )
    return strip + Text(scale, "dim")


def _side_by_side(left: tuple[Row, list[Row]], right: tuple[Row, list[Row]], width: int) -> list[Text]:
    """Where both fit; otherwise one below the other."""
    first, second = table_lines(*left, width), table_lines(*right, width) if right[1] else []
    first_width = max(line.cell_len for line in first) + _GAP
    if first_width + max((line.cell_len for line in second), default=0) > width:
        return first + second
    first += [Text()] * (len(second) - len(first))
    return [
        Text.assemble(line, " " * (first_width - line.cell_len), *second[index : index + 1])
        for index, line in enumerate(first)
    ]


class Memory(Pane):
    TAB = "Memory"

    def has_content(self, scene: Scene) -> bool:
        sensors = scene.device.latest.sensors if scene.device else None
        return bool(sensors and (sensors.heaps or sensor_sentence(sensors)))

    def draw(self, width: int, height: int) -> list[Text]:
        sensors = self.scene.device.latest.sensors if self.scene.device else None
        if sensors is None:
            return []
        lines = self.wrapped(Text(sentence), width) if (sentence := sensor_sentence(sensors)) else []
        lines += table_lines(*memory_rows(sensors), width) if sensors.heaps else []
        return lines + [
            line for note in sensors.conditions for line in self.wrapped(Text(f"- {note}", "yellow"), width)
        ]

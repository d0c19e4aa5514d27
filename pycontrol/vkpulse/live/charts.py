"""GPU busy time and submit rate, over time."""

import math

import numpy as np
from rich.text import Text

from vkpulse.live.analysis.figures import DeviceFigures
from vkpulse.live.canvas import Canvas
from vkpulse.live.drawing import area, latest, resampled, round_up
from vkpulse.text import duration, number, percent
from vkpulse.trace.tables import Floats

_AXIS_WIDTH = 5
_SECOND = 1e9


def rate_text(rate: float | None) -> str:
    if rate is None or math.isnan(rate):
        return "-"
    return f"{rate:.1f}" if 0 < rate < 10 else number(round(rate))


class Chart(Canvas):
    COLOURS: tuple[str, ...] = ()

    def series(self, device: DeviceFigures) -> Floats:
        raise NotImplementedError

    def scale(self, values: Floats) -> tuple[float, str]:
        """The value at the top, and its label."""
        raise NotImplementedError

    def title(self, device: DeviceFigures | None, value: float | None) -> tuple[str, str]:
        raise NotImplementedError

    def captions(self) -> tuple[Text, str]:
        device = self.scene.device
        if not device:
            return Text(self.title(None, None)[0]), ""
        step, values = device.history.step, self.series(device)
        recent = values if self.scene.whole_run else values[-round(_SECOND / step) :]
        known = recent[~np.isnan(recent)]
        name, value = self.title(device, float(known.mean()) if len(known) else None)
        if self.scene.whole_run:
            return Text.assemble(name, " ", (value, self.COLOURS[-1])), f"whole run, {duration(device.stretch)}"
        seconds = 2 * max(self.size.width - _AXIS_WIDTH, 0) * step / _SECOND
        return Text.assemble(name, " ", (value, self.COLOURS[-1])), f"last {seconds:.0f} s"

    def draw(self, width: int, height: int) -> list[Text]:
        device, count = self.scene.device, 2 * (width - _AXIS_WIDTH)
        if not device or count <= 0:
            return []
        values = (resampled if self.scene.whole_run else latest)(self.series(device), count)
        top, label = self.scale(values)
        labels = {height - 1: "0", 0: label}
        return [
            Text.assemble((f"{labels.get(index, ''):>{_AXIS_WIDTH - 1}} ", "dim"), row)
            for index, row in enumerate(area(values / top, height, self.COLOURS))
        ]


class BusyChart(Chart):
    COLOURS = ("color(29)", "color(35)", "color(41)", "color(77)")

    def series(self, device: DeviceFigures) -> Floats:
        return device.history.busy

    def scale(self, values: Floats) -> tuple[float, str]:
        return 1, "100%"

    def title(self, device: DeviceFigures | None, value: float | None) -> tuple[str, str]:
        if device and not device.latest.has_timestamps:
            return "Work in flight, CPU-side", percent(value)
        return "GPU busy", ("~" if device and device.latest.estimated and value else "") + percent(value)


class SubmitChart(Chart):
    COLOURS = ("color(26)", "color(32)", "color(38)", "color(44)")

    def series(self, device: DeviceFigures) -> Floats:
        return device.history.submit_rate

    def scale(self, values: Floats) -> tuple[float, str]:
        top = round_up(float(np.nan_to_num(values).max()), (1, 2, 3, 4, 5, 6, 8))
        return top, f"{top // 10**6}M" if top >= 10**6 else f"{top // 1000}k" if top >= 1000 else str(top)

    def title(self, device: DeviceFigures | None, value: float | None) -> tuple[str, str]:
        return "Submits", "-" if value is None else f"{rate_text(value)}/s"

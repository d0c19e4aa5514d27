"""The selected kernel: its times alone, its facts, and the latencies of the GPU's submits."""

import numpy as np
from rich.text import Text

from vkpulse.analysis.shapes import shape_text
from vkpulse.features.profile.results import DeviceResult
from vkpulse.live.analysis.figures import KernelFigures
from vkpulse.live.canvas import Pane
from vkpulse.live.drawing import bars, beside, fitted, kernel_colour, shown, spread_out
from vkpulse.text import duration, number, percent

_LATENCIES_WIDTH = 28
_FACTS_WIDTH = 20
_WIDEST_HISTOGRAM = 80
_ROOMY = 110
_ROOMY_WIDTHS = (28, 40)
_OUTLIERS = 0.005  # at each end, are drawn in the last bar
_WIDE_RANGE = 8  # beyond this ratio the axis is logarithmic


class Detail(Pane):
    TAB = "Detail"

    def captions(self) -> tuple[Text, str]:
        if not (kernel := self.scene.kernel):
            return self.heading(), ""
        definition = kernel.result.kernel
        return self.heading(shown(kernel.result.title)), f"{definition.kind} {definition.id}"

    def draw(self, width: int, height: int) -> list[Text]:
        kernel, device = self.scene.kernel, self.scene.device
        if not kernel or not device:
            return [Text("No kernel is selected.", "dim")]
        facts_width, last_width = (_FACTS_WIDTH, _LATENCIES_WIDTH) if width < _ROOMY else _ROOMY_WIDTHS
        room = min(width - facts_width - last_width, _WIDEST_HISTOGRAM)
        last_width = min(width - facts_width - max(room, 0), _WIDEST_HISTOGRAM)
        last = [*_latencies(device.latest, last_width), Text(), *_shapes(kernel, last_width)]
        figures = beside(_facts(kernel, facts_width - 2), facts_width, last)
        return beside(_histogram(kernel, room - 3, min(height, 14)), room, figures) if room > 12 else figures


def _histogram(kernel: KernelFigures, width: int, height: int) -> list[Text]:
    samples = np.maximum(kernel.samples, 1)
    if not len(samples):
        return [Text("time alone", "dim"), Text("No sample, apart from", "dim"), Text("any first execution.", "dim")]
    low, high = np.quantile(samples, [_OUTLIERS, 1 - _OUTLIERS], method="nearest").astype(float)
    if high < 1.02 * low:
        low, high = 0.99 * low, 1.01 * high
    logarithmic = high > _WIDE_RANGE * low
    edges = (np.geomspace if logarithmic else np.linspace)(low, high, width + 1)
    counts = np.histogram(np.clip(samples, edges[0], edges[-1]), edges)[0]
    rows = bars(counts / counts.max(), max(height - 2, 1))
    return [
        Text(spread_out("alone (log)" if logarithmic else "time alone", f"n={len(samples):,}", width), "dim"),
        *(Text(row, kernel_colour(kernel.colour)) for row in rows),
        Text(spread_out(duration(low), duration(high), width, duration(edges[width // 2])), "dim"),
    ]


def _facts(kernel: KernelFigures, width: int) -> list[Text]:
    result, summary = kernel.result, kernel.result.kernel.summary
    interval = " to ".join(percent(edge, 1) for edge in result.share_interval or ())
    facts = {
        **{name: kernel.cells[name] for name in ("first", "median", "worst", "compile")},
        "timed": number(result.timed),
        "local size": summary.workgroup_size and kernel.cells["local size"],
        "speed": result.bytes_per_second and f"{result.bytes_per_second / 1e9:.3g} GB/s",
        "share": interval or (result.share is not None and kernel.cells["share"]),
        "source": summary.source_file and shown(summary.source_file),
    }
    labels = {f"{name:<7} ": fact for name, fact in facts.items() if fact}
    return [Text.assemble((label, "dim"), fitted(fact, width - len(label))) for label, fact in labels.items()]


def _row(name: str, first: str, second: str, width: int, style: str = "") -> Text:
    return Text.assemble((fitted(name, width - 18), "dim"), (f"{first:>9}{second:>9}", style))


def _shapes(kernel: KernelFigures, width: int) -> list[Text]:
    shapes = kernel.result.shapes
    total = sum(shape.total or 0 for shape in shapes)
    if len(shapes) < 2 or not total:
        return []
    rows = [
        _row(shape_text(s), duration(s.median), kernel.mark + percent((s.total or 0) / total), width) for s in shapes
    ]
    return [_row("shape", "median", "of time", width, "dim"), *rows]


def _latencies(device: DeviceResult, width: int) -> list[Text]:
    latencies = device.latencies
    stages = {
        "API call": latencies.call,
        "in queue": latencies.queued,
        "on GPU": latencies.running,
        "until seen": latencies.until_seen,
    }
    if not latencies.running:
        stages = {"API call": latencies.call, "CPU-side": latencies.round_trip}
    lines = [_row("any submit", "median", "worst", width, "dim")]
    for name, spread in stages.items():
        median, worst = (duration(spread.median), duration(spread.worst)) if spread else ("-", "-")
        lines.append(_row(name, median, worst, width))
    if latencies.running and not device.gpu.calibrated:
        lines.append(Text(f"waits are ±{duration(device.gpu.clock_uncertainty)}", "dim"))
    return lines

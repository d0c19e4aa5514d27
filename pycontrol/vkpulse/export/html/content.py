"""What the page shows of each GPU and each kernel."""

from dataclasses import dataclass
from itertools import takewhile

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.phase import FOREVER
from vkpulse.export.html.blocks import Block, Paragraph, Sections, blocks_of, sections_of
from vkpulse.export.html.charts import Chart, frame_chart, histogram, load_chart
from vkpulse.features.draws.parts import times_by_row
from vkpulse.features.profile import kernel_tables, summary, terminal
from vkpulse.features.profile.findings import period_finding
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.render.page import Row
from vkpulse.text import duration
from vkpulse.trace.tables import Ints

_MOST_KERNELS = 200


@dataclass(frozen=True)
class LeadingView:
    """A feature that is shown before a GPU's tables. Its first sentences stand out as a finding."""

    title: str
    sentences: list[Block]
    rest: list[Block]
    chart: Chart | None


@dataclass(frozen=True)
class KernelView:
    result: KernelResult
    row: Row
    facts: list[Paragraph]
    more: list[Block]
    histogram: Chart | None
    features: list[Block]


@dataclass(frozen=True)
class DeviceView:
    result: DeviceResult
    leading: list[LeadingView]
    finding: str
    summary: list[Block]
    conditions: list[str]
    figures: dict[str, str]
    load: Chart | None
    heading: Row | None
    kernels: list[KernelView]
    kernel_notes: list[Block]
    tables: Sections
    features: Sections


def leading_views(analysed: AnalysedTrace, result: Report | DeviceResult) -> list[LeadingView]:
    views = []
    for title, blocks in sections_of(terminal.show_features, result.features, leading=True).items():
        sentences = list(takewhile(lambda block: isinstance(block, Paragraph), blocks))
        frames = result.frames if title == "Frames" and isinstance(result, Report) else None
        chart = frame_chart(frames, analysed.trace.missing) if frames else None
        views.append(LeadingView(title, sentences, blocks[len(sentences) :], chart))
    return views


def device_view(analysed: AnalysedTrace, report: Report, device: DeviceResult) -> DeviceView:
    trace = analysed.trace
    gpu = trace.row_of(device.gpu)
    samples = {id(trace.kernels[row]): times for row, times in times_by_row(trace, 0, FOREVER).items()}
    shown = [kernel for rank, kernel in enumerate(device.kernels) if rank < _MOST_KERNELS or kernel.was_chosen]
    return DeviceView(
        result=device,
        leading=[*leading_views(analysed, device), *map(_uncounted_view, device.uncounted)],
        finding=period_finding(report, device),
        summary=blocks_of(summary.summary_tables, report, device),
        conditions=device.sensors.conditions if device.sensors else [],
        figures=_figures(device),
        load=load_chart(analysed, gpu, analysed.steady_from if device.startup else None),
        heading=kernel_tables.kernel_row(shown[0], device)[0] if shown else None,
        kernels=[_kernel_view(device, kernel, samples.get(id(kernel.kernel))) for kernel in shown],
        kernel_notes=blocks_of(kernel_tables.kernel_notes, device, shown),
        tables=sections_of(terminal.device_tables, device, report.phase) if shown else {},
        features=sections_of(terminal.device_features, device),
    )


def _uncounted_view(kernel: KernelResult) -> LeadingView:
    """It has no row in the table of kernels."""
    blocks = blocks_of(terminal.all_details, kernel)
    return LeadingView(kernel.title, blocks[:1], blocks[1:], None)


def _kernel_view(device: DeviceResult, kernel: KernelResult, times: Ints | None) -> KernelView:
    _title, *details = blocks_of(kernel_tables.kernel_details, kernel, device)
    facts = [block for block in details if isinstance(block, Paragraph) and block.term]
    return KernelView(
        result=kernel,
        row=kernel_tables.kernel_row(kernel, device)[1],
        facts=facts,
        more=[block for block in details if block not in facts],
        histogram=None if times is None else histogram(times),
        features=blocks_of(terminal.all_details, kernel),
    )


def _figures(device: DeviceResult) -> dict[str, str]:
    figures = summary.busy_and_idle(device) if device.usage.busy else {}
    if device.startup:
        figures["start-up, included"] = duration(device.startup.duration)
    return figures | {"submits": f"{device.submits:,}", "executions": f"{sum(k.count for k in device.kernels):,}"}

"""What the page shows of each GPU and each kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.phase import FOREVER
from vkpulse.export.html.blocks import Block, Paragraph, blocks_of
from vkpulse.export.html.charts import Chart, frame_chart, histogram, load_chart
from vkpulse.export.html.source import ProfileView, profile_view
from vkpulse.features.frames.findings import frame_advice, geometry_advice, verdict
from vkpulse.features.frames.tables import print_frames, print_geometry
from vkpulse.features.profile import kernel_tables, waiting_tables
from vkpulse.features.profile.findings import advice, finding
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.features.profile.terminal import all_details, device_features, kernel_features
from vkpulse.live.analysis.steps import times_alone
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, percent
from vkpulse.trace.tables import Ints

_MOST_KERNELS = 200
_SECTIONS: dict[str, Callable[[Page, DeviceResult], None]] = {
    "Registers": kernel_features,
    "Labels": kernel_tables.label_table,
    "Copies": kernel_tables.copy_table,
    "Overlap": kernel_tables.overlap_table,
    "Submits": waiting_tables.submit_kind_table,
    "Idle time": waiting_tables.bubble_table,
    "Barriers": waiting_tables.barrier_table,
    "Latency of a submit": waiting_tables.latency_table,
    "Memory and sensors": device_features,
}


@dataclass(frozen=True)
class KernelView:
    result: KernelResult
    row: Row
    facts: list[Paragraph]
    more: list[Block]
    histogram: Chart | None
    line_profile: ProfileView | None
    trials: list[Block]  # a replacement's verdict, and the registers


@dataclass(frozen=True)
class DeviceView:
    result: DeviceResult
    finding: list[str]
    advice: list[str]
    figures: dict[str, str]
    load: Chart | None
    heading: Row | None
    kernels: list[KernelView]
    kernel_notes: list[str]
    sections: dict[str, list[Block]]


@dataclass(frozen=True)
class FramesView:
    verdict: str
    advice: list[str]
    chart: Chart | None
    sections: dict[str, list[Block]]


def frames_view(analysed: AnalysedTrace, report: Report) -> FramesView:
    frames, geometry = report.frames, report.geometry
    return FramesView(
        verdict=verdict(frames) if frames else "",
        advice=(frame_advice(frames) if frames else []) + (geometry_advice(geometry) if geometry else []),
        chart=frame_chart(frames, analysed.trace.missing) if frames else None,
        sections={
            "Frames": blocks_of(print_frames, frames) if frames else [],
            "Geometry": blocks_of(print_geometry, geometry) if geometry else [],
        },
    )


def device_view(analysed: AnalysedTrace, device: DeviceResult, *, after_verdict: bool = False) -> DeviceView:
    trace = analysed.trace
    gpu = trace.row_of(device.gpu)
    samples = {id(trace.kernels[row]): times for row, times in times_alone(trace, 0, FOREVER)}
    shown = [kernel for rank, kernel in enumerate(device.kernels) if rank < _MOST_KERNELS or kernel.was_chosen]
    return DeviceView(
        result=device,
        finding=finding(device, after_verdict=after_verdict),
        advice=advice(device),
        figures=_figures(device),
        load=load_chart(analysed, gpu, analysed.steady_from if device.startup else None),
        heading=kernel_tables.kernel_row(shown[0], device)[0] if shown else None,
        kernels=[_kernel_view(device, kernel, samples.get(id(kernel.kernel))) for kernel in shown],
        kernel_notes=_kernel_notes(device),
        sections={
            title: blocks for title, write in _SECTIONS.items() if shown and (blocks := blocks_of(write, device))
        },
    )


def _kernel_view(device: DeviceResult, kernel: KernelResult, times: Ints | None) -> KernelView:
    _title, *details = blocks_of(kernel_tables.kernel_details, kernel, device)
    facts = [block for block in details if isinstance(block, Paragraph) and block.term]
    others = {name: result for name, result in kernel.features.items() if name != "lines"}
    return KernelView(
        result=kernel,
        row=kernel_tables.kernel_row(kernel, device)[1],
        facts=facts,
        more=[block for block in details if block not in facts],
        histogram=None if times is None else histogram(times),
        line_profile=profile_view(kernel.line_profile) if kernel.line_profile else None,
        trials=blocks_of(all_details, replace(kernel, features=others)),
    )


def _figures(device: DeviceResult) -> dict[str, str]:
    usage, mark = device.usage, "~" if device.estimated else ""
    figures = {}
    if usage.busy and device.has_timestamps:
        margin = f" ±{duration(device.busy_margin)}" if device.estimated and device.busy_margin else ""
        figures = {"busy": f"{mark}{duration(usage.busy)}{margin}", "idle": mark + duration(usage.idle)}
    elif usage.busy:
        figures = {"work in flight": duration(usage.busy), "nothing in flight": duration(usage.idle)}
    if device.startup:
        figures["start-up, included"] = duration(device.startup.duration)
    return figures | {"submits": f"{device.submits:,}", "executions": f"{sum(k.count for k in device.kernels):,}"}


def _kernel_notes(device: DeviceResult) -> list[str]:
    notes = []
    if rest := [kernel for kernel in device.kernels[_MOST_KERNELS:] if not kernel.was_chosen]:
        share = percent(sum(kernel.share or 0 for kernel in rest), 1)
        notes.append(f"And {counted(len(rest), 'more kernel')} with {share}; 'vkpulse report --json' lists all.")
    if device.has_timestamps:
        notes.append(
            "First, median and worst are times alone. Share and total are the kernel's part of the GPU's time."
        )
    if any(kernel.total_interval for kernel in device.kernels):
        timed, count = sum(k.timed for k in device.kernels), sum(k.count - k.unrecorded for k in device.kernels)
        notes.append(
            f"~ is estimated from {timed:,} timed executions of {count:,}, ± is a share's 95% interval in points, and "
            "≥ is the worst among the samples. Counts are not estimated."
        )
    return notes

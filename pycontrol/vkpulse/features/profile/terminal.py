"""The report for a terminal: the finding first, then the figures behind it."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TextIO

from vkpulse.analysis.results import DeviceResult, Report
from vkpulse.features.profile import kernel_tables, next_steps, waiting_tables
from vkpulse.features.profile.creations_text import creation_table
from vkpulse.features.profile.findings import advice, cost_sentence, finding, has_verdict, warnings
from vkpulse.features.profile.lost_devices_text import loss_sentence, print_loss
from vkpulse.features.sensors.text import vitals_table
from vkpulse.render.page import Page
from vkpulse.text import counted, duration

_TABLES = (
    kernel_tables.kernel_table,
    kernel_tables.copy_table,
    kernel_tables.label_table,
    kernel_tables.group_table,
    waiting_tables.submit_kind_table,
    waiting_tables.barrier_table,
    waiting_tables.bubble_table,
    waiting_tables.latency_table,
)
_NEAR_STAMP_COST = 3
_NEARLY_ALL = 0.9
_WORTH_A_MENTION = 0.01


def print_report(report: Report, file: TextIO, trace_path: Path | None = None) -> None:
    page = Page(file)
    for loss in report.lost_devices:
        print_loss(page, loss)
    if not report.complete:
        page.paragraph("This trace is incomplete; the figures cover what could be read.", "bold yellow")
    if not report.devices:
        page.paragraph(
            "The program loaded the layer, but created no Vulkan device." if report.complete else "It holds no device."
        )
    if report.frames or report.geometry:
        _frames_and_geometry(page, report)
    details = _details(report)
    if details and report.kernel_pattern is None:
        details.trial_overview(page, report)
    for device in report.devices:
        if report.kernel_pattern is None:
            _overview(page, report, device)
            creation_table(page, device.creations, trace_path)
            if details:
                details.register_overview(page, device)
        else:
            for kernel in device.kernels:
                kernel_tables.kernel_details(page, kernel, device)
                if details:
                    details.all_details(page, kernel, device)
    if report.kernel_pattern is not None and not any(device.kernels for device in report.devices):
        page.paragraph(f"'{report.kernel_pattern}' did not run in this phase.")

    page.gap()
    said = [*map(loss_sentence, report.lost_devices)]
    for warning in warnings(report):
        if warning not in said:
            page.paragraph(warning, "yellow", bullet="! ")
    if report.submits and report.cost.time:
        page.paragraph(cost_sentence(report), "dim")
    next_steps.after_report(page, report, trace_path)
    page.print()


def _frames_and_geometry(page: Page, report: Report) -> None:
    from vkpulse.features.frames.findings import frame_advice, geometry_advice, verdict
    from vkpulse.features.frames.tables import print_frames, print_geometry

    frames = report.frames if report.kernel_pattern is None else None
    if frames:
        page.paragraph(verdict(frames), "bold")
    for sentence in (frame_advice(frames) if frames else []) + (
        geometry_advice(report.geometry) if report.geometry else []
    ):
        page.paragraph(sentence, bullet="- ")
    if frames:
        print_frames(page, frames)
    if report.geometry:
        print_geometry(page, report.geometry)


def print_trials(report: Report, file: TextIO, trace_path: Path | None = None) -> None:
    """Only what --lines or --replace found."""
    page = Page(file)
    if details := _details(report):
        details.trial_overview(page, report)
        page.gap()
        next_steps.after_trials(page, details.tried_kernels(report), trace_path)
    page.print()


def _details(report: Report) -> ModuleType | None:
    """Most runs do not look into a kernel, and should not wait for this import."""
    needed = any(kernel.was_chosen or kernel.resources for device in report.devices for kernel in device.kernels)
    return import_module("vkpulse.features.profile.details_text") if needed else None


def _overview(page: Page, report: Report, device: DeviceResult) -> None:
    page.gap()
    page.paragraph(" ".join(finding(device, after_verdict=has_verdict(report))), "bold")
    for sentence in advice(device):
        page.paragraph(sentence, bullet="- ")
    page.gap()
    page.paragraph(_scope(report, device))
    if device.startup:
        startup = device.startup
        parts = (
            [f"{duration(startup.compiling)} making {counted(startup.pipelines, 'pipeline')}"]
            if startup.pipelines
            else []
        )
        if startup.first_executions > _WORTH_A_MENTION * startup.duration:
            parts.append(f"{duration(startup.first_executions)} warming up in first executions")
        page.paragraph(
            f"Start-up took {duration(startup.duration)}{', with ' if parts else ''}{' and '.join(parts)}. "
            "The tables include it; --from steady leaves it out.",
            "dim",
        )
    if device.kernels:
        for table in _TABLES:
            table(page, device)
    stamp_gap = device.stamp_gap or 0
    if any((k.share or 0) > 0.05 and k.median and k.median < _NEAR_STAMP_COST * stamp_gap for k in device.kernels):
        page.gap()
        page.paragraph(
            f"Each time alone includes up to {duration(stamp_gap)} that the timestamps themselves take.", "dim"
        )
    vitals_table(page, device.vitals)


def _scope(report: Report, device: DeviceResult) -> str:
    phase, usage = report.phase, device.usage
    limits = (("from", phase.start), ("to", phase.end), ("inside", phase.label))
    where = "".join(f" {word} {text}" for word, text in limits if text is not None)
    if len(report.processes) > 1:
        where += f", {len(report.processes)} processes"
    if not usage.busy:
        return f"{device.gpu.name}{where}"
    mark = "~" if device.estimated else ""
    busy = "busy" if device.has_timestamps else "work in flight"
    margin = f" ±{duration(device.busy_margin)}" if device.estimated and device.busy_margin else ""
    scope = f"{device.gpu.name}{where}: {busy} {mark}{duration(usage.busy)}{margin}, idle {mark}{duration(usage.idle)}."
    in_kernels = sum(kernel.total or 0 for kernel in device.kernels)
    if 0 < in_kernels < _NEARLY_ALL * usage.busy:
        scope += f" Kernels took {duration(in_kernels)}; the rest of the busy time went to barriers and timestamps."
    return scope

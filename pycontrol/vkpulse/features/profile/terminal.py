"""The report for a terminal: the finding first, then the figures behind it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TextIO

from vkpulse.analysis.phase import Phase
from vkpulse.features import FEATURES
from vkpulse.features.profile import kernel_tables, next_steps, waiting_tables
from vkpulse.features.profile.creations import creation_table
from vkpulse.features.profile.findings import advice, cost_sentence, finding, has_verdict, warnings
from vkpulse.features.profile.lost_devices import loss_sentence, print_loss
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.render.page import Page
from vkpulse.text import counted, duration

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
    detailed = report.kernel_pattern is not None
    show_features(page, report.features, leading=True, detailed=detailed)
    if not detailed:
        _leading_kernel_features(page, [kernel for device in report.devices for kernel in device.kernels])
    for device in report.devices:
        if detailed:
            for kernel in device.kernels:
                kernel_tables.kernel_details(page, kernel, device)
                all_details(page, kernel)
        else:
            show_features(page, device.features, leading=True)
            _overview(page, report, device)
            device_features(page, device, trace_path)
    show_features(page, report.features, leading=False, detailed=detailed)
    if detailed and not any(device.kernels for device in report.devices):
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


def print_trials(report: Report, file: TextIO, trace_path: Path | None = None) -> None:
    """Only what --lines or --replace found."""
    page = Page(file)
    if chosen := [kernel for device in report.devices for kernel in device.kernels if kernel.was_chosen]:
        _leading_kernel_features(page, chosen)
        page.gap()
        next_steps.after_trials(page, chosen, trace_path)
    page.print()


def device_tables(page: Page, device: DeviceResult, phase: Phase) -> None:
    """Those that follow the table of kernels."""
    tables: dict[str, Callable[[Page, DeviceResult], None]] = {
        "Copies": kernel_tables.copy_table,
        "Labels": kernel_tables.label_table,
        "Overlap": kernel_tables.overlap_table,
        "Submits": waiting_tables.submit_kind_table,
        "Barriers": partial(waiting_tables.barrier_table, phase=phase),
        "Idle time": waiting_tables.bubble_table,
        "Latency of a submit": waiting_tables.latency_table,
    }
    for title, table in tables.items():
        page.section(title)
        table(page, device)


def device_features(page: Page, device: DeviceResult, trace_path: Path | None = None) -> None:
    """All that follows a device's tables."""
    show_features(page, device.features, leading=False)
    page.section("Pipelines")
    creation_table(page, device.creations, trace_path)
    show_features(page, _by_feature(device.kernels), leading=False)


def all_details(page: Page, kernel: KernelResult) -> None:
    """All that the features found out about one kernel."""
    _leading_kernel_features(page, [kernel], detailed=True)
    show_features(page, _by_feature([kernel]), leading=False, detailed=True)


def _leading_kernel_features(page: Page, kernels: list[KernelResult], *, detailed: bool = False) -> None:
    show_features(page, _by_feature(kernels), leading=True, detailed=detailed)
    for kernel in kernels:
        for obstacle in kernel.obstacles:
            page.gap()
            page.paragraph(f"{kernel.title} ran untouched: {obstacle}.", "yellow", bullet="! ")


def _by_feature(kernels: list[KernelResult]) -> dict[str, list[tuple[KernelResult, object]]]:
    found = defaultdict(list)
    for kernel in kernels:
        for name, result in kernel.features.items():
            found[name].append((kernel, result))
    return found


def show_features(page: Page, results: Mapping[str, object], *, leading: bool, detailed: bool = False) -> None:
    for feature in FEATURES:
        if feature.name in results and feature.leads == leading:
            page.section(feature.title or feature.name.capitalize())
            feature.module.show(page, results[feature.name], detailed)


def _overview(page: Page, report: Report, device: DeviceResult) -> None:
    page.gap()
    page.paragraph(" ".join(finding(device, report.phase, after_verdict=has_verdict(report))), "bold")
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
        kernel_tables.kernel_table(page, device)
        device_tables(page, device, report.phase)
    stamp_gap = device.stamp_gap or 0
    if any((k.share or 0) > 0.05 and k.median and k.median < _NEAR_STAMP_COST * stamp_gap for k in device.kernels):
        page.gap()
        page.paragraph(
            f"Each time alone includes up to {duration(stamp_gap)} that the timestamps themselves take.", "dim"
        )


def busy_and_idle(device: DeviceResult) -> tuple[str, str]:
    mark = "~" if device.estimated else ""
    margin = f" ±{duration(device.busy_margin)}" if device.estimated and device.busy_margin else ""
    return mark + duration(device.usage.busy) + margin, mark + duration(device.usage.idle)


def _scope(report: Report, device: DeviceResult) -> str:
    phase, usage = report.phase, device.usage
    limits = (("from", phase.start), ("to", phase.end), ("inside", phase.label))
    where = "".join(f" {word} {text}" for word, text in limits if text is not None)
    if len(report.processes) > 1:
        where += f", {len(report.processes)} processes"
    if not usage.busy:
        return f"{device.gpu.name}{where}"
    busy, idle = busy_and_idle(device)
    scope = f"{device.gpu.name}{where}: {'busy' if device.has_timestamps else 'work in flight'} {busy}, idle {idle}."
    in_kernels = sum(kernel.total or 0 for kernel in device.kernels)
    if 0 < in_kernels < _NEARLY_ALL * usage.busy:
        scope += f" Kernels took {duration(in_kernels)}; the rest of the busy time went to barriers and timestamps."
    return scope

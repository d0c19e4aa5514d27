"""The report for a terminal: one screen with the finding and what to do, and then, on request, all the figures."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from vkpulse.analysis.phase import Phase
from vkpulse.features import FEATURES
from vkpulse.features.profile import kernel_tables, next_steps, summary, waiting_tables
from vkpulse.features.profile.advice import things_to_do
from vkpulse.features.profile.creations import creation_table
from vkpulse.features.profile.findings import cost_sentence, has_verdict, period_finding, warnings
from vkpulse.features.profile.lost_devices import loss_sentence, print_loss
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.render.advice import Advice, ranked
from vkpulse.render.page import Page
from vkpulse.text import counted, duration

_SCREEN = 39  # lines; `run` may add one
_MOST_ADVICE = 3
_NEAR_STAMP_COST = 3
_NEARLY_ALL = 0.9
_WORTH_A_MENTION = 0.01
_NOTABLE_COST = 0.05
_LONGEST_COMMAND = 4000  # a trace keeps only the start of a longer one


def print_report(
    report: Report, file: TextIO, trace_path: Path | None = None, *, full: bool = False, program: Sequence[str] = ()
) -> None:
    """`program` is the command that the user gave, for the next step."""
    full = full or report.kernel_pattern is not None
    for most_kernels in range(summary.MOST_KERNELS, summary.FEWEST_KERNELS - 1, -1):
        page = Page(file, full=full, program=program or _program_of(report))
        _write(page, report, trace_path, most_kernels)
        if full or len(page.lines) <= _SCREEN:
            break
    page.print()


def _program_of(report: Report) -> Sequence[str]:
    """The command in the trace, if that alone would repeat the run on this machine."""
    command = report.processes[0].command if len(report.processes) == 1 else ()
    return command if command and len(" ".join(command)) < _LONGEST_COMMAND and shutil.which(command[0]) else ()


def _write(page: Page, report: Report, trace_path: Path | None, most_kernels: int) -> None:
    for loss in report.lost_devices:
        print_loss(page, loss)
    if not report.complete:
        page.paragraph("This trace is incomplete; the figures cover what could be read.", "bold yellow")
    if not report.devices:
        page.paragraph(
            "The program loaded the layer, but created no Vulkan device." if report.complete else "It holds no device."
        )
    if report.kernel_pattern is not None:
        _chosen_kernels(page, report)
        _cautions(page, report)
        next_steps.after_kernels(page, report)
        return

    show_features(page, report.features, leading=True)
    _leading_kernel_features(page, [kernel for device in report.devices for kernel in device.all_kernels])
    for device in report.devices:
        show_features(page, device.features, leading=True)
        page.gap()
        page.paragraph(period_finding(report, device), "bold")
        summary.summary_tables(page, report, device, most_kernels)
    advice = all_advice(report)[: None if page.full else _MOST_ADVICE]
    summary.show_advice(page, advice)
    for device in report.devices:
        if page.full and device.kernels:
            _whole_phase(page, report, device)
        device_features(page, device, trace_path)
    show_features(page, report.features, leading=False)
    _cautions(page, report)
    next_steps.after_summary(page, report, advice, trace_path)


def all_advice(report: Report) -> list[Advice]:
    """From every GPU and every feature, the most promising first."""
    bound = (report.frames.bound or "idle") if report.frames and has_verdict(report) else None
    found = [each for device in report.devices for each in things_to_do(device, frames_bound=bound)]
    kernels = [kernel for device in report.devices for kernel in device.kernels]
    for results in (report.features, *(device.features for device in report.devices), _by_feature(kernels)):
        for feature in FEATURES:
            if feature.name in results and hasattr(feature.module, "advise"):
                found += feature.module.advise(results[feature.name])
    return ranked(found)


def _chosen_kernels(page: Page, report: Report) -> None:
    show_features(page, report.features, leading=True, detailed=True)
    for device in report.devices:
        for kernel in device.all_kernels:
            kernel_tables.kernel_details(page, kernel, device)
            all_details(page, kernel)
    show_features(page, report.features, leading=False, detailed=True)
    if not any(device.all_kernels for device in report.devices):
        page.paragraph(f"'{report.kernel_pattern}' did not run in this phase.")


def _cautions(page: Page, report: Report) -> None:
    """These are never cut."""
    page.gap()
    said = [*map(loss_sentence, report.lost_devices)]
    conditions = [each for device in report.devices if device.sensors for each in device.sensors.conditions]
    for warning in (*conditions, *warnings(report)):
        if warning not in said:
            page.paragraph(warning, "yellow", bullet="! ")
    cost = report.cost
    if report.submits and cost.time and page.full:
        page.paragraph(cost_sentence(report), "dim")
    elif report.submits and cost.time + cost.possible_lost_overlap > _NOTABLE_COST * cost.run:
        page.paragraph(cost_sentence(report), "yellow", bullet="! ")


def print_trials(report: Report, file: TextIO, trace_path: Path | None = None, program: Sequence[str] = ()) -> None:
    """Only what --lines or --replace found."""
    page = Page(file, program=program)
    if chosen := [kernel for device in report.devices for kernel in device.all_kernels if kernel.was_chosen]:
        _leading_kernel_features(page, chosen)
        page.gap()
        next_steps.after_trials(page, chosen, trace_path)
    page.print()


def device_tables(page: Page, device: DeviceResult, phase: Phase) -> None:
    """Those that follow the table of kernels."""
    tables: dict[str, Callable[[Page, DeviceResult], None]] = {
        "Draws": kernel_tables.pipeline_table,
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
    if page.full:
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


def _whole_phase(page: Page, report: Report, device: DeviceResult) -> None:
    page.gap()
    page.paragraph(f"All figures for {summary.scope(report, replace(device, period=None))}", "bold")
    if device.usage.busy:
        page.paragraph(_usage(device))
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
            "The tables below include it; --from steady leaves it out.",
            "dim",
        )
    kernel_tables.kernel_table(page, device)
    device_tables(page, device, report.phase)
    stamp_gap = device.stamp_gap or 0
    if any((k.share or 0) > 0.05 and k.median and k.median < _NEAR_STAMP_COST * stamp_gap for k in device.kernels):
        page.gap()
        page.paragraph(
            f"Each time alone includes up to {duration(stamp_gap)} that the timestamps themselves take.", "dim"
        )


def _usage(device: DeviceResult) -> str:
    sentence = ", ".join(f"{name} {time}" for name, time in summary.busy_and_idle(device).items()) + "."
    in_kernels = sum(kernel.total or 0 for kernel in device.kernels)
    if 0 < in_kernels < _NEARLY_ALL * device.usage.busy:
        sentence += f" Kernels took {duration(in_kernels)}; the rest of the busy time went to barriers and timestamps."
    return sentence[0].upper() + sentence[1:]

"""The parts of a report that look into a kernel: its lines, its replacement, and its registers."""

from collections.abc import Iterator
from typing import Any

import msgspec

from vkpulse.analysis.results import DeviceResult, KernelResult, Report
from vkpulse.features.lines.text import lines_details
from vkpulse.features.registers.analysis import all_statistics
from vkpulse.features.registers.text import register_details, register_table
from vkpulse.features.replace.text import replacement_details, replacement_json
from vkpulse.render.page import Page

# Of the kernels that a glob chose.
_MOST_IN_FULL = 3


def tried_kernels(report: Report) -> list[KernelResult]:
    return [kernel for device in report.devices for kernel in device.kernels if kernel.was_chosen]


def trial_overview(page: Page, report: Report) -> None:
    probed = 0
    for kernel in tried_kernels(report):
        probed += kernel.line_profile is not None
        if probed <= _MOST_IN_FULL or not kernel.line_profile:
            _trials(page, kernel, everything=False)
    if probed > _MOST_IN_FULL:
        page.gap()
        page.paragraph(f"{probed - _MOST_IN_FULL} more kernels were measured; 'vkpulse report --kernel' shows each.")


def register_overview(page: Page, device: DeviceResult) -> None:
    register_table(page, [(kernel.title, kernel.resources) for kernel in device.kernels])


def all_details(page: Page, kernel: KernelResult, device: DeviceResult) -> None:
    _trials(page, kernel, everything=True)
    if kernel.resources:
        register_details(page, kernel.resources, kernel.compiled_for or device.gpu.name)


def _trials(page: Page, kernel: KernelResult, *, everything: bool) -> None:
    if kernel.replacements:
        replacement_details(page, kernel)
    if kernel.line_profile:
        page.gap()
        lines_details(page, kernel.line_profile, kernel.title, everything=everything)
    for obstacle in kernel.obstacles:
        page.gap()
        page.paragraph(f"{kernel.title} ran untouched: {obstacle}.", "yellow", bullet="! ")


def detail_keys(kernel: KernelResult) -> dict[str, Any]:
    """The keys that join a kernel's own in the JSON."""
    profile = msgspec.structs.asdict(kernel.line_profile) if kernel.line_profile else {}
    profile.pop("texts", None)
    keys: dict[str, Any] = msgspec.to_builtins(
        {
            "statistics": all_statistics(kernel.resources),
            "executables": list(kernel.resources),
            "compiled_for": kernel.compiled_for or None,
            "untouched_because": list(kernel.obstacles),
            **profile,
        }
    )
    return keys


def replacements_json(report: Report) -> Iterator[dict[str, Any]]:
    return (replacement_json(kernel, result) for kernel in tried_kernels(report) for result in kernel.replacements)

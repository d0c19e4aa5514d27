"""The command that usually comes after a result."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from vkpulse.analysis.results import KernelResult, Report
from vkpulse.reports.page import Page

_WIDTH = 80


def suggest(page: Page, command: str, kernel: KernelResult) -> None:
    """The command's last KERNEL stands for the kernel. The line is for pasting, so only a plain name goes in."""
    before, _, after = command.rpartition("KERNEL")
    plain = kernel.title.isascii() and kernel.title.isidentifier()
    fits = len(before + kernel.title + after) <= _WIDTH
    page.command(before + (kernel.title if plain and fits else kernel.kernel.id[:8]) + after)


def after_report(page: Page, report: Report, trace_path: Path | None) -> None:
    kernels = [kernel for device in report.devices for kernel in device.kernels]
    if report.kernel_pattern is not None:
        _after_details(page, kernels)
        return
    frames = report.frames
    if frames and frames.bound == "gpu" and not report.geometry:
        page.command("Next: vkpulse run --geometry -- APP")
    elif frames and frames.bound == "cpu" and trace_path:
        page.command(f"Next: vkpulse report {shlex.quote(str(trace_path))} --frames")
    elif trace_path:
        _details(page, kernels, trace_path)


def after_trials(page: Page, kernels: Sequence[KernelResult], trace_path: Path | None) -> None:
    probed = [kernel for kernel in kernels if kernel.inside]
    if probed and trace_path:
        _details(page, probed, trace_path)
    _after_details(page, kernels, "Then" if probed and trace_path else "Next")


def _costliest(kernels: Sequence[KernelResult]) -> KernelResult:
    return max(kernels, key=lambda kernel: kernel.steady_share or kernel.share or 0)


def _details(page: Page, kernels: Sequence[KernelResult], trace_path: Path) -> None:
    if kernels:
        suggest(page, f"Next: vkpulse report {shlex.quote(str(trace_path))} --kernel KERNEL", _costliest(kernels))


def _after_details(page: Page, kernels: Sequence[KernelResult], lead: str = "Next") -> None:
    """The loop of speeding a shader up: see its lines, try an edit, and compare whole runs."""
    shaders = [kernel for kernel in kernels if kernel.kernel.kind == "dispatch" and not kernel.obstacles]
    if not shaders:
        return
    kernel = _costliest(shaders)
    if kernel.replacements:
        if kernel.replacements[0].comparison.verdict == "faster":
            page.command(f"{lead}: build it in, check the results, and vkpulse diff OLD.vkp NEW.vkp")
    elif kernel.inside:
        suggest(page, f"{lead}: vkpulse run --replace KERNEL=edited.comp -- APP", kernel)
    else:
        suggest(page, f"{lead}: vkpulse run --lines KERNEL -- APP", kernel)

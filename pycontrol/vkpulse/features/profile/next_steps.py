"""The command that usually comes after a result. Private functions get the kernels with the costliest first."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from vkpulse.features.profile.findings import leading_share
from vkpulse.features.profile.results import KernelResult, Report
from vkpulse.render.page import Page

_WIDTH = 80
_ID_LENGTH = 8
_SNAPSHOT = "vkpulse capture snapshot {} -o k.vksnap -- APP"
_PLAIN_NAME = re.compile(r"[\w.\[\]]{1,60}", re.ASCII)


def suggest(page: Page, command: str, kernel: KernelResult) -> None:
    """The command's last KERNEL stands for the kernel. The line is for pasting, so only a plain name goes in."""
    before, _, after = command.rpartition("KERNEL")
    plain = kernel.title.isascii() and kernel.title.isidentifier()
    fits = len(kernel.title) <= _ID_LENGTH or len(before + kernel.title + after) <= _WIDTH
    page.command(before + (kernel.title if plain and fits else kernel.kernel.id[:_ID_LENGTH]) + after)


def after_report(page: Page, report: Report, trace_path: Path | None) -> None:
    ranked = [(leading_share(device, kernel), kernel) for device in report.devices for kernel in device.kernels]
    kernels = [k for _, k in sorted(ranked, key=lambda pair: -pair[0]) if k.count > k.unrecorded]
    if report.kernel_pattern is not None:
        if kernels and kernels[0].kernel.kind == "pass":
            suggest(page, "Next: vkpulse capture renderdoc --select KERNEL -o pass.rdc -- APP", kernels[0])
        else:
            _after_details(page, kernels)
            _at_shape(page, kernels, "Or: vkpulse explain {} -- APP")
            _at_shape(page, kernels, f"Or: {_SNAPSHOT}")
        return
    frames = report.frames
    if frames and frames.bound == "gpu" and (frames.extent or report.draws) and not report.geometry:
        page.command("Next: vkpulse run --geometry -- APP")
    elif frames and frames.bound == "cpu" and trace_path:
        page.command(f"Next: vkpulse report {shlex.quote(str(trace_path))} --frames")
    elif trace_path:
        _details(page, kernels, trace_path)


def after_trials(page: Page, kernels: Sequence[KernelResult], trace_path: Path | None) -> None:
    kernels = sorted(kernels, key=lambda kernel: -(kernel.share or 0))
    probed = [kernel for kernel in kernels if kernel.line_profile]
    if probed and trace_path:
        _details(page, probed, trace_path)
    _after_details(page, kernels, "Then" if probed and trace_path else "Next")
    _at_shape(page, [kernel for kernel in kernels if _is_wrong(kernel)], f"Next: {_SNAPSHOT}")


def after_frames(page: Page, trace_path: Path) -> None:
    page.command(f"Next, for a timeline: vkpulse export {shlex.quote(str(trace_path))} -o frames.pftrace")


def _details(page: Page, kernels: Sequence[KernelResult], trace_path: Path) -> None:
    if kernels:
        suggest(page, f"Next: vkpulse report {shlex.quote(str(trace_path))} --kernel KERNEL", kernels[0])


def _after_details(page: Page, kernels: Sequence[KernelResult], lead: str = "Next") -> None:
    """The loop of speeding a shader up: see its lines, try an edit, and compare whole runs."""
    shaders = [kernel for kernel in kernels if kernel.kernel.kind == "dispatch" and not kernel.obstacles]
    if not shaders:
        return
    kernel = shaders[0]
    if kernel.replacements:
        costliest = kernel.replacements[0]
        if _is_wrong(kernel) or costliest.verdict != "faster":
            return
        if costliest.check == "passed" and costliest.applied is None:
            page.command(f"{lead}: add --apply, so that the program's own timer shows the gain")
        else:
            page.command(f"{lead}: build it in, check the results, and vkpulse diff OLD.vkp NEW.vkp")
    elif kernel.line_profile:
        suggest(page, f"{lead}: vkpulse run --replace KERNEL=edited.comp -- APP", kernel)
    else:
        suggest(page, f"{lead}: vkpulse run --lines KERNEL -- APP", kernel)


def _is_wrong(kernel: KernelResult) -> bool:
    return any(each.check == "wrong" for each in kernel.replacements)


def _at_shape(page: Page, kernels: Sequence[KernelResult], command: str) -> None:
    """The command's {} stands for options that select the shape at which an edit is wrong, or else the costliest."""
    kernel = next((kernel for kernel in kernels if kernel.kernel.kind == "dispatch"), None)
    if kernel is None:
        return
    shape = next((each.shape for each in kernel.replacements if each.check == "wrong"), None)
    shape = shape or next(iter(kernel.shapes), None)
    options: list[str] = []
    if shape and not shape.rounded:
        if shape.groups and any(other.groups != shape.groups for other in kernel.shapes):
            options += "--groups", ",".join(map(str, shape.groups)).removesuffix(",1").removesuffix(",1")
        for name, value in shape.push_constants.items():
            if _PLAIN_NAME.fullmatch(name):
                options += "--push", f"{name}={value:.10g}"
    suggest(page, command.format(shlex.join([*options, "--select", "KERNEL"])), kernel)

"""The command that usually comes after a result. Private functions get the kernels with the costliest first."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from vkpulse.analysis.phase import Phase
from vkpulse.features.profile.findings import has_verdict
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.files import STAGES
from vkpulse.render.advice import Advice
from vkpulse.render.page import Page

_WIDTH = 80
_NEXT = "Next: "
_ID_LENGTH = 8
_DETAILS = "vkpulse report TRACE --kernel KERNEL"
_EXPLAIN = "vkpulse explain {} --keep k.vksnap -- APP"
_SNAPSHOT = "vkpulse capture snapshot {} -o k.vksnap -- APP"
_PLAIN_NAME = re.compile(r"[\w.\[\]]{1,60}", re.ASCII)


def _naming(command: str, kernel: KernelResult) -> str:
    """The command's last KERNEL stands for the kernel. The line is for pasting, so only a plain name goes in."""
    before, _, after = command.rpartition("KERNEL")
    plain = kernel.title.isascii() and kernel.title.isidentifier()
    # Without --draws, nothing tells which other pipelines draw, and the name would select its namesakes too.
    plain &= kernel.kernel.kind != "draw" or kernel.drawn is not None
    fits = len(kernel.title) <= _ID_LENGTH or len(before.removeprefix(_NEXT) + kernel.title + after) <= _WIDTH - len(
        _NEXT
    )
    return before + (kernel.title if plain and fits else kernel.kernel.id[:_ID_LENGTH]) + after


def suggest(page: Page, command: str, kernel: KernelResult) -> None:
    page.suggest(_naming(command, kernel))


def look_into(kernel: KernelResult) -> str:
    """The command that says why it is slow, if there is one."""
    if kernel.kernel.kind == "dispatch":
        return _at_shape(kernel, _EXPLAIN)
    if kernel.kernel.kind == "draw" and kernel.kernel.code:
        return _naming("vkpulse run --lines KERNEL -- APP", kernel)
    return "vkpulse run --draws -- APP" if kernel.kernel.kind == "pass" and not kernel.whole_pass else ""


def after_summary(page: Page, report: Report, advice: Sequence[Advice], trace_path: Path | None) -> None:
    """The step for the best thing to do that has one; or else a closer look at what the finding names."""
    kernels = _ranked(device.in_period for device in report.devices)
    commands = [each.command for each in advice]
    if has_verdict(report):
        commands.append("vkpulse report TRACE --frames")
    commands += [*map(look_into, kernels[:1]), *(_naming(_DETAILS, kernel) for kernel in kernels[:1])]
    trace = shlex.quote(str(trace_path)) if trace_path else None
    if trace and report.devices and not page.full:
        page.command(f"More: vkpulse report {trace}{_phase_options(report.phase)} --all")
    for command in commands:
        verb, has_trace, rest = command.partition(" TRACE ")
        if (
            command
            and (trace or not has_trace)
            and not ("--draws" in command and any(kernel.drawn for kernel in kernels))
        ):
            page.suggest(f"Next: {verb} {trace} {rest}" if has_trace else f"Next: {command}")
            return


def _phase_options(phase: Phase) -> str:
    given = {"--from": phase.start, "--to": phase.end, "--label": phase.label}
    return "".join(f" {option} {shlex.quote(value)}" for option, value in given.items() if value is not None)


def _ranked(devices: Iterable[DeviceResult]) -> list[KernelResult]:
    shares = [(kernel.share or 0, kernel) for device in devices for kernel in device.kernels]
    return [k for _, k in sorted(shares, key=lambda pair: -pair[0]) if k.count > k.unrecorded]


def after_kernels(page: Page, report: Report) -> None:
    kernels = _ranked(report.devices) or [kernel for device in report.devices for kernel in device.uncounted]
    if kernels and kernels[0].kernel.kind == "pass":
        suggest(page, "Next: vkpulse capture renderdoc --select KERNEL -o pass.rdc -- APP", kernels[0])
        return
    if any(kernel.was_chosen for kernel in kernels[:1]):
        _after_details(page, kernels)
        _suggest_at_shape(page, kernels, f"Or: {_EXPLAIN}")
    else:
        _suggest_at_shape(page, kernels, _NEXT + _EXPLAIN)
        _after_details(page, kernels, "Or")


def after_trials(page: Page, kernels: Sequence[KernelResult], trace_path: Path | None) -> None:
    kernels = sorted(kernels, key=lambda kernel: -(kernel.share or 0))
    probed = [kernel for kernel in kernels if kernel.line_profile]
    if probed and trace_path:
        trace, kernel = shlex.quote(str(trace_path)), probed[0]
        command = f"vkpulse report {trace} --kernel KERNEL"
        if kernel.line_profile and kernel.line_profile.disassembly:
            command = f"vkpulse export {trace} -o {_edited(kernel.line_profile.probes.stage)} --kernel KERNEL"
        suggest(page, _NEXT + command, kernel)
    _after_details(page, kernels, "Then" if probed and trace_path else "Next")
    _suggest_at_shape(page, [kernel for kernel in kernels if _is_wrong(kernel)], f"Next: {_SNAPSHOT}")


def after_frames(page: Page, trace_path: Path) -> None:
    page.command(f"Next, for a timeline: vkpulse export {shlex.quote(str(trace_path))} -o frames.pftrace")


def _edited(stage: str) -> str:
    return f"edited.{STAGES[stage]}"


def _after_details(page: Page, kernels: Sequence[KernelResult], lead: str = "Next") -> None:
    """The loop of speeding a shader up: see its lines, try an edit, and compare whole runs."""
    shaders = [kernel for kernel in kernels if kernel.kernel.kind in ("dispatch", "draw") and not kernel.obstacles]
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
        edited = _edited(kernel.line_profile.probes.stage)
        suggest(page, f"{lead}: vkpulse run --replace KERNEL={edited} -- APP", kernel)
    else:
        suggest(page, f"{lead}: vkpulse run --lines KERNEL -- APP", kernel)


def _is_wrong(kernel: KernelResult) -> bool:
    return any(each.check == "wrong" for each in kernel.replacements)


def _suggest_at_shape(page: Page, kernels: Sequence[KernelResult], command: str) -> None:
    if kernel := next((kernel for kernel in kernels if kernel.kernel.kind == "dispatch"), None):
        page.suggest(_at_shape(kernel, command))


def _at_shape(kernel: KernelResult, command: str) -> str:
    """The command's {} stands for options that select the shape at which an edit is wrong, or else the costliest."""
    shape = next((each.shape for each in kernel.replacements if each.check == "wrong"), None)
    shape = shape or next(iter(kernel.shapes), None)
    options: list[str] = []
    if shape and not shape.rounded:
        if shape.groups and any(other.groups != shape.groups for other in kernel.shapes):
            options += "--groups", ",".join(map(str, shape.groups)).removesuffix(",1").removesuffix(",1")
        for name, value in shape.push_constants.items():
            if _PLAIN_NAME.fullmatch(name):
                options += "--push", f"{name}={value:.10g}"
    return _naming(command.format(shlex.join([*options, "--select", "KERNEL"])), kernel)

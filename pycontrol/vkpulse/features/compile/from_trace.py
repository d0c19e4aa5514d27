"""A trace's kernels as shaders to compile: the one to investigate, or all of a report's for an AMD chip."""

from dataclasses import replace
from pathlib import Path

from vkpulse.analysis.kernels import compile_times, has_id, match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.features.compile.driver import compile_for_amd
from vkpulse.features.profile.results import KernelResult, Report
from vkpulse.features.registers.analysis import Registers, all_statistics, resources_of
from vkpulse.spirv.validation import validate
from vkpulse.trace import open_trace
from vkpulse.trace.tables import Kernel

_MOST_LISTED = 6


def kernel_of_trace(path: Path, pattern: str | None) -> Kernel:
    """Without a pattern, the one whose pipeline took longest to make. It need not have run."""
    trace = open_trace(path)
    if pattern is None:
        times = compile_times(trace)
        rows = [row for row, kernel in enumerate(trace.kernels) if kernel.code]
        if not rows:
            raise VkpulseError(f"{path} holds no compute shader. Give the shader's file instead.")
        return trace.kernels[max(rows, key=lambda row: times.get(row, (0,))[0])]
    idle = [
        kernel
        for kernel in trace.kernels
        if not kernel.executed and (kernel.name == pattern or has_id(kernel, pattern))
    ]
    try:
        matches = match_kernels(trace, pattern)
    except VkpulseError:
        if not (matches := idle):
            raise
    found = list({kernel.id: kernel for kernel in matches if kernel.code}.values())
    if not found:
        raise VkpulseError(f"{path} holds no shader for '{pattern}': only compute kernels have one. Give its file.")
    if len(found) > 1:
        listed = ", ".join(f"{kernel.id[:8]} ({kernel.name})" for kernel in found[:_MOST_LISTED])
        raise VkpulseError(f"'{pattern}' matches {len(found)} kernels. Give one's id, such as {listed}.")
    return found[0]


def as_on_amd(report: Report, chip: str) -> Report:
    if not any(_is_compilable(result) for device in report.devices for result in device.kernels):
        raise VkpulseError(f"the trace has no compute shader for '{report.kernel_pattern}'. Choose a dispatch.")
    devices = [replace(d, kernels=[_compiled(result, chip) for result in d.kernels]) for d in report.devices]
    return replace(report, devices=devices)


def _is_compilable(result: KernelResult) -> bool:
    return result.kernel.kind == "dispatch" and bool(result.kernel.code)


def _compiled(result: KernelResult, chip: str) -> KernelResult:
    if not _is_compilable(result):
        return result
    kernel = result.kernel
    validate(kernel.code, f"the shader of {kernel.name}")
    compiled = compile_for_amd(kernel.code, kernel.entry_point, kernel.specialization, chip)
    resources = resources_of(compiled.executables, compiled.device, kernel.summary.workgroup_size)
    registers = Registers(resources, all_statistics(resources), compiled.device, compiled_for=compiled.device)
    return replace(result, features=result.features | {"registers": registers})

"""A report's kernels as they would compile for an AMD chip."""

from dataclasses import replace

from vkpulse.analysis.results import KernelResult, Report
from vkpulse.errors import VkpulseError
from vkpulse.features.compile.driver import compile_for_amd
from vkpulse.features.registers.analysis import resources_of
from vkpulse.spirv.validation import validate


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
    return replace(result, resources=tuple(resources), compiled_for=compiled.device)

"""A kernel's SPIR-V, as the program gave it to the driver."""

from pathlib import Path

from vkpulse.analysis.kernels import match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.files import SPIRV, replacing
from vkpulse.trace import Trace

_MOST_NAMED = 6


def write_spirv(trace: Trace, pattern: str, path: Path) -> list[str]:
    """Returns what the user needs to know besides."""
    kernels = [kernel for kernel in match_kernels(trace, pattern) if kernel.code]
    if not kernels:
        raise VkpulseError(f"the trace has no SPIR-V for '{pattern}'. Choose a dispatch.")
    if len({kernel.code for kernel in kernels}) > 1:
        named = ", ".join(f"{kernel.name} ({kernel.id[:8]})" for kernel in kernels[:_MOST_NAMED])
        raise VkpulseError(f"'{pattern}' matches several shaders: {named}. Choose one by its id.")
    with replacing(path, SPIRV) as file:
        file.write(kernels[0].code)
    specialized = any(kernel.specialization for kernel in kernels)
    return ["its specialization values are not in the file; 'vkpulse report --kernel' lists them."] * specialized

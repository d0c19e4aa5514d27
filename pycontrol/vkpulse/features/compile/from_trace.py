"""A kernel of a trace as the shader to investigate."""

from pathlib import Path

from vkpulse.analysis.kernels import compile_times, has_id, match_kernels
from vkpulse.errors import VkpulseError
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

"""Traces for other tools: HTML, Perfetto, tables and Prometheus."""

from importlib import import_module
from pathlib import Path

from vkpulse.analysis.kernels import match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.files import SPIRV, replacing
from vkpulse.substitution.substitutes import shader_of
from vkpulse.trace import Trace

_MOST_NAMED = 6
# The module and the function for each suffix, imported only when used.
_EXPORTERS = {
    ".csv": ("csv", "write_csv"),
    ".parquet": ("parquet", "write_parquet"),
    ".pftrace": ("perfetto.export", "write_perfetto"),
    ".html": ("html.export", "write_html"),
}


def export(trace: Trace, path: Path) -> list[str]:
    """Writes the trace in the format that the path's suffix names. Returns what the file itself cannot say."""
    if path.suffix.lower() not in _EXPORTERS:
        *others, last = _EXPORTERS
        also = " For JSON, use 'vkpulse report --json'." if path.suffix.lower() == ".json" else ""
        raise VkpulseError(
            f"cannot tell a format from the name {path}. End it in {', '.join(others)} or {last}.{also}", status=2
        )
    module, function = _EXPORTERS[path.suffix.lower()]
    return getattr(import_module(f"{__name__}.{module}"), function)(trace, path) or []


def write_spirv(trace: Trace, pattern: str, path: Path, stage: str | None = None) -> list[str]:
    """Returns what the user needs to know besides."""
    kernels = [kernel for kernel in match_kernels(trace, pattern) if kernel.code]
    if not kernels:
        raise VkpulseError(f"the trace has no SPIR-V for '{pattern}'. Choose a dispatch.")
    try:
        shaders = [shader_of(kernel, stage) if stage else kernel for kernel in kernels]
    except VkpulseError as error:
        raise VkpulseError(f"'{pattern}' cannot be saved: {error}.") from None
    if len({shader.code for shader in shaders}) > 1:
        named = ", ".join(f"{kernel.name} ({kernel.id[:8]})" for kernel in kernels[:_MOST_NAMED])
        raise VkpulseError(f"'{pattern}' matches several shaders: {named}. Choose one by its id.")
    with replacing(path, SPIRV) as file:
        file.write(shaders[0].code)
    specialized = any(shader.specialization for shader in shaders)
    return ["its specialization values are not in the file; 'vkpulse report --kernel' lists them."] * specialized

"""One kernel's shader from a trace: as SPIR-V, or as GLSL to edit."""

from pathlib import Path

from vkpulse.analysis.kernels import match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.files import SPIRV, STAGES, Kind, UnwritableError, replacing
from vkpulse.shaders.decompiling import decompile
from vkpulse.spirv.validation import validate
from vkpulse.substitution.substitutes import shader_of
from vkpulse.trace import Trace

GLSL = Kind("GLSL shader", rb"#version")
_STAGE_OF = {f".{suffix}": stage for stage, suffix in STAGES.items()}
_MOST_NAMED = 6


def write_shader(trace: Trace, pattern: str, path: Path, stage: str | None = None) -> list[str]:
    """A suffix of GLSL's also picks the stage. Returns what the user needs to know besides."""
    of_glsl = _STAGE_OF.get(path.suffix.lower())
    if of_glsl and stage not in (None, of_glsl):
        raise VkpulseError(f"a {path.suffix} file holds a {of_glsl} shader. Leave out --stage.", 2)
    stage = of_glsl or stage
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
    content = shaders[0].code
    if of_glsl:
        validate(content, kernels[0].name)
        content = decompile(content, shaders[0].entry_point).encode()
        protect_edits(path, content)
    with replacing(path, GLSL if of_glsl else SPIRV) as file:
        file.write(content)
    specialized = any(shader.specialization for shader in shaders)
    return ["its specialization values are not in the file; 'vkpulse report --kernel' lists them."] * specialized


def protect_edits(path: Path, glsl: bytes | None) -> None:
    """Raises unless the file is absent, or is that GLSL."""
    try:
        differs = path.is_file() and path.read_bytes() != glsl
    except OSError as error:
        raise UnwritableError(path, error.strerror or str(error)) from None
    if differs:
        raise UnwritableError(path, "it exists, and may hold your edits", "Move it, or give -o another name.")

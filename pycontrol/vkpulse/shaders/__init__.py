"""From a shader file, as its author saved it, to SPIR-V."""

from vkpulse.shaders.commands import COMPILERS, Options, target_of
from vkpulse.shaders.compiling import Compiled, CompileError, Invocation, compile_shader, invocation
from vkpulse.shaders.entries import EntryPoint, entry_points, pick_entry
from vkpulse.shaders.source import Source, read_source

__all__ = [
    "COMPILERS",
    "CompileError",
    "Compiled",
    "EntryPoint",
    "Invocation",
    "Options",
    "Source",
    "compile_shader",
    "entry_points",
    "invocation",
    "pick_entry",
    "read_source",
    "target_of",
]

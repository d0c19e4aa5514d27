"""From a shader's file to SPIR-V: as its user builds it, and once more with nothing inlined or unrolled."""

import re
from dataclasses import dataclass, replace

from vkpulse.children.running import Limits, Outcome, Watcher, run_child
from vkpulse.shaders import Options, Source, invocation
from vkpulse.shaders.commands import choose_compiler, find_program

_OPTIMISING = re.compile(r"-O\w?")
_ABOUT_DEBUGGING = re.compile(r"-g\w*|-Zi")
# Slang obeys these itself, and the module would show only the outcome.
_LEFT_TO_THE_DRIVER = {"ForceUnroll": "unroll", "ForceInline": "noinline"}


@dataclass(frozen=True)
class Built:
    compiler: str
    outcome: Outcome
    code: bytes = b""  # empty unless the outcome is "done"
    entry_point: str = ""


def build(source: Source, options: Options, limits: Limits, watch: Watcher | None) -> Built:
    """A compiler that refuses the source raises CompileError; one that crashes or takes too long is a result."""
    with invocation(source, options) as run:
        outcome = run_child(run.command, limits, watch)
        if outcome.ending not in ("done", "failed"):
            return Built(run.compiler, outcome)
        return Built(run.compiler, outcome, run.result(outcome.status, outcome.message).code, run.entry.name)


def optimises(options: Options) -> bool:
    return any(_OPTIMISING.fullmatch(flag) and flag not in ("-O0", "-Od") for flag in options.flags)


def as_written(source: Source, options: Options) -> Options:
    """The options for a module that keeps the source's functions, loops and lines."""
    compiler = choose_compiler(source, options.compiler)
    flags = [flag for flag in options.flags if not _OPTIMISING.fullmatch(flag) and not _ABOUT_DEBUGGING.fullmatch(flag)]
    if compiler == "slangc":
        # Its fuller debug information adds a copy of every variable.
        return replace(options, defines=_LEFT_TO_THE_DRIVER | dict(options.defines), flags=[*flags, "-g1"])
    if source.language == "hlsl" and compiler == "glslc":
        # glslc always inlines HLSL. glslang is the same compiler, with a switch for that.
        find_program("glslang")
        compiler, flags = "glslang", [flag for flag in flags if re.match("-[DI].", flag)]
    if source.language == "hlsl":
        flags.append("-fcgl" if compiler == "dxc" else "-Od")
    return replace(options, compiler=compiler, debug=True, flags=flags)

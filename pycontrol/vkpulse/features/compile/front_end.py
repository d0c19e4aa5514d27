"""From a shader's file to SPIR-V: as its user builds it, and once more with nothing inlined or unrolled."""

import re
from dataclasses import dataclass, replace

from vkpulse.children.running import Limits, Outcome, Watcher
from vkpulse.shaders import Options, Source, invocation
from vkpulse.shaders.commands import choose_compiler, find_program, with_own_flags

_OPTIMISING = re.compile(r"-O\w?")
_ABOUT_DEBUGGING = re.compile(r"-g\w*|-Zi")
_OPTIMISE_UNASKED = ("dxc", "slangc")
# Slang obeys these itself, and the module would show only the outcome.
_LEFT_TO_THE_DRIVER = {"ForceUnroll": "unroll", "ForceInline": "noinline"}


@dataclass(frozen=True)
class Built:
    compiler: str
    outcome: Outcome
    code: bytes = b""  # empty unless the outcome is "done"
    entry_point: str = ""
    optimised: bool = False


def build(source: Source, options: Options, limits: Limits, watch: Watcher | None) -> Built:
    """A compiler that refuses the source raises CompileError; one that crashes or takes too long is a result."""
    with invocation(source, options) as run:
        outcome = run.run(limits, watch)
        if outcome.ending not in ("done", "failed"):
            return Built(run.compiler, outcome)
        code = run.result(outcome.status, outcome.message).code
        levels = [word for word in run.command if _OPTIMISING.fullmatch(word)]
        optimised = levels[-1] not in ("-O0", "-Od") if levels else run.compiler in _OPTIMISE_UNASKED
        return Built(run.compiler, outcome, code, run.entry.name, optimised)


def as_written(source: Source, options: Options) -> Options:
    """The options for a module that keeps the source's functions, loops and lines."""
    options = with_own_flags(options)
    compiler = choose_compiler(source, options.compiler)
    flags = [flag for flag in options.flags if not _OPTIMISING.fullmatch(flag) and not _ABOUT_DEBUGGING.fullmatch(flag)]
    if compiler == "slangc":
        # Its fuller debug information adds a copy of every variable.
        return replace(options, defines=_LEFT_TO_THE_DRIVER | dict(options.defines), flags=[*flags, "-g1", "-O0"])
    if source.language == "hlsl" and compiler == "glslc":
        # glslc always inlines HLSL. glslang is the same compiler, with a switch for that.
        find_program("glslang")
        compiler, flags = "glslang", [flag for flag in flags if re.match("-[DI].", flag)]
    if source.language == "hlsl":
        flags += ["-O0", "-fcgl"] if compiler == "dxc" else ["-Od"]
    return replace(options, compiler=compiler, debug=True, flags=flags)

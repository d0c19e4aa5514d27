from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import print_json
from vkpulse.cli.options import (
    CompilerOption,
    DefineOption,
    DeviceOption,
    EntryOption,
    FlagOption,
    IncludeOption,
    JsonOption,
    LanguageOption,
    TargetOption,
    chip_option,
    kernel_option,
    parse_flags,
    seconds_option,
    size_option,
)
from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE

_LEAST_MEMORY = 100_000
_LONGEST_TIMEOUT = 10**6


def compile(
    shader: Annotated[
        Path, typer.Argument(metavar="SHADER", readable=False, help="GLSL, HLSL, Slang, WGSL or SPIR-V; or a trace.")
    ],
    after_dashes: Annotated[list[str] | None, typer.Argument(metavar="[-- FLAG...]", hidden=True)] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Compile again without each top suspect.")] = False,
    predict_only: Annotated[
        bool, typer.Option("--predict-only", help="Stop after the findings; time nothing.")
    ] = False,
    timeout: Annotated[float, seconds_option(help="The time limit of each stage.")] = 60,
    memory: Annotated[
        int | None, size_option(help="Its memory limit, as in 4GB. Default: 3/4 of what is free.")
    ] = None,
    amd: Annotated[str | None, chip_option("Use RADV for this AMD chip, such as navi21.")] = None,
    device: DeviceOption = None,
    isa: Annotated[bool, typer.Option("--isa", help="Add registers and assembly.")] = False,
    passes: Annotated[
        bool, typer.Option("--passes", help="List every pass of spirv-opt, not just the slowest.")
    ] = False,
    kernel: Annotated[str | None, kernel_option("Of a trace, instead of its slowest to create")] = None,
    entry: EntryOption = None,
    stage: Annotated[
        str | None,
        typer.Option("--stage", metavar="STAGE", help="compute, vertex or fragment, if the file does not tell."),
    ] = None,
    language: LanguageOption = None,
    defines: DefineOption = None,
    includes: IncludeOption = None,
    spec: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A specialization constant, by name or id.")
    ] = None,
    compiler: CompilerOption = None,
    target_env: TargetOption = "vulkan1.1",
    flags: FlagOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a shader compiles slowly: which stage, and which line.

    The findings come first. Each stage is then timed in a process of its own; Ctrl-C prints what is known so far.
    Whatever follows -- goes to the compiler.

    \b
    Examples:
      vkpulse compile blur.comp --confirm
      vkpulse compile water.hlsl --entry Main -D QUALITY=3 --spec 0=128
      vkpulse compile blur.comp --amd navi21 --isa -- -O
      vkpulse compile app.vkp --kernel 'matmul*'
    """

    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise VkpulseError(f"--timeout {timeout:g} is out of range. Give the seconds that one stage may take.", 2)
    if memory is not None and memory < _LEAST_MEMORY:
        raise VkpulseError(f"no compiler fits in {memory:,} bytes. Give --memory a unit, as in 500MB.", 2)
    if predict_only and (confirm or isa or amd is not None):
        raise VkpulseError("--predict-only compiles nothing. Leave it out to use --confirm, --isa or --amd.", 2)
    if device is not None and amd is not None:
        raise VkpulseError("--amd makes a device of its own. Leave out --device.", 2)
    limits = lazy.Limits(timeout) if memory is None else lazy.Limits(timeout, memory)
    own_flags = _compiler_flags(flags or [], after_dashes or [])

    subject, values = str(shader), {}
    if kernel is not None or TRACE.is_in(shader):
        chosen = lazy.kernel_of_trace(shader, kernel)
        source, subject = lazy.Source(shader, "spirv", code=chosen.code), chosen.name
        entry, values = chosen.entry_point, chosen.specialization
    else:
        source = lazy.read_source(shader, language)
    if source.language == "spirv" and (defines or includes or compiler or own_flags):
        raise VkpulseError(f"{shader} is compiled already. Give its source to use defines, includes or flags.", 2)
    macros = dict(map(lazy.split_define, defines or []))
    options = lazy.ShaderOptions(entry, stage, macros, includes or [], target_env, compiler=compiler, flags=own_flags)
    request = lazy.CompileRequest(source, options, spec or [], values, amd, isa, device)
    found = lazy.Investigation(subject, limits)
    status = lazy.investigate(
        request, found, measure=not predict_only, confirm=confirm, all_passes=passes, as_json=as_json
    )
    if as_json:
        print_json(lazy.compile_summary(found))
    raise typer.Exit(status)


def _compiler_flags(quoted: list[str], after_dashes: list[str]) -> list[str]:
    if after_dashes and not after_dashes[0].startswith("-"):
        raise VkpulseError(f"'{after_dashes[0]}' is one shader too many. Give one, and compiler flags after --.", 2)
    return [*parse_flags(quoted), *after_dashes]

import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkpulse.cli.messages import print_json
from vkpulse.cli.options import DeviceOption, JsonOption, chip_option, kernel_option, seconds_option, size_option
from vkpulse.cli.shader_options import (
    CompilerOption,
    DefineOption,
    EntryOption,
    FlagOption,
    IncludeOption,
    LanguageOption,
    TargetOption,
    parse_flags,
)
from vkpulse.cli.trace_files import is_trace
from vkpulse.errors import VkpulseError

if TYPE_CHECKING:
    from vkpulse.features.compile.investigation import Request
    from vkpulse.features.compile.results import Investigation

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
    from vkpulse.children.running import Limits
    from vkpulse.features.compile.investigation import Request
    from vkpulse.features.compile.results import Investigation
    from vkpulse.shaders import Options, Source, read_source
    from vkpulse.shaders.entries import split_define

    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise VkpulseError(f"--timeout {timeout:g} is out of range. Give the seconds that one stage may take.", 2)
    if memory is not None and memory < _LEAST_MEMORY:
        raise VkpulseError(f"no compiler fits in {memory:,} bytes. Give --memory a unit, as in 500MB.", 2)
    if predict_only and (confirm or isa or amd is not None):
        raise VkpulseError("--predict-only compiles nothing. Leave it out to use --confirm, --isa or --amd.", 2)
    if device is not None and amd is not None:
        raise VkpulseError("--amd makes a device of its own. Leave out --device.", 2)
    limits = Limits(timeout) if memory is None else Limits(timeout, memory)
    own_flags = _compiler_flags(flags or [], after_dashes or [])

    subject, values = str(shader), {}
    if kernel is not None or is_trace(shader):
        from vkpulse.features.compile.from_trace import kernel_of_trace

        chosen = kernel_of_trace(shader, kernel)
        source, subject = Source(shader, "spirv", code=chosen.code), chosen.name
        entry, values = chosen.entry_point, chosen.specialization
    else:
        source = read_source(shader, language)
    if source.language == "spirv" and (defines or includes or compiler or own_flags):
        raise VkpulseError(f"{shader} is compiled already. Give its source to use defines, includes or flags.", 2)
    macros = dict(map(split_define, defines or []))
    options = Options(entry, stage, macros, includes or [], target_env, compiler=compiler, flags=own_flags)
    request = Request(source, options, spec or [], values, amd, isa, device)
    # An interrupt can come between the making of a stage's folder and the `with` that would remove it.
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as scratch:
        tempfile.tempdir = scratch
        try:
            _investigate(request, Investigation(subject, limits), not predict_only, confirm, passes, as_json)
        finally:
            tempfile.tempdir = None


def _investigate(
    request: "Request", found: "Investigation", measure: bool, confirm: bool, all_passes: bool, as_json: bool
) -> None:
    from vkpulse.features.compile.investigation import Investigator
    from vkpulse.features.compile.progress import Progress
    from vkpulse.features.compile.text import print_measurements, print_prediction

    progress, shown, status = Progress(sys.stderr, found.limits), False, 0

    def interrupt(number: int, _: object) -> None:
        nonlocal status
        if not status:  # a second one must not cut the cleaning up short
            status = 128 + number
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        investigator = Investigator(request, found, progress.announce)
        investigator.predict()
        progress.clear()
        shown = bool(found.findings)
        if not as_json or (measure and shown):
            print_prediction(found, sys.stderr if as_json else sys.stdout)
            sys.stdout.flush()
        if measure:
            investigator.measure()
        if confirm:
            investigator.confirm()
        found.complete = True
    except KeyboardInterrupt:
        found.notes.append("It was interrupted, so the stage that was running and all later ones are missing.")
    finally:
        progress.clear()
    if as_json:
        from vkpulse.features.compile.json_report import compile_json

        print_json(compile_json(found))
    else:
        print_measurements(found, sys.stdout, findings_shown=shown, all_passes=all_passes, assembly=request.assembly)
    # Outgrowing a limit is the slowness that was asked about, and no failure.
    failed = any(stage.outcome.ending in ("failed", "crashed") for stage in found.stages)
    raise typer.Exit(status or int(failed))


def _compiler_flags(quoted: list[str], after_dashes: list[str]) -> list[str]:
    if after_dashes and not after_dashes[0].startswith("-"):
        raise VkpulseError(f"'{after_dashes[0]}' is one shader too many. Give one, and compiler flags after --.", 2)
    return [*parse_flags(quoted), *after_dashes]

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli.choosing import GroupsOption, PushOption, parse_groups, parse_push_constants
from vkpulse.cli.connecting import CONNECT, KeysOption
from vkpulse.cli.options import seconds_option
from vkpulse.cli.profiling import (
    BudgetOption,
    FrameLabelOption,
    GeometryOption,
    IsaOption,
    OutputOption,
    TimingOption,
    environment_with,
    profile,
)
from vkpulse.cli.shader_options import (
    CompilerOption,
    DefineOption,
    EntryOption,
    FlagOption,
    IncludeOption,
    LanguageOption,
    parse_flags,
)
from vkpulse.errors import VkpulseError


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="APP...", help="The program and its arguments.")
    ] = None,
    output: OutputOption = None,
    timing: TimingOption = None,
    budget: BudgetOption = None,
    geometry: GeometryOption = False,
    frame_label: FrameLabelOption = None,
    isa: IsaOption = False,
    lines: Annotated[
        str | None, typer.Option(metavar="KERNEL", help="Count and time this kernel's lines, loops and functions.")
    ] = None,
    nth: Annotated[int | None, typer.Option(metavar="N", help="With --lines: only this execution, from 1.")] = None,
    replace: Annotated[
        str | None,
        typer.Option(
            metavar="KERNEL=SHADER", help="Let an edited shader take turns with the kernel, and compare them."
        ),
    ] = None,
    entry: EntryOption = None,
    define: DefineOption = None,
    include: IncludeOption = None,
    language: LanguageOption = None,
    compiler: CompilerOption = None,
    flag: FlagOption = None,
    groups: GroupsOption = None,
    push: PushOption = None,
    connect: Annotated[str | None, CONNECT] = None,
    keys: KeysOption = None,
    duration: Annotated[float | None, seconds_option(help="With --connect: stop after this long.")] = None,
) -> None:
    """Profile a program, and report when it ends.

    The program keeps its standard input and output, and its exit status becomes ours. The report goes to standard
    error, and covers every Vulkan process that the program starts.

    --groups and --push narrow --lines and --replace to one shape. Both also work with --connect, on a program that was
    started with VKPULSE_LINES=1. The options from --entry to --flag are for the shader of --replace.

    \b
    Examples:
      vkpulse run -- ./app --size 4096
      vkpulse run -o train.vkp --timing each -- python train.py
      vkpulse run --geometry -- ./ui
      vkpulse run --lines matmul -- ./app
      vkpulse run --replace matmul=edited.comp -- ./app
    """
    kernel, shader = _kernel_and_shader(replace) if replace is not None else (lines, "")
    for is_wrong, remedy in (
        (not command and connect is None, "give the program to run, as in 'vkpulse run -- ./app'"),
        (command and connect is not None, "give either a program after '--' or --connect"),
        (lines is not None and replace is not None, "give either --lines or --replace"),
        (replace is not None and not (kernel and shader), "write --replace like matmul=edited.comp"),
        (lines is None and nth is not None, "--nth goes with --lines"),
        (replace is None and (entry or define or include), "--entry, --define and --include go with --replace"),
        (replace is None and (language or compiler or flag), "--language, --compiler and --flag go with --replace"),
        (kernel is None and (groups or push), "--groups and --push go with --lines or --replace"),
        (kernel is None and not command, "--connect goes with --lines or --replace; else use 'vkpulse record'"),
        (command and (keys or duration), "--keys and --duration go with --connect"),
        (
            not command and (timing or budget or geometry or frame_label or isa),
            "--timing, --budget, --geometry, --frame-label and --isa take effect at launch, so not with --connect",
        ),
    ):
        if is_wrong:
            raise VkpulseError(f"{remedy}. See 'vkpulse run --help'.", 2)

    environment = environment_with(timing, budget, geometry=geometry, frame_label=frame_label, isa=isa)
    if kernel is None:
        raise typer.Exit(profile(command or (), environment, output, sys.stderr))

    from vkpulse.cli import swapping
    from vkpulse.shaders import Options
    from vkpulse.shaders.entries import split_define
    from vkpulse.target.selector import Selector

    selector = Selector(kernel, None, parse_groups(groups), parse_push_constants(push), 1 if nth is None else nth)
    if shader:
        macros = dict(map(split_define, define or ()))
        options = Options(entry, defines=macros, includes=include or (), compiler=compiler, flags=parse_flags(flag))
        order = swapping.replacing(selector, Path(shader).expanduser(), options, language)
    else:
        order = swapping.probing(selector, nth)
    if command:
        raise typer.Exit(swapping.swap_in_launched(order, command, environment, output, sys.stderr))
    raise typer.Exit(swapping.swap_in_running(order, connect or "", keys, duration, output, sys.stdout))


def _kernel_and_shader(text: str) -> tuple[str, str]:
    """A kernel's name and a path may both hold "=", so the longest path that exists decides."""
    splits = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="] or [("", "")]
    return next((split for split in splits if os.access(split[1], os.F_OK)), splits[-1])

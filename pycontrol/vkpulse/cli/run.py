import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, TextIO

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import note_stop_signals, say
from vkpulse.cli.options import (
    CONNECT,
    AllOption,
    BudgetOption,
    CompilerOption,
    DefineOption,
    DrawsOption,
    EntryOption,
    FlagOption,
    FrameLabelOption,
    GeometryOption,
    GroupsOption,
    IncludeOption,
    IsaOption,
    KeysOption,
    LanguageOption,
    MaxSizeOption,
    OutputOption,
    PushOption,
    StageOption,
    TimingOption,
    environment_with,
    parse_flags,
    parse_groups,
    parse_push_constants,
    seconds_option,
)
from vkpulse.errors import VkpulseError
from vkpulse.target.environment import inherited_environment
from vkpulse.target.launcher import launch, run_unprofiled
from vkpulse.target.parts import trace_path


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="APP...", help="The program and its arguments.")
    ] = None,
    output: OutputOption = None,
    full: AllOption = False,
    timing: TimingOption = None,
    budget: BudgetOption = None,
    max_size: MaxSizeOption = None,
    geometry: GeometryOption = False,
    draws: DrawsOption = False,
    frame_label: FrameLabelOption = None,
    isa: IsaOption = False,
    counters: Annotated[
        bool, typer.Option("--counters", help="Sample an NVIDIA GPU's bandwidth, issue and tensor use over time.")
    ] = False,
    check_barriers: Annotated[
        bool, typer.Option("--check-barriers", help="Tell which barriers the data needs, and what the others cost.")
    ] = False,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="With --check-barriers: measure the gain inside the program.")
    ] = False,
    tuned: Annotated[
        Path | None,
        typer.Option(metavar="FILE.vktune", readable=False, help="Apply the winners of 'vkpulse tune'."),
    ] = None,
    lines: Annotated[
        str | None, typer.Option(metavar="KERNEL", help="Count and time this kernel's lines, loops and functions.")
    ] = None,
    nth: Annotated[int | None, typer.Option(metavar="N", help="With --lines: only this execution, from 1.")] = None,
    stage: StageOption = None,
    replace: Annotated[
        str | None,
        typer.Option(
            metavar="KERNEL=SHADER", help="Check an edited shader against the kernel, and compare their times."
        ),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="With --replace: run only the edit, at each shape where it has passed.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(metavar="T", help="Outputs may differ by this fraction. Default: 1e-4 for floats.")
    ] = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Time the edit without checking its outputs.")] = False,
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
    started with VKPULSE_LINES=1. The options from --apply to --flag are for --replace. Without --apply, the program
    gets only the original's results. A wrong edit gives the exit status 1.

    --tuned profiles nothing, unless another option asks for a profile, as -o does.

    \b
    Examples:
      vkpulse run -- ./app --size 4096
      vkpulse run -o train.vkp --timing each -- python train.py
      vkpulse run --draws -- ./ui
      vkpulse run --check-barriers -- ./app
      vkpulse run --lines matmul -- ./app
      vkpulse run --replace matmul=edited.comp -- ./app
      vkpulse run --replace matmul=edited.comp --apply -- ./app
      vkpulse run --tuned app.vktune -- ./app
    """
    kernel, shader = _kernel_and_shader(replace) if replace is not None else (lines, "")
    for is_wrong, remedy in (
        (not command and connect is None, "give the program to run, as in 'vkpulse run -- ./app'"),
        (command and connect is not None, "give either a program after '--' or --connect"),
        (lines is not None and replace is not None, "give either --lines or --replace"),
        (replace is not None and not (kernel and shader), "write --replace like matmul=edited.comp"),
        (confirm and not check_barriers, "--confirm goes with --check-barriers"),
        (
            check_barriers and kernel is not None,
            "--check-barriers needs a run of its own, not with --lines or --replace",
        ),
        (
            counters and (confirm or kernel is not None),
            "--counters needs a run of its own, not with --lines, --replace or --confirm",
        ),
        (lines is None and nth is not None, "--nth goes with --lines"),
        (replace is None and (entry or define or include), "--entry, --define and --include go with --replace"),
        (replace is None and (language or compiler or flag), "--language, --compiler and --flag go with --replace"),
        (
            replace is None and (apply or no_check or tolerance is not None),
            "--apply, --tolerance and --no-check go with --replace",
        ),
        (no_check and (apply or tolerance is not None), "--apply and --tolerance need the check that --no-check omits"),
        (kernel is None and stage, "--stage goes with --lines or --replace"),
        (kernel is None and (groups or push), "--groups and --push go with --lines or --replace"),
        (kernel is None and not command, "--connect goes with --lines or --replace; else use 'vkpulse record'"),
        (tuned and not command, "--tuned takes effect at launch, so not with --connect"),
        (not command and max_size, "--max-size takes effect at launch, so not with --connect"),
        (command and (keys or duration), "--keys and --duration go with --connect"),
        (
            not command and (timing or budget or geometry or draws or frame_label or isa),
            "--timing, --budget, --geometry, --draws, --frame-label and --isa take effect at launch, so not with "
            "--connect",
        ),
    ):
        if is_wrong:
            raise VkpulseError(f"{remedy}. See 'vkpulse run --help'.", 2)

    environment = environment_with(timing, budget, geometry=geometry, draws=draws, frame_label=frame_label, isa=isa)
    if check_barriers:
        environment["VKPULSE_CHECK_BARRIERS"] = "1"
    if confirm:
        environment["VKPULSE_CONFIRM"] = "1"
    if counters:
        environment["VKPULSE_COUNTERS"] = "1"
    if max_size:
        environment["VKPULSE_MAX_SIZE"] = str(max_size)
    if full:
        environment["VKPULSE_ALL"] = "1"
    if tuned:
        profiles = output or kernel is not None or environment != inherited_environment()
        # The program may change its folder before it loads the layer.
        environment["VKPULSE_TUNED"] = str(Path(os.path.expanduser(tuned)).absolute())  # noqa: PTH111
        if not profiles:
            raise typer.Exit(run_unprofiled(command or (), environment, say))
    if kernel is None:
        raise typer.Exit(profile(command or (), environment, output, sys.stderr))

    selector = lazy.Selector(kernel, None, parse_groups(groups), parse_push_constants(push), 1 if nth is None else nth)
    if shader:
        macros = dict(map(lazy.split_define, define or ()))
        options = lazy.ShaderOptions(
            entry, stage, defines=macros, includes=include or (), compiler=compiler, flags=parse_flags(flag)
        )
        edit = lazy.Replacing(Path(shader).expanduser(), options, language, say, applies=apply, tolerance=tolerance)
        request = lazy.replace_request(selector, edit, say, check=not no_check)
    else:
        request = lazy.lines_request(selector, nth, say, stage)
    if command:
        with request.launched(command, environment, output) as launched:
            status = _report(request, launched.trace, output, sys.stderr, launched.status, command)
        raise typer.Exit(status)
    raise typer.Exit(_in_running_program(request, connect or "", keys, duration, output, sys.stdout))


def _kernel_and_shader(text: str) -> tuple[str, str]:
    """A kernel's name and a path may both hold "=", so the longest path that exists decides."""
    splits = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="] or [("", "")]
    return next((split for split in splits if os.access(split[1], os.F_OK)), splits[-1])


def profile(command: Sequence[str], environment: Mapping[str, str], output: Path | None, file: TextIO) -> int:
    """Runs the command under the layer, prints its report to `file`, and returns its status."""
    confirms = environment.get("VKPULSE_CHECK_BARRIERS") == environment.get("VKPULSE_CONFIRM") == "1"
    samples = environment.get("VKPULSE_COUNTERS") == "1" and not confirms
    with (
        lazy.Sampling(environment, say) if samples else nullcontext() as sampling,
        lazy.launch_confirming(command, environment, output, say)
        if confirms
        else launch(
            command,
            environment,
            output,
            notify=say,
            meanwhile=_import_reporting,
            finish=sampling.finish if sampling else bytes,
        ) as run,
    ):
        try:
            report = lazy.analyse(trace := lazy.open_for_report(run.trace))
        except VkpulseError as error:
            raise VkpulseError(str(error), run.status or error.status) from error
        # Whether or not anyone reads the report, the status is the program's. Rich exits on a broken pipe.
        with suppress(OSError, SystemExit):
            lazy.print_report(report, file, output, full=environment.get("VKPULSE_ALL") == "1", program=command)
            file.flush()
    if sampling:
        sampling.check(trace)
    label = environment.get("VKPULSE_FRAME_LABEL")
    if label and not (report.frames and report.frames.source == "label"):
        say(f"no debug label matched '{label}', so none marks a frame. The glob must match a label's whole text.")
    if environment.get("VKPULSE_GEOMETRY") == "1" and not report.geometry:
        say("--geometry found no render pass to count.")
    if environment.get("VKPULSE_DRAWS") == "1" and not report.draws:
        say("--draws found no draws.")
    if confirms and (found := report.features.get("barriers")) and found.unneeded and not found.confirmed:
        say(
            "--confirm measured nothing. It needs a command buffer that runs many times, with unneeded barriers inside."
        )
    if output is None:
        say("the trace was not kept. Add '-o NAME.vkp' to look closer with 'vkpulse report'.")
    return run.status


def _import_reporting() -> object:
    """That takes longer than a short program takes to run, so it is done while the program runs."""
    return lazy.open_for_report, lazy.analyse, lazy.print_report


def _in_running_program(
    request: "lazy.ReplaceRequest",
    endpoint: str,
    keys: Path | None,
    seconds: float | None,
    output: Path | None,
    file: TextIO,
) -> int:
    signals = note_stop_signals()
    until = time.monotonic() + (seconds or math.inf)
    say(f"asking {endpoint} for {request.selector}. Ctrl-C stops.")
    with trace_path(output) as path:
        request.record(endpoint, keys, path, lambda: not signals and time.monotonic() < until)
        return _report(request, path, output, file, 0)


def _report(
    request: "lazy.ReplaceRequest",
    path: Path,
    output: Path | None,
    file: TextIO,
    status: int,
    program: Sequence[str] = (),
) -> int:
    """The program's status; or 1 if that is 0, and the edit is wrong or there is no result."""
    try:
        result = lazy.result_of(request, path, status)
    except VkpulseError as error:
        raise VkpulseError(str(error), status or error.status) from error
    # Whether or not anyone reads the report, the status is the program's. Rich exits on a broken pipe.
    with suppress(OSError if file is sys.stderr else BrokenPipeError, SystemExit):
        lazy.print_trials(result.report, file, output, program)
        file.flush()
    return status or int(result.failed)

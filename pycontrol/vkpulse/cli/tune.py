import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from vkpulse.cli import bench, lazy
from vkpulse.cli.console import print_json, say
from vkpulse.cli.options import (
    CompilerOption,
    DeviceOption,
    EntryOption,
    FlagOption,
    IncludeOption,
    JsonOption,
    LanguageOption,
    TargetOption,
    kernel_option,
    output_file_option,
    percent_option,
    seconds_option,
)
from vkpulse.files import TUNING, Output
from vkpulse.target.environment import inherited_environment
from vkpulse.target.launcher import launch
from vkpulse.text import counted, printable

_SECONDS_BETWEEN_LINES = 10


def _many(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def tune(
    subject: Annotated[
        list[str],
        typer.Argument(
            metavar="(K.vksnap... [SOURCE] | SHADER | -- APP...)", help="Snapshots, a shader, or a program to launch."
        ),
    ],
    select: Annotated[str | None, kernel_option("Only this kernel of the program", "--select")] = None,
    spec: Annotated[
        bench.Many,
        _many(
            metavar="NAME=VALUES",
            help="A specialization constant, by name or id: 8,12,16 or 1..8 or 16..256*2, or a formula of the others.",
        ),
    ] = None,
    define: Annotated[bench.Many, _many("--define", "-D", metavar="NAME=VALUES", help="A macro's values.")] = None,
    workgroup: bench.WorkgroupOption = None,
    subgroup_size: Annotated[
        bench.Many, _many(metavar="N[,N...]", help="Subgroup sizes to require; 0 leaves it to the driver.")
    ] = None,
    constraint: Annotated[
        bench.Many, _many("--constraint", "--where", metavar="FORMULA", help="Only settings with it: 'BM % TM == 0'.")
    ] = None,
    groups: Annotated[
        str | None, _many(metavar="X[,Y,Z]", help="Workgroups to dispatch. Formulas follow the settings: 'n/TILE'.")
    ] = None,
    invocations: bench.InvocationsOption = None,
    seconds: Annotated[float, seconds_option("--time", help="Search for this long, over all kernels.")] = 60,
    tries: Annotated[int | None, _many(metavar="N", help="Try at most this many settings of a kernel.")] = None,
    output: Annotated[Path | None, output_file_option("FILE.vktune", "Write the winners, for --tuned of run.")] = None,
    buffer: bench.BufferOption = None,
    image: bench.ImageOption = None,
    values: bench.ValuesOption = None,
    entry: EntryOption = None,
    floor: Annotated[float, percent_option(help="A gain below this is none.")] = 1,
    tolerance: bench.ToleranceOption = None,
    cold: bench.ColdOption = False,
    seed: Annotated[int, _many(metavar="N", help="For the search and the random fills.")] = 0,
    device: DeviceOption = None,
    timeout: Annotated[float, seconds_option(help="Give up on a compile or a run that takes this long.")] = 60,
    include: IncludeOption = None,
    language: LanguageOption = None,
    compiler: CompilerOption = None,
    target: TargetOption = "",
    optimize: bench.OptimizeOption = False,
    flag: FlagOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the fastest settings that keep a compute kernel right.

    Given nothing to vary, it tries the workgroup size and the shader's own constants. A program runs twice, to its end.
    Ctrl-C ends the search, and keeps the best so far.

    \b
    Examples:
      vkpulse tune -o app.vktune -- ./app
      vkpulse tune a.vksnap b.vksnap --time 30s
      vkpulse tune a.vksnap --spec ROWS=1..8 --groups 'ceil(n/ROWS)'
      vkpulse tune blur.comp -D TILE=8,16,32 --workgroup 64,256
    """
    launches = ("--" in sys.argv or select is not None) and not lazy.is_snapshot(subject[0])
    command = subject if launches else None
    entries = [entry] if entry else None
    with ExitStack() as cleanup:
        destination = cleanup.enter_context(Output(output, TUNING)) if output else None
        with _showing_progress() as progress, _output_to_stderr(as_json):
            result = lazy.tune(
                *(() if command else subject),
                command=command,
                select=select,
                environment=dict.fromkeys(os.environ) | inherited_environment(),
                **bench.input_keywords(groups, invocations, buffer, image, values, entries, define, spec, workgroup),
                subgroup_sizes=[size for text in subgroup_size or () for size in text.split(",")],
                constraints=constraint or (),
                seconds=seconds,
                tries=tries,
                floor=floor / 100,
                tolerance=tolerance,
                cold=cold,
                seed=seed,
                device=device,
                timeout=timeout,
                **bench.compiler_keywords(language, include, target, optimize, compiler, flag),
                progress=progress,
                notify=say,
                launcher=launch,
            )
        if output and result.tuning and not result.tuning.winners and output.is_file() and output.stat().st_size:
            say(f"there is no winner, so {output} is kept as it was.")
        elif destination and result.tuning:
            result.save(draft := destination.new_draft())
            destination.install(draft)
    if as_json:
        print_json(lazy.tune_json(result))
    else:
        lazy.print_tuning(result, sys.stdout, output, command)
    if not any(each.best for each in result.kernels):
        raise typer.Exit(1)


@contextmanager
def _output_to_stderr(is_wanted: bool) -> Iterator[None]:
    """What a program prints must not get into the JSON."""
    original = os.dup(1)
    os.dup2(2 if is_wanted else original, 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def _showing_progress() -> Iterator[Callable[["lazy.TuneProgress"], None]]:
    """A terminal gets one line that changes, and a log a new one now and then."""
    console, said_at = lazy.Console(stderr=True), time.monotonic()
    status, is_shown = console.status(""), False

    def show(progress: "lazy.TuneProgress") -> None:
        nonlocal said_at, is_shown
        counts = f"{counted(progress.tried, 'setting')} tried, {progress.rejected:,} rejected"
        text = f"{progress.kernel}: {counts}, best ratio {progress.best_ratio:.2f}."
        if console.is_terminal:
            status.update(console.render_str(printable(text), markup=False, emoji=False, highlight=False))
            if not is_shown:  # only now, when no program is printing
                is_shown = True
                status.start()
        elif time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
            said_at = time.monotonic()
            say(text)

    try:
        yield show
    finally:
        status.stop()

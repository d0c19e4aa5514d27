import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import say
from vkpulse.cli.options import (
    CONNECT,
    BudgetOption,
    DrawsOption,
    FrameLabelOption,
    GeometryOption,
    IsaOption,
    KeysOption,
    TimingOption,
    ToolName,
    environment_with,
)
from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE
from vkpulse.text import printable


def top(
    what: Annotated[
        list[str] | None, typer.Argument(metavar="[T.vkp | -- APP...]", help="A trace, or a program to launch.")
    ] = None,
    connect: Annotated[str | None, CONNECT] = None,
    keys: KeysOption = None,
    timing: TimingOption = None,
    budget: BudgetOption = None,
    geometry: GeometryOption = False,
    draws: DrawsOption = False,
    frame_label: FrameLabelOption = None,
    isa: IsaOption = False,
    lines: Annotated[bool, typer.Option("--lines", help="Let the key i measure the lines of a kernel.")] = False,
    counters: Annotated[bool, typer.Option("--counters", help="Show an NVIDIA GPU's hardware counters.")] = False,
    capture: Annotated[
        ToolName | None,
        typer.Option(
            metavar="TOOL", help="Let the key c capture: snapshot, renderdoc or rgp. With snapshot, e explains."
        ),
    ] = None,
) -> None:
    """Watch a running program, or browse a trace.

    With no argument, pick one of your running programs. Press ? in the view for its keys.

    \b
    Examples:
      vkpulse top
      vkpulse top -- ./app --size 4096
      vkpulse top --capture snapshot -- ./app
      vkpulse top --connect tcp://board:7733 --keys vkpulse-keys/controller
      vkpulse top app.vkp
    """
    if what and connect is not None:
        raise VkpulseError("give either --connect or a trace or program, not both.", status=2)
    browses = bool(what) and _names_a_trace(what or [])
    if (timing or budget) and (browses or not what):
        raise VkpulseError("--timing and --budget are for a program that top launches. In the view, press t.", status=2)
    if capture and (browses or not what):
        raise VkpulseError("--capture is for a program that top launches. Start others with VKPULSE_CAPTURE.", status=2)
    if counters and (browses or not what):
        raise VkpulseError("--counters is for a program that top launches.", status=2)
    if (geometry or draws or frame_label or isa or lines) and (browses or not what):
        raise VkpulseError(
            "--geometry, --draws, --frame-label, --isa and --lines are for a program that top launches. "
            "Start others with VKPULSE_GEOMETRY=1, VKPULSE_DRAWS=1, VKPULSE_FRAME_LABEL, VKPULSE_ISA=1 or "
            "VKPULSE_LINES=1.",
            status=2,
        )
    if what and browses:
        _browse(Path(what[0]))
    elif what:
        _need_terminal("vkpulse run -- APP")

        environment = environment_with(timing, budget, geometry=geometry, draws=draws, frame_label=frame_label, isa=isa)
        if lines:
            environment["VKPULSE_LINES"] = "1"
        if counters:
            environment["VKPULSE_COUNTERS"] = "1"
        raise typer.Exit(lazy.watch_launched(what, environment, say, capture.value if capture else None))
    elif connect is not None:
        _need_terminal("vkpulse record --connect")

        raise typer.Exit(lazy.watch(connect, keys))
    else:
        _pick(keys)


def _names_a_trace(what: list[str]) -> bool:
    """By its name or its first bytes: the parser does not say whether "--" came first."""
    if what[0].endswith(".vkp"):
        if len(what) > 1:
            raise VkpulseError("top browses one trace, and takes nothing after it.", status=2)
        return True
    return len(what) == 1 and TRACE.is_in(Path(what[0]))


def _has_terminal() -> bool:
    return all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"


def _need_terminal(instead: str) -> None:
    if not _has_terminal():
        raise VkpulseError(f"the live view needs a terminal. Use 'ssh -t', or '{instead}' in a script.")


def _browse(path: Path) -> None:
    trace = lazy.open_for_report(path)
    if _has_terminal():
        raise typer.Exit(lazy.browse_trace(trace, path))

    lazy.print_report(lazy.analyse(trace), sys.stdout, path)


def _pick(keys: Path | None) -> None:
    if _has_terminal():
        raise typer.Exit(lazy.pick_and_watch(keys))
    programs = lazy.running_programs()
    for program in programs:
        print(program.pid, printable(program.endpoint), printable(" ".join(program.command)), sep="\t")
    if not programs:
        say("no program is running with the layer. Start one with VKPULSE=1, or ask 'vkpulse doctor PID'.")

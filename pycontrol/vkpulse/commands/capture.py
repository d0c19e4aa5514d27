import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.commands.choosing import GroupsOption, PushOption, parse_groups, parse_push_constants
from vkpulse.commands.connecting import CONNECT, KeysOption, check_seconds
from vkpulse.commands.messages import say
from vkpulse.commands.profiling import ToolName
from vkpulse.errors import VkpulseError
from vkpulse.target.environment import inherited_environment

_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def capture(
    tool_name: Annotated[ToolName, typer.Argument(metavar="{renderdoc,rgp}", help="The tool.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", readable=False, help="The capture.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- APP...]", help="A program to launch.")] = None,
    select: Annotated[str | None, typer.Option(metavar="KERNEL", help="A name, a glob or an id prefix.")] = None,
    label: Annotated[str | None, typer.Option(metavar="GLOB", help="Only inside a matching debug label.")] = None,
    groups: GroupsOption = None,
    push: PushOption = None,
    nth: Annotated[int, typer.Option(metavar="N", help="Which such execution, from the launch or from now.")] = 1,
    slower_than: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start counting after one that took longer, as in 5ms.")
    ] = None,
    connect: Annotated[str | None, CONNECT] = None,
    keys: KeysOption = None,
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", callback=check_seconds, help="With --connect: when to give up."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="With --connect: repeat a transfer that failed.")] = False,
    buffer_size: Annotated[str | None, typer.Option(metavar="SIZE", help="rgp: its trace buffer, as in 256M.")] = None,
    frame: Annotated[bool, typer.Option("--frame", help="rgp: the next whole frame instead of the submit.")] = False,
) -> None:
    """Capture the submit that holds a chosen dispatch, with RenderDoc or the Radeon GPU Profiler.

    A launched program runs on to its end, and its exit status becomes ours.

    \b
    Examples:
      vkpulse capture rgp --select matmul --nth 3 -o m.rgp -- ./app
      vkpulse capture renderdoc --select 'blur*' --slower-than 5ms -o blur.rdc -- ./app
      vkpulse capture renderdoc --select blur -o blur.rdc --connect tcp://board:7733
    """
    if bool(command) == (connect is not None):
        raise VkpulseError("give either a program after '--' or --connect.", 2)
    if command and (again or wait or keys):
        raise VkpulseError("--again, --wait and --keys go with --connect.", 2)
    if not command and (buffer_size or frame):
        raise VkpulseError("--buffer-size and --frame take effect when a program starts, so not with --connect.", 2)
    if again == (select is not None or label is not None):
        raise VkpulseError("--again takes no choice of kernel." if again else "choose with --select or --label.", 2)

    import vkpulse
    from vkpulse.analysis.phase import parse_time
    from vkpulse.capture.launching import capture_launched
    from vkpulse.capture.tool import ToolOptions
    from vkpulse.capture.tools import tool_named

    selector = vkpulse.Selector(
        kernel="*" if select is None else select,
        label=label,
        groups=parse_groups(groups),
        push_constants=parse_push_constants(push),
        nth=nth,
        slower_than=None if slower_than is None else parse_time(slower_than),
    )
    if command:
        tool = tool_named(tool_name.value, ToolOptions(_parse_size(buffer_size) if buffer_size else None, frame))
        raise typer.Exit(capture_launched(command, inherited_environment(), tool, selector, output, say))
    # Leaving by an exception withdraws the request.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with vkpulse.connect(connect or "", keys) as program, _progress_bar() as progress:
        if not again:
            say(f"asking {program.endpoint} for {selector}. Ctrl-C withdraws the request.")
        result = program.capture(
            None if again else selector, output, tool=tool_name.value, timeout=wait, progress=progress
        )
    for line in result.describe():
        say(line)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    bar = progress.Progress("fetching", *columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("")

    def show(received: int, size: int) -> None:
        bar.update(task, completed=received, total=size)
        bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([kmg]?)i?b?", text.lower(), re.ASCII)
    if not match or not (size := round(float(match[1]) * _BYTES[match[2]])):
        raise VkpulseError(f"'{text}' is not a size. Write it like 256M or 1G.", 2)
    return size

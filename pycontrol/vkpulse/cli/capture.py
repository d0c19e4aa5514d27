import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import hint, say
from vkpulse.cli.options import (
    CONNECT,
    GroupsOption,
    KeysOption,
    LabelOption,
    PushOption,
    ToolName,
    kernel_option,
    parse_groups,
    parse_push_constants,
    seconds_option,
    size_option,
)
from vkpulse.errors import VkpulseError
from vkpulse.target.environment import inherited_environment
from vkpulse.units import parse_time


def capture(
    tool_name: Annotated[
        ToolName, typer.Argument(metavar="TOOL", help="snapshot, renderdoc, or rgp for the Radeon GPU Profiler.")
    ],
    named: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The capture, or a folder/ for it.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- APP...]", help="A program to launch.")] = None,
    select: Annotated[str | None, kernel_option("What to capture", "--select")] = None,
    label: LabelOption = None,
    groups: GroupsOption = None,
    push: PushOption = None,
    nth: Annotated[int, typer.Option(metavar="N", help="Which such execution, from the launch or from now.")] = 1,
    slower_than: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start counting after one that took longer, as in 5ms.")
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="snapshot: one of each chosen kernel, into the folder that -o names.")
    ] = False,
    connect: Annotated[str | None, CONNECT] = None,
    keys: KeysOption = None,
    wait: Annotated[float | None, seconds_option(help="With --connect: give up after this long.")] = None,
    again: Annotated[bool, typer.Option("--again", help="With --connect: repeat a transfer that failed.")] = False,
    buffer_size: Annotated[int | None, size_option(help="rgp: its trace buffer, as in 256M.")] = None,
    frame: Annotated[bool, typer.Option("--frame", help="rgp: the next whole frame instead of the submit.")] = False,
) -> None:
    """Capture a dispatch: as a snapshot, or with RenderDoc or RGP.

    A snapshot holds the dispatch with its data, and replays without the program. The others hold its whole submit.
    A launched program runs on to its end, and its exit status becomes ours.

    \b
    Examples:
      vkpulse capture snapshot --select matmul -o m.vksnap -- ./app
      vkpulse capture rgp --select matmul --nth 3 -o m.rgp -- ./app
      vkpulse capture renderdoc --select blur --slower-than 5ms -o b.rdc ./app
      vkpulse capture renderdoc --select blur -o b.rdc --connect 4711
    """
    if bool(command) == (connect is not None):
        raise VkpulseError("give either a program after '--' or --connect.", 2)
    if command and (again or wait or keys):
        raise VkpulseError("--again, --wait and --keys go with --connect.", 2)
    if not command and (buffer_size or frame):
        raise VkpulseError("--buffer-size and --frame take effect when a program starts, so not with --connect.", 2)
    if again == (select is not None or label is not None or each):
        raise VkpulseError("--again takes no choice of kernel." if again else "choose with --select or --label.", 2)
    if each and (again or tool_name != ToolName.snapshot):
        raise VkpulseError("--each is for new snapshots. Other captures hold one submit.", 2)

    selector = lazy.Selector(
        kernel="*" if select is None else select,
        label=label,
        groups=parse_groups(groups),
        push_constants=parse_push_constants(push),
        nth=nth,
        slower_than=None if slower_than is None else parse_time(slower_than),
        each_kernel=each,
    )
    tool = lazy.tool_named(tool_name.value, lazy.ToolOptions(buffer_size, frame))
    output = Path(named)
    if named.endswith("/"):
        lazy.make_folder(output)
    file = shlex.quote(str(output / f"KERNEL{tool.suffix}" if each or output.is_dir() else output))
    next_step = f"next: open {file} in {tool.viewer}."
    if tool_name == ToolName.snapshot:
        next_step = (
            f"next: 'vkpulse explain {file}' says what limits it, and 'vkpulse bench {file} EDIT' tries an edit."
        )
    if command:
        if not (status := lazy.capture_launched(command, inherited_environment(), tool, selector, output, say)):
            hint(next_step)
        raise typer.Exit(status)
    # Leaving by an exception withdraws the request.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with lazy.connect(connect or "", keys) as program, _progress_bar() as progress:
        if not again:
            say(f"asking {program.endpoint} for {selector}. Ctrl-C withdraws the request.")
        result = program.capture(
            None if again else selector, output, tool=tool_name.value, timeout=wait, progress=progress
        )
    for line in result.describe():
        say(line)
    hint(next_step)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    console = lazy.Console(stderr=True)
    columns = lazy.BarColumn(), lazy.DownloadColumn(), lazy.TransferSpeedColumn()
    bar = lazy.Progress("fetching", *columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("")

    def show(received: int, size: int) -> None:
        bar.update(task, completed=received, total=size)
        bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()

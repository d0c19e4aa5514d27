import sys
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.errors import VkpulseError

TraceArgument = Annotated[Path, typer.Argument(metavar="T.vkp", readable=False, help="A trace from 'vkpulse run -o'.")]


def report(
    trace: TraceArgument,
    kernel: Annotated[
        str | None, typer.Option("--kernel", metavar="KERNEL", help="Show a kernel in detail: name, glob or id prefix.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Leave out work before this: 1.5s, 200ms or steady.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Leave out work after this.")] = None,
    frames: Annotated[bool, typer.Option("--frames", help="List every frame.")] = False,
    label: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Keep only work inside a matching debug label.")
    ] = None,
    amd: Annotated[
        str | None,
        typer.Option(
            metavar="CHIP", help="With --kernel: its registers and assembly on this AMD chip, such as navi21."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with times in nanoseconds.")] = False,
) -> None:
    """Say where the GPU time in a trace went.

    \b
    Examples:
      vkpulse report app.vkp
      vkpulse report app.vkp --kernel 'matmul*'
      vkpulse report app.vkp --kernel matmul --amd navi21
      vkpulse report app.vkp --from 2s --to 2.5s --json
    """
    if amd is not None and kernel is None:
        raise VkpulseError("--amd compiles one kernel. Choose it with --kernel.", 2)

    import json

    from vkpulse.analysis import analyse
    from vkpulse.analysis.phase import Phase
    from vkpulse.commands.board_samples import report_board_samples
    from vkpulse.reports.json_report import report_json
    from vkpulse.reports.terminal import print_report
    from vkpulse.trace import open_trace

    if report_board_samples(trace, as_json=as_json, narrowed=any((kernel, start, end, label, frames))):
        return
    result = analyse(open_trace(trace), Phase(start, end, label), kernel)
    if amd is not None:
        from vkpulse.compiling.cross import as_on_amd

        result = as_on_amd(result, amd)
    if frames:
        from vkpulse.reports.frame_list import print_frame_list

        print_frame_list(result, sys.stdout, as_json=as_json)
    elif as_json:
        print(json.dumps(report_json(result), indent=2))
    else:
        print_report(result, sys.stdout, trace)

import sys
from typing import Annotated

import typer

from vkpulse.cli.messages import print_json
from vkpulse.cli.options import (
    FromOption,
    JsonOption,
    LabelOption,
    ToOption,
    TraceArgument,
    chip_option,
    kernel_option,
)
from vkpulse.errors import VkpulseError


def report(
    trace: TraceArgument,
    kernel: Annotated[str | None, kernel_option("Show a kernel in detail")] = None,
    start: FromOption = None,
    end: ToOption = None,
    frames: Annotated[bool, typer.Option("--frames", help="List every frame.")] = False,
    label: LabelOption = None,
    amd: Annotated[
        str | None, chip_option("With --kernel: its registers and assembly on this AMD chip, such as navi21.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say where the GPU time in a trace went.

    It also reads what vkpulse-sample wrote on a board without Vulkan.

    \b
    Examples:
      vkpulse report app.vkp
      vkpulse report app.vkp --kernel 'matmul*'
      vkpulse report app.vkp --kernel matmul --amd navi21
      vkpulse report app.vkp --from 2s --to 2.5s --json
    """
    if amd is not None and kernel is None:
        raise VkpulseError("--amd compiles one kernel. Choose it with --kernel.", 2)

    from vkpulse.analysis.phase import Phase
    from vkpulse.cli.board_samples import report_board_samples
    from vkpulse.features.profile.analysis import analyse
    from vkpulse.features.profile.json_report import report_json
    from vkpulse.features.profile.terminal import print_report
    from vkpulse.trace import open_trace

    if report_board_samples(trace, as_json=as_json, narrowed=any((kernel, start, end, label, frames))):
        return
    result = analyse(open_trace(trace), Phase(start, end, label), kernel)
    if amd is not None:
        from vkpulse.features.compile.cross import as_on_amd

        result = as_on_amd(result, amd)
    if frames:
        from vkpulse.features.profile.frame_list import print_frame_list

        print_frame_list(result, sys.stdout, as_json=as_json, trace_path=trace)
    elif as_json:
        print_json(report_json(result))
    else:
        print_report(result, sys.stdout, trace)

import sys
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import print_json
from vkpulse.cli.options import (
    AllOption,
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
    full: AllOption = False,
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
    """Say where the GPU time in a trace went, and what to do.

    It also reads what vkpulse-sample wrote on a board without Vulkan.

    \b
    Examples:
      vkpulse report app.vkp
      vkpulse report app.vkp --all
      vkpulse report app.vkp --kernel 'matmul*'
      vkpulse report app.vkp --kernel matmul --amd navi21
      vkpulse report app.vkp --from 2s --to 2.5s --json
    """
    if amd is not None and kernel is None:
        raise VkpulseError("--amd compiles one kernel. Choose it with --kernel.", 2)

    if _report_board_samples(trace, as_json=as_json, narrowed=any((kernel, start, end, label, frames))):
        return
    phase = lazy.Phase(start, end, label)
    result = lazy.analyse(lazy.open_for_report(trace, phase), phase, kernel)
    if amd is not None:
        result = lazy.as_on_amd(result, amd)
    if frames:
        lazy.print_frame_list(result, sys.stdout, as_json=as_json, trace_path=trace)
    elif as_json:
        print_json(lazy.report_json(result))
    else:
        lazy.print_report(result, sys.stdout, trace, full=full)


def _report_board_samples(path: Path, *, as_json: bool, narrowed: bool) -> bool:
    """False if the file is of another kind. `narrowed` says that kernels or a phase were asked for."""
    samples = lazy.open_board_samples(path)
    if samples is None:
        return False
    if narrowed:
        raise VkpulseError(f"{path} holds a board's samples, which have no kernels or phases. Use only --json.", 2)

    result = lazy.judge_board(samples)
    if as_json:
        print_json(lazy.board_json(result))
    else:
        lazy.print_board_report(result, sys.stdout)
    return True

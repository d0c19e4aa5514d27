import sys
from typing import Annotated

import typer

from vkpulse.commands.profiling import (
    BudgetOption,
    FrameLabelOption,
    GeometryOption,
    OutputOption,
    TimingOption,
    environment_with,
    profile,
)


def run(
    command: Annotated[list[str], typer.Argument(metavar="APP...", help="The program and its arguments.")],
    output: OutputOption = None,
    timing: TimingOption = None,
    budget: BudgetOption = None,
    geometry: GeometryOption = False,
    frame_label: FrameLabelOption = None,
) -> None:
    """Profile a program, and report when it ends.

    The program keeps its standard input and output, and its exit status becomes ours. The report goes to standard
    error, and covers every Vulkan process that the program starts.

    \b
    Examples:
      vkpulse run -- ./app --size 4096
      vkpulse run -o train.vkp --timing each -- python train.py
      vkpulse run --geometry -- ./ui
    """
    environment = environment_with(timing, budget, geometry=geometry, frame_label=frame_label)
    raise typer.Exit(profile(command, environment, output, sys.stderr))

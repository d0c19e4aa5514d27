from pathlib import Path
from typing import Annotated

import typer

from vkpulse.commands.report import TraceArgument
from vkpulse.errors import VkpulseError


def export(
    trace: TraceArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.csv", readable=False, help="Its suffix picks the format.")
    ],
) -> None:
    """Convert a trace for other tools.

    CSV has one row for each timed execution.

    \b
    Example:
      vkpulse export app.vkp -o app.csv
    """
    from vkpulse import reports
    from vkpulse.trace import open_trace

    opened = open_trace(trace)
    if output.exists() and output.samefile(trace):
        raise VkpulseError(f"{output} is the trace itself. Give -o another name.")
    reports.export(opened, output)

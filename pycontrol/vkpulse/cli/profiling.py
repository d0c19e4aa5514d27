"""What the verbs that launch a program share: their options, and the report at the end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Annotated, TextIO

import typer

from vkpulse.cli.messages import say
from vkpulse.cli.options import percent_option
from vkpulse.errors import VkpulseError
from vkpulse.target.environment import inherited_environment
from vkpulse.target.launcher import launch


class Timing(str, Enum):
    each = "each"
    barriers = "barriers"
    auto = "auto"


class ToolName(str, Enum):
    renderdoc = "renderdoc"
    rgp = "rgp"


def _check_budget(percent: float | None) -> float | None:
    if percent is not None and not 0 < percent <= 100:
        raise typer.BadParameter("give a percentage above 0 and at most 100")
    return percent


OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="T.vkp", readable=False, help="Keep the trace in this file."),
]
TimingOption = Annotated[
    Timing | None,
    typer.Option(
        metavar="MODE",
        help="each: time every dispatch, pass and copy alone, which serialises work that overlaps. "
        "barriers: time the spans between the program's own barriers. "
        "auto (the default): time short runs in full and sample long ones.",
    ),
]
BudgetOption = Annotated[
    float | None,
    percent_option(
        callback=_check_budget, help="The slowdown that auto aims for. Exact counts can cost more. Default: 1."
    ),
]
GeometryOption = Annotated[
    bool,
    typer.Option("--geometry", help="Count vertices, primitives, fragments and bytes per vertex in each render pass."),
]
IsaOption = Annotated[
    bool, typer.Option("--isa", help="Keep each kernel's registers, spills and assembly, where the driver gives them.")
]
FrameLabelOption = Annotated[
    str | None,
    typer.Option(metavar="GLOB", help="The debug label that marks each frame, for a program without a swapchain."),
]


def environment_with(
    timing: Timing | None,
    budget: float | None,
    *,
    geometry: bool = False,
    frame_label: str | None = None,
    isa: bool = False,
) -> dict[str, str]:
    """An option that was not given leaves the user's own variable in force."""
    environment = inherited_environment()
    if timing is not None:
        environment["VKPULSE_TIMING"] = timing.value
    if budget is not None:
        environment["VKPULSE_BUDGET"] = f"{budget:g}"
    if geometry:
        environment["VKPULSE_GEOMETRY"] = "1"
    if isa:
        environment["VKPULSE_ISA"] = "1"
    if frame_label is not None:
        environment["VKPULSE_FRAME_LABEL"] = frame_label
    return environment


def profile(command: Sequence[str], environment: Mapping[str, str], output: Path | None, file: TextIO) -> int:
    """Runs the command under the layer, prints its report to `file`, and returns its status."""
    with launch(command, environment, output, notify=say, meanwhile=_import_reporting) as run:
        from vkpulse.features.profile.analysis import analyse
        from vkpulse.features.profile.terminal import print_report
        from vkpulse.trace import open_trace

        try:
            report = analyse(open_trace(run.trace))
        except VkpulseError as error:
            raise VkpulseError(str(error), run.status or error.status) from error
        # Whether or not anyone reads the report, the status is the program's. Rich exits on a broken pipe.
        with suppress(OSError, SystemExit):
            print_report(report, file, output)
            file.flush()
    label = environment.get("VKPULSE_FRAME_LABEL")
    if label and not (report.frames and report.frames.source == "label"):
        say(f"no debug label matched '{label}', so none marks a frame. The glob must match a label's whole text.")
    if environment.get("VKPULSE_GEOMETRY") == "1" and not report.geometry:
        say("--geometry found no render pass to count.")
    if output is None:
        say("the trace was not kept. Add '-o NAME.vkp' to look closer with 'vkpulse report'.")
    return run.status


def _import_reporting() -> None:
    """These take longer to import than a short program takes to run, so they load while it runs."""
    for module in ("trace", "features.profile.terminal", "features.profile.analysis"):
        import_module(f"vkpulse.{module}")

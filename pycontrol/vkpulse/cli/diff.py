import sys
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import print_json, say
from vkpulse.cli.options import FromOption, JsonOption, LabelOption, ToOption, kernel_option, percent_option
from vkpulse.errors import VkpulseError

_SEVERAL = "For several traces a side give a folder, a glob in quotes, or --old and --new for each."


def diff(
    sides: Annotated[
        list[str] | None,
        typer.Argument(metavar="OLD.vkp NEW.vkp", help="Each may also be a folder of traces, or a glob in quotes."),
    ] = None,
    old: Annotated[list[str] | None, typer.Option(metavar="T.vkp", help="One more old trace.")] = None,
    new: Annotated[list[str] | None, typer.Option(metavar="T.vkp", help="One more new trace.")] = None,
    fail_above: Annotated[
        float | None,
        percent_option(
            help="Exit with 1 if a kernel or the run is surely this much slower, or if that cannot be checked."
        ),
    ] = None,
    floor: Annotated[
        float | None, percent_option(help="The noise floor. Default on a GPU: 5, or 2 with three traces a side.")
    ] = None,
    kernel: Annotated[str | None, kernel_option("Only these kernels")] = None,
    start: FromOption = None,
    end: ToOption = None,
    label: LabelOption = None,
    everything: Annotated[bool, typer.Option("--all", help="List every kernel and shape.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Say which kernels got slower or faster between runs.

    \b
    Examples:
      vkpulse diff before.vkp after.vkp
      vkpulse diff 'main-*.vkp' 'branch-*.vkp' --fail-above 5 --markdown
    """

    if markdown and as_json:
        raise VkpulseError("--markdown and --json both pick the output. Give one of them.", 2)
    if len(sides or ()) not in (0, 2) or not (sides or (old and new)):
        raise VkpulseError(f"diff takes an old and a new trace. {_SEVERAL}", 2)
    above, noise = (None if percent is None else percent / 100 for percent in (fail_above, floor))
    before, after = [*(sides or ())[:1], *(old or ())], [*(sides or ())[1:], *(new or ())]
    result = lazy.diff(before, after, fail_above=above, floor=noise, kernel=kernel, start=start, end=end, label=label)

    if as_json:
        print_json(result)
        for warning in result.warnings:
            say(warning)
    elif markdown:
        sys.stdout.flush()
        sys.stdout.buffer.write(lazy.diff_markdown(result, everything=everything).encode())
    else:
        lazy.print_diff(result, sys.stdout, everything=everything)
    if result.gate:
        sys.stdout.flush()
        say(result.gate.finding)
        raise typer.Exit(0 if result.gate.passed else 1)

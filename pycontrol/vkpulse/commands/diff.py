import glob
import sys
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.commands.messages import print_json, say
from vkpulse.commands.options import FromOption, JsonOption, LabelOption, ToOption, kernel_option, percent_option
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
        float | None, percent_option(help="Exit with 1 if a kernel is surely slower by more than this.")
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
    from vkpulse.analysis.diff import compare_runs, run_of
    from vkpulse.analysis.phase import Phase
    from vkpulse.reports.diff import diff_markdown, gate_sentence, print_diff, warnings
    from vkpulse.reports.diff_json import diff_json
    from vkpulse.trace import open_trace

    if markdown and as_json:
        raise VkpulseError("--markdown and --json both pick the output. Give one of them.", 2)
    if len(sides or ()) not in (0, 2) or not (sides or (old and new)):
        raise VkpulseError(f"diff takes an old and a new trace. {_SEVERAL}", 2)
    if "" in (*(sides or ()), *(old or ()), *(new or ())):  # as from an unset variable; Path takes it for "."
        raise VkpulseError("a trace's name is empty. Give a file, a folder or a glob.", 2)
    above, noise = (None if percent is None else percent / 100 for percent in (fail_above, floor))
    files = _files([*(sides or ())[:1], *(old or ())]), _files([*(sides or ())[1:], *(new or ())])
    before, after = ([run_of(open_trace(path), str(path), Phase(start, end, label)) for path in own] for own in files)
    result = compare_runs(before, after, noise, kernel)
    if shared := [path for path in files[0] if any(map(path.samefile, files[1]))]:
        say(f"{shared[0]} is on both sides, which hides any change. Give each side its own traces.")

    if as_json:
        print_json(diff_json(result, above))
        for warning in warnings(result):
            say(warning)
    elif markdown:
        sys.stdout.flush()
        sys.stdout.buffer.write(diff_markdown(result, above, everything=everything).encode())
    else:
        print_diff(result, sys.stdout, everything=everything)
    if above is not None:
        sys.stdout.flush()
        if all(each.interval is None for each in result.kernels):
            say("No kernel could be compared, so --fail-above checked nothing.")
        else:
            say(gate_sentence(result, above))
        raise typer.Exit(1 if result.regressions(above) else 0)


def _files(names: list[str]) -> list[Path]:
    """A trace that is named twice counts once: it is no second run."""
    found: dict[Path, Path] = {}
    for name in names:
        paths = [Path(name)]
        if paths[0].is_dir():
            paths = sorted(paths[0].glob("*.vkp"))
        elif not paths[0].exists() and glob.escape(name) != name:
            paths = sorted(map(Path, glob.glob(name)))  # noqa: PTH207 (pathlib takes no absolute pattern)
        if not paths:
            raise VkpulseError(f"found no trace in {name}. Make one with 'vkpulse run -o'.")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from vkpulse.cli import bench, lazy
from vkpulse.cli.console import print_json, say
from vkpulse.cli.options import (
    CompilerOption,
    DefineOption,
    DeviceOption,
    EntryOption,
    FlagOption,
    IncludeOption,
    JsonOption,
    LabelOption,
    LanguageOption,
    TargetOption,
    as_words,
    kernel_option,
    output_file_option,
    parse_flags,
    parse_groups,
    parse_push_constants,
    seconds_option,
)
from vkpulse.errors import VkpulseError
from vkpulse.files import HTML, replacing
from vkpulse.target.environment import inherited_environment


def explain(
    subject: Annotated[
        list[str],
        typer.Argument(
            metavar="(K.vksnap [EDIT] | SHADER | -- APP...)", help="A snapshot, a shader, or a program to launch."
        ),
    ],
    select: Annotated[str | None, kernel_option("Which kernel of the program", "--select")] = None,
    label: LabelOption = None,
    nth: Annotated[
        int | None, typer.Option(metavar="N", help="Which such execution of it. Default: the first.")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="X[,Y,Z]", help="Workgroups to dispatch; in a program, only with this grid.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--push", "--uniform", metavar="NAME=VALUE", help="A push constant or uniform; in a program, only with it."
        ),
    ] = None,
    keep: Annotated[
        Path | None, output_file_option("K.vksnap", "With a program: keep the snapshot, to try edits on.", "--keep")
    ] = None,
    invocations: bench.InvocationsOption = None,
    buffer: bench.BufferOption = None,
    image: bench.ImageOption = None,
    entry: EntryOption = None,
    define: DefineOption = None,
    spec: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A specialization constant, by name or id.")
    ] = None,
    workgroup: Annotated[str | None, typer.Option(metavar="SIZE", help="The workgroup size: 64 or 8x8.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the random fills.", show_default=False)] = 0,
    cold: Annotated[bool, typer.Option("--cold", help="Empty the caches before every dispatch.")] = False,
    measure_roofs: Annotated[bool, typer.Option("--measure-roofs", help="Measure the device's roofs again.")] = False,
    device: DeviceOption = None,
    robust: Annotated[bool, typer.Option("--robust", help="Turn on the device's bounds checks.")] = False,
    timeout: Annotated[float, seconds_option(help="Give up on a compile or a run that takes this long.")] = 300,
    include: IncludeOption = None,
    language: LanguageOption = None,
    compiler: CompilerOption = None,
    target: TargetOption = "",
    optimize: Annotated[bool, typer.Option("--optimize", "-O", help="Optimise the SPIR-V first.")] = False,
    flag: FlagOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every access and every line.")] = False,
    output: Annotated[Path | None, output_file_option("FILE.html", "Write a page too.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what limits a compute kernel, and what a cure would win.

    It works on replays, so its probes never touch a program. A launched program runs on to its end first.

    \b
    Examples:
      vkpulse explain k.vksnap
      vkpulse explain k.vksnap edit.comp
      vkpulse explain gather.comp --buffer 0=4M:permutation -o gather.html
      vkpulse explain --select matmul --nth 3 --keep m.vksnap -- ./app
    """
    launches = select is not None or label is not None
    if not launches and (len(subject) > 2 or nth is not None):
        raise VkpulseError("give one snapshot or shader, or choose a program's kernel with --select.", 2)
    if keep and not launches:
        raise VkpulseError("--keep is for a program's kernel, which --select chooses.", 2)
    if keep and keep.is_dir():
        raise VkpulseError(f"{keep} is a folder. Give --keep a name such as k.vksnap.", 2)
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise VkpulseError(f"explain writes HTML, so {output} should end in .html. For JSON, give --json.", 2)
    own_groups, own_values = (None, None) if launches else (groups, values)
    entries, sizes = ([each] if each else None for each in (entry, workgroup))
    inputs: dict[str, Any] = {
        **bench.input_keywords(own_groups, invocations, buffer, image, own_values, entries, define, spec, sizes),
        "seed": seed,
        "language": language,
        "includes": include,
        "target": target,
        "optimize": "speed" if optimize else None,
        "compiler": compiler,
        "flags": parse_flags(flag),
    }
    inputs = {name: value for name, value in inputs.items() if value}
    if launches and inputs:
        raise VkpulseError("a program's kernel has its own shader and inputs, so it takes no options for them.", 2)

    status, path = 0, Path(subject[0])
    edit = Path(subject[1]) if len(subject) > 1 and not launches else None
    with ExitStack() as cleanup:
        page = cleanup.enter_context(replacing(output, HTML)) if output else None
        if launches:
            path = keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vkpulse-")), "kernel.vksnap")
            selector = lazy.Selector(
                kernel="*" if select is None else select,
                label=label,
                groups=parse_groups(groups),
                push_constants=parse_push_constants(values),
                nth=1 if nth is None else nth,
            )
            status = _take_snapshot(subject, selector, path, is_kept=bool(keep))
        explanation = lazy.explain(
            path, edit, device=device, timeout=timeout, robust=robust, cold=cold, measure_roofs=measure_roofs, **inputs
        )
        if page:
            page.write(lazy.explanation_page(explanation))
    if as_json:
        print_json(lazy.explanation_json(explanation))
        raise typer.Exit(status)
    if launches and not keep:
        steps = lazy.after_launch(as_words(select=select, label=label, nth=nth, groups=groups, push=values))
    elif keep or lazy.is_snapshot(path):
        compiling = as_words(entry=entry, define=define, include=include, language=language, compiler=compiler)
        steps = lazy.after_snapshot(explanation, path, edit, [*compiling, *as_words(flag=flag, device=device)])
    else:
        steps = lazy.after_shader(path)
    lazy.print_explanation(explanation, sys.stdout, everything=everything, next_steps=steps, program=subject)
    raise typer.Exit(status)


def _take_snapshot(command: list[str], selector: "lazy.Selector", path: Path, *, is_kept: bool) -> int:
    def notify(message: str) -> None:
        say(message if is_kept else message.replace(str(path), "a temporary snapshot"))

    return lazy.capture_launched(command, inherited_environment(), lazy.tool_named("snapshot"), selector, path, notify)

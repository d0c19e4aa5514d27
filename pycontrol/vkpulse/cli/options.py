"""Options that several verbs have, so that each is spelled, explained, completed and read in one way."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from vkpulse import units
from vkpulse.cli import lazy
from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE
from vkpulse.target.environment import inherited_environment

# Shells evaluate what they are offered, and a program chooses its own names.
_PLAIN = re.compile(r"\w[\w.-]*", re.ASCII)


def _suggest_kernels(context: typer.Context) -> list[str]:
    """Those of the traces on the command line."""
    # While an option lacks its value, the parser leaves the arguments unassigned.
    given = [*context.args, *(context.params.get(name) or "" for name in ("trace", "shader"))]
    given += context.params.get("sides") or ()
    found: set[str] = set()
    for path in map(Path, given):
        with suppress(VkpulseError, OSError):
            if TRACE.is_in(path):
                ran = (kernel for kernel in lazy.open_for_report(path).kernels if kernel.is_used)
                found |= {kernel.name if _PLAIN.fullmatch(kernel.name) else kernel.id[:8] for kernel in ran}
    return sorted(filter(_PLAIN.fullmatch, found))


def _suggest_programs() -> list[tuple[str, str]]:
    """The ids of the processes that can be connected to, each with its program's name."""

    names = {str(program.pid): Path(program.command[0]).name for program in lazy.running_programs()}
    return [(pid, name if _PLAIN.fullmatch(name) else "") for pid, name in names.items()]


def _suggest_chips() -> list[str]:
    return ["polaris10", "vega10", "navi10", "navi21", "vangogh", "navi31"]


def _reading(parse: Callable[[str], object]) -> Callable[[object], object]:
    """So that an error names the option. Defaults come through here too."""

    def read(value: object) -> object:
        try:
            return parse(str(value))
        except VkpulseError as error:
            raise typer.BadParameter(str(error)) from None

    return read


def seconds_option(*names: str, help: str) -> Any:
    return typer.Option(*names, metavar="TIME", parser=_reading(units.parse_seconds), help=help)


def percent_option(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar="PERCENT", parser=_reading(units.parse_percent), help=help, **settings)


def size_option(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar="SIZE", parser=_reading(units.parse_size), help=help, **settings)


def kernel_option(purpose: str, *names: str) -> Any:
    help_ = f"{purpose}: a name, a glob or an id prefix."
    return typer.Option(*names, "--kernel", metavar="KERNEL", autocompletion=_suggest_kernels, help=help_)


def chip_option(help: str) -> Any:
    return typer.Option("--amd", metavar="CHIP", autocompletion=_suggest_chips, help=help)


TraceArgument = Annotated[Path, typer.Argument(metavar="T.vkp", readable=False, help="A trace from 'vkpulse run -o'.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with times in nanoseconds.")]
AllOption = Annotated[bool, typer.Option("--all", help="Print every table, not only one screen.")]
FromOption = Annotated[
    str | None, typer.Option("--from", metavar="TIME", help="Leave out work before this: 1.5s, 200ms or steady.")
]
ToOption = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Leave out work after this.")]
LabelOption = Annotated[
    str | None, typer.Option("--label", metavar="GLOB", help="Only work inside a matching debug label.")
]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="A part of the device's name, or its number.")
]


GroupsOption = Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Only with this grid.")]
StageOption = Annotated[
    str | None,
    typer.Option("--stage", metavar="STAGE", help="Of a graphics pipeline: fragment (the default) or vertex."),
]
PushOption = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only with this push constant.")]


def parse_groups(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,10}([,x×]\d{1,10}){0,2}", text, re.ASCII):
        raise VkpulseError(f"'{text}' is not a grid. Write it like 64 or 64,8,1.", 2)
    return tuple(map(int, re.split("[,x×]", text)))


def parse_push_constants(texts: list[str] | None) -> dict[str, float]:
    return dict(map(_parse_push_constant, texts or ()))


def _parse_push_constant(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        if name:
            return name, float(value)
    except ValueError:
        pass
    raise VkpulseError(f"'{text}' is not a push constant. Write it like rows=512 or push[0]=512.", 2)


CONNECT = typer.Option(
    "--connect",
    metavar="ENDPOINT",
    autocompletion=_suggest_programs,
    help="A running program: tcp://HOST:PORT, ipc://PATH, or a process id.",
)
KeysOption = Annotated[
    Path | None,
    typer.Option("--keys", metavar="FOLDER", help="The controller's keys, for TCP. Default: VKPULSE_KEYS."),
]


EntryOption = Annotated[
    str | None, typer.Option("--entry", metavar="NAME", help="The entry point, if the shader has several.")
]
DefineOption = Annotated[list[str] | None, typer.Option("--define", "-D", metavar="NAME[=VALUE]", help="A macro.")]
IncludeOption = Annotated[
    list[Path] | None, typer.Option("--include", "-I", metavar="FOLDER", help="Look for includes here too.")
]
LanguageOption = Annotated[
    str | None,
    typer.Option(
        "--language",
        metavar="NAME",
        autocompletion=lambda: list(lazy.LANGUAGES),
        help="glsl, hlsl, slang or wgsl, if the file does not tell.",
    ),
]
CompilerOption = Annotated[
    str | None,
    typer.Option(
        "--compiler",
        metavar="NAME",
        autocompletion=lambda: list(lazy.COMPILERS),
        help="glslang, glslc, dxc, slangc, naga or tint.",
    ),
]
TargetOption = Annotated[
    str,
    typer.Option(
        "--target-env", metavar="ENV", autocompletion=lambda: list(lazy.TARGETS), help="vulkan1.0 to vulkan1.4."
    ),
]
FlagOption = Annotated[
    list[str] | None,
    typer.Option("--flag", "--flags", metavar="FLAGS", help="Your own compiler flags, written as for a shell."),
]


def parse_flags(texts: Sequence[str] | None) -> list[str]:
    try:
        return [flag for text in texts or () for flag in shlex.split(text)]
    except ValueError as error:
        raise VkpulseError(f"--flag cannot be split: {str(error).lower()}. Write them as for a shell.", 2) from None


def as_words(**options: object) -> list[str]:
    """The options that were given, spelled for another command."""
    given = ((name, value if isinstance(value, list) else [value]) for name, value in options.items())
    return [
        word for name, values in given for value in values if value is not None for word in (f"--{name}", str(value))
    ]


class Timing(str, Enum):
    each = "each"
    barriers = "barriers"
    auto = "auto"


class ToolName(str, Enum):
    snapshot = "snapshot"
    renderdoc = "renderdoc"
    rgp = "rgp"


def _check_budget(percent: float | None) -> float | None:
    if percent is not None and not 0 < percent <= 100:
        raise typer.BadParameter("give a percentage above 0 and at most 100")
    return percent


def _file_path(text: str) -> Path:
    """A Path would drop the slash, and so name a file."""
    if text.endswith("/"):
        raise typer.BadParameter(f"{text} is a folder. Give the name of a file")
    return Path(text)


def _check_max_size(size: int | None) -> int | None:
    if size is not None and size < 1_000_000:
        raise typer.BadParameter("give at least 1M")
    return size


MaxSizeOption = Annotated[
    int | None,
    size_option(callback=_check_max_size, help="Thin old detail to keep the trace within this. Default: 1G."),
]


def output_file_option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*(names or ("--output", "-o")), metavar=metavar, parser=_file_path, help=help)


OutputOption = Annotated[Path | None, output_file_option("T.vkp", "Keep the trace in this file.")]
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
DrawsOption = Annotated[
    bool, typer.Option("--draws", help="Divide each render pass among its pipelines and labels, and count their work.")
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
    draws: bool = False,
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
    if draws:
        environment["VKPULSE_DRAWS"] = "1"
    if isa:
        environment["VKPULSE_ISA"] = "1"
    if frame_label is not None:
        environment["VKPULSE_FRAME_LABEL"] = frame_label
    return environment

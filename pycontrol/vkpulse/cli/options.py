"""Options that several verbs have, so that each is spelled, explained and read in one way."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vkpulse import units
from vkpulse.cli import suggestions
from vkpulse.errors import VkpulseError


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


def size_option(*names: str, help: str) -> Any:
    return typer.Option(*names, metavar="SIZE", parser=_reading(units.parse_size), help=help)


def kernel_option(purpose: str, *names: str) -> Any:
    help_ = f"{purpose}: a name, a glob or an id prefix."
    return typer.Option(*names, "--kernel", metavar="KERNEL", autocompletion=suggestions.kernels, help=help_)


def chip_option(help: str) -> Any:
    return typer.Option("--amd", metavar="CHIP", autocompletion=suggestions.chips, help=help)


TraceArgument = Annotated[Path, typer.Argument(metavar="T.vkp", readable=False, help="A trace from 'vkpulse run -o'.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with times in nanoseconds.")]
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

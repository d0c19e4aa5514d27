"""The options that narrow the choice of a kernel's executions."""

import re
from typing import Annotated

import typer

from vkpulse.errors import VkpulseError

GroupsOption = Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Only with this grid.")]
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

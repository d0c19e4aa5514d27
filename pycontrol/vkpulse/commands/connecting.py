"""The options of the verbs that connect to a running program."""

from pathlib import Path
from typing import Annotated

import typer

CONNECT = typer.Option("--connect", metavar="ENDPOINT", help="tcp://HOST:PORT, ipc://PATH, or a process id.")
KeysOption = Annotated[
    Path | None,
    typer.Option("--keys", metavar="FOLDER", help="The controller's keys, for TCP; VKPULSE_KEYS by default."),
]


def check_seconds(seconds: float | None) -> float | None:
    if seconds is not None and not seconds > 0:
        raise typer.BadParameter("give a number of seconds above 0")
    return seconds

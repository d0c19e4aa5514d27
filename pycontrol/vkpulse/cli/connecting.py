"""The options of the verbs that connect to a running program."""

from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import suggestions

CONNECT = typer.Option(
    "--connect",
    metavar="ENDPOINT",
    autocompletion=suggestions.programs,
    help="A running program: tcp://HOST:PORT, ipc://PATH, or a process id.",
)
KeysOption = Annotated[
    Path | None,
    typer.Option("--keys", metavar="FOLDER", help="The controller's keys, for TCP. Default: VKPULSE_KEYS."),
]

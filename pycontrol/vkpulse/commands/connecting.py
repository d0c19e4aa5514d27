"""The options of the verbs that connect to a running program."""

from pathlib import Path
from typing import Annotated

import typer

CONNECT = typer.Option("--connect", metavar="ENDPOINT", help="tcp://HOST:PORT, ipc://PATH, or a process id.")
KeysOption = Annotated[
    Path | None,
    typer.Option("--keys", metavar="FOLDER", help="The controller's keys, for TCP; VKPULSE_KEYS by default."),
]

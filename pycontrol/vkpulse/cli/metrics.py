import re
import time
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import note_stop_signals, say
from vkpulse.cli.options import KeysOption

_TURN = 1.0


def metrics(
    more: Annotated[list[str] | None, typer.Argument(metavar="[ENDPOINT]...", hidden=True)] = None,
    connect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]ENDPOINT...", help="Running programs: tcp://HOST:PORT, ipc://PATH, or a process id."
        ),
    ] = None,
    targets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Has a target on each line, and may change at any time."),
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where Prometheus scrapes.")] = "127.0.0.1:9733",
    kernels: Annotated[
        int, typer.Option(metavar="N", min=0, max=1000, help="How many kernels of a GPU get series of their own.")
    ] = 32,
    keys: KeysOption = None,
) -> None:
    """Serve running programs' figures to Prometheus.

    It runs until Ctrl-C. Targets may start late, end and restart. With none given, it serves this user's programs on
    this machine that were started with VKPULSE=1.

    \b
    Examples:
      vkpulse metrics
      vkpulse metrics --connect left=tcp://board:7733 --keys vkpulse-keys/controller
      vkpulse metrics --targets boards.txt --keys vkpulse-keys/controller
    """
    address = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", listen, re.ASCII)
    if not address or int(address[2]) > 65535:
        raise typer.BadParameter("write HOST:PORT, such as 127.0.0.1:9733", param_hint="'--listen'")

    signals = note_stop_signals()
    host = address[1].strip("[]")
    with (
        lazy.WatchedTargets(
            [*(connect or ()), *(more or ())], targets, lazy.MetricsSettings(keys, kernels, say)
        ) as watched,
        lazy.serving(watched, host, int(address[2])) as port,
    ):
        say(f"serving http://{address[1]}:{port}/metrics until Ctrl-C.")
        if not lazy.is_loopback(host):
            say("that page has no password: whoever reaches it can read the names of programs and kernels.")
        while not signals:
            watched.refresh()
            time.sleep(_TURN)

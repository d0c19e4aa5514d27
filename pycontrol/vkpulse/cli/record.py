import math
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import note_stop_signals, say
from vkpulse.cli.options import CONNECT, KeysOption, MaxSizeOption, Timing, output_file_option, seconds_option
from vkpulse.errors import VkpulseError

_TURN = 0.1
_SILENT_WAIT = 1.0


def record(
    connect: Annotated[str, CONNECT],
    output: Annotated[Path, output_file_option("T.vkp", "The trace.")],
    duration: Annotated[float | None, seconds_option(help="Stop this long after connecting.")] = None,
    wait: Annotated[float | None, seconds_option(help="Give up after this long with no connection.")] = None,
    timing: Annotated[
        Timing | None,
        typer.Option(metavar="MODE", help="Switch the program to each, barriers or auto while recording."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on recording when the program restarts.")] = False,
    max_size: MaxSizeOption = None,
    keys: KeysOption = None,
) -> None:
    """Record a running program to a trace.

    It goes on until the program ends, or Ctrl-C. It waits for a program that has not started, and reconnects by itself.
    Counts are exact from the program's start; times cover what was recorded.

    \b
    Examples:
      vkpulse record --connect 4711 -o app.vkp --duration 10s
      vkpulse record --connect tcp://board:7733 --keys vkpulse-keys/controller \\
        -o app.vkp
    """

    signals = note_stop_signals()
    with lazy.Recording(output, max_size) as recording, lazy.Feed(connect, keys, follow, recording) as feed:
        dropped = _record(feed, signals, duration or math.inf, wait or math.inf, timing, follow)
    if not feed.generation:
        raise VkpulseError(
            f"no program answered at {feed.endpoint}, so nothing was recorded. "
            "Start it with VKPULSE=1 and this endpoint in VKPULSE_LISTEN.",
            128 + signals[0] if signals else 1,
        )
    losses = f", without {dropped:,} batches that were dropped" if dropped else ""
    say(f"wrote {output}{losses}. Next: vkpulse report {shlex.quote(str(output))}")


def _record(
    feed: "lazy.Feed", signals: list[int], duration: float, wait: float, timing: Timing | None, follow: bool
) -> int:
    """Returns how many batches were dropped."""
    connected_at, stop_at = time.monotonic(), math.inf
    announced, mode_before = None, feed.timing
    dropped: dict[int, int] = {}
    try:
        while not signals and time.monotonic() < min(stop_at, connected_at + wait):
            feed.poll(_TURN)
            now = time.monotonic()
            if feed.generation not in dropped:
                mode_before = feed.timing
            dropped[feed.generation] = feed.dropped
            if feed.generation:
                stop_at = min(stop_at, now + duration)
            if feed.state == "ended" and not follow:
                break
            if feed.state == "connected":
                connected_at = now
            if (feed.state, feed.generation) != announced and (feed.generation or now - connected_at > _SILENT_WAIT):
                announced = feed.state, feed.generation
                if timing:
                    feed.set_timing(timing.value)
                say(
                    {
                        "waiting": f"waiting for a program at {feed.endpoint}. Ctrl-C gives up.",
                        "connected": f"recording {feed.endpoint}. Ctrl-C stops.",
                        "lost": "the connection is lost; trying again.",
                        "ended": "the program ended; waiting for it to start again.",
                    }[feed.state]
                )
    finally:
        if timing:
            feed.set_timing(mode_before)
    return sum(dropped.values())

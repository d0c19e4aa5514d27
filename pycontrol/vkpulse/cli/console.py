"""What the verbs print, standard streams that are closed or full, and the signals that ask a verb to stop."""

import io
import json
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from vkpulse.cli import lazy
from vkpulse.errors import VkpulseError
from vkpulse.text import printable

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def say(message: str) -> None:
    """One line, safe for a terminal whatever names it quotes."""

    with suppress(OSError):
        print(f"vkpulse: {printable(message)}", file=sys.stderr, flush=True)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, default=lazy.to_builtins))


def hint(message: str) -> None:
    """What to do next. It is for a person, so scripts and logs do not get it."""
    if sys.stderr.isatty():
        say(message)


class _ClosedOutput(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        if not memoryview(data).nbytes:
            return 0
        raise VkpulseError("cannot print the result: standard output is closed. Send it to a file or a pipe.")


def replace_closed_streams() -> None:
    """Otherwise a trace or a socket would take a closed stream's number, and get what libraries print.

    The replacements close on exec, so a launched program finds the streams as our caller left them.
    """
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    # Python has None for a stream that was closed.
    sys.stdout = sys.stdout or io.TextIOWrapper(_ClosedOutput(), "utf-8", write_through=True)
    sys.stderr = sys.stderr or open(os.devnull, "w", errors="backslashreplace")  # noqa: PTH123, SIM115


def flush_or_discard(stream: TextIO) -> None:
    """Python would try once more at exit, and replace our status with 120."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def note_stop_signals() -> list[int]:
    """From now on, signals that ask us to end are added to this list. An exception could come between two writes."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: received.append(number))
    return received

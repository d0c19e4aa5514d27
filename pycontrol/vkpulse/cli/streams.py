"""Standard streams that are closed, full, or read by nobody."""

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from vkpulse.errors import VkpulseError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _ClosedOutput(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        if not memoryview(data).nbytes:
            return 0
        raise VkpulseError("cannot print the result: standard output is closed. Send it to a file or a pipe.")


def stand_in_for_closed_streams() -> None:
    """Else a trace or a socket would take a closed stream's number, and get what libraries print.

    The stand-ins close on exec, so a launched program finds the streams as our caller left them.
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

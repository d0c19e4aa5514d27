"""The program that `top` launches, and the pane for its output. It prints to a terminal of its own."""

import os
import re
import signal
import termios
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rich.text import Text

from vkpulse.errors import VkpulseError
from vkpulse.live.canvas import ScrollingPane
from vkpulse.target.started import StartedProgram
from vkpulse.text import as_text, printable

_BYTES_KEPT = 256 * 1024
_LINES_KEPT = 2000
_LONGEST_LINE = 1000
# Colours and cursor movements would be only noise if they were spelled out.
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def output_lines(data: bytes) -> tuple[str, ...]:
    lines = as_text(data).removesuffix("\n").split("\n")[-_LINES_KEPT:] if data else []
    # After a carriage return, as in a progress bar, the last version of the line counts.
    lines = [_CONTROL_SEQUENCE.sub("", line).rstrip("\r").rpartition("\r")[2] for line in lines]
    return tuple(printable(line[:_LONGEST_LINE].expandtabs()) for line in lines)


class Child(StartedProgram):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._tail = bytearray()
        self._lines: tuple[str, ...] | None = ()
        self._lock = threading.Lock()
        # With a pipe, most programs would hold their output back until a buffer is full.
        self._terminal, their_end = os.openpty()
        with suppress(AttributeError):  # before Python 3.11
            termios.tcsetwinsize(their_end, (24, 80))  # type: ignore[attr-defined, unused-ignore]
        try:
            super().__init__(command, environment, their_end)
        except VkpulseError:
            os.close(self._terminal)
            raise
        finally:
            os.close(their_end)
        self._collector = threading.Thread(target=self._collect, name="output", daemon=True)
        self._collector.start()

    def output(self) -> tuple[str, ...]:
        with self._lock:
            if self._lines is None:
                self._lines = output_lines(bytes(self._tail))
            return self._lines

    def end(self) -> int:
        """As Ctrl-C would, and more firmly if that is not enough. Returns its status."""
        self.stop(signal.SIGINT, signal.SIGTERM)
        self._collector.join(timeout=0.5)
        return self.status() or 0

    def _collect(self) -> None:
        with suppress(OSError):  # how a terminal says that its last writer has gone
            while data := os.read(self._terminal, 65536):
                with self._lock:
                    self._tail += data
                    del self._tail[:-_BYTES_KEPT]
                    self._lines = None
        os.close(self._terminal)


class Output(ScrollingPane):
    TAB = "Output"
    _back = 0  # lines above the end

    def scroll_back(self, pages: float) -> None:
        most = max(len(self.scene.update.output) - 1, 0)
        self._back = min(max(self._back + round(pages * max(self.size.height - 1, 1)), 0), most)
        self.redraw()

    def captions(self) -> tuple[Text, str]:
        return self.heading(), f"{self._back} more below · [ ] scroll" if self._back else "[ ] scroll"

    def draw(self, width: int, height: int) -> list[Text]:
        output = self.scene.update.output
        if not output:
            return [Text("The program has printed nothing.", "dim")]
        end = min(max(len(output) - self._back, height), len(output))
        lines = [part for line in output[max(end - height, 0) : end] for part in self.wrapped(Text(line), width)]
        return lines[-height:]

"""Shows on standard error which compiler is running, and for how long."""

import shutil
import time
from contextlib import suppress
from typing import TextIO

from vkpulse.children.running import Limits, Running, Watcher
from vkpulse.text import printable, size

_REDRAW_SECONDS = 0.1
_FIRST_LINE_AFTER = 2
_LINE_EVERY = 15
_CLEAR = "\r\x1b[K"


class Progress:
    """One line that is redrawn on a terminal; elsewhere a line now and then, for stages that take long."""

    def __init__(self, file: TextIO, limits: Limits) -> None:
        self._file, self._limits, self._is_terminal = file, limits, file.isatty()

    def announce(self, stage: str) -> Watcher:
        due = 0.0

        def watch(child: Running) -> None:
            nonlocal due
            now = time.monotonic()
            if now < due or (not self._is_terminal and now - child.began < _FIRST_LINE_AFTER):
                return
            due = now + (_REDRAW_SECONDS if self._is_terminal else _LINE_EVERY)
            elapsed = f"{now - child.began:.1f} s of at most {self._limits.seconds:g}"
            text = f"{printable(stage)}: {elapsed}, {size(child.memory)}"
            columns = shutil.get_terminal_size().columns
            self._write(_CLEAR + text[: columns - 1] if self._is_terminal else f"vkpulse: {text}\n")

        return watch

    def clear(self) -> None:
        if self._is_terminal:
            self._write(_CLEAR)

    def _write(self, text: str) -> None:
        with suppress(OSError):
            print(text, end="", file=self._file, flush=True)

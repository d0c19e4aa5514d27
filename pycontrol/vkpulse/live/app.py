"""What the view and the list of programs have in common."""

import asyncio
import io
import os
import signal
from dataclasses import replace
from typing import Any, TypeVar

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.theme import BUILTIN_THEMES

Result = TypeVar("Result")

# The terminal's own colours suit light and dark backgrounds, and any terminal at the far end of SSH.
_BASE = BUILTIN_THEMES["ansi-dark"]
_THEME = replace(_BASE, name="vkpulse", variables={**_BASE.variables, "frame": "ansi_bright_black"})


class _Screen(io.FileIO):
    """Textual's writer dies with the terminal, and the whole program then waits for it for ever."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class _Driver(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = io.TextIOWrapper(io.BufferedWriter(_Screen(2, "w", closefd=False)), "utf-8", "backslashreplace")


class BaseApp(App[Result]):
    CSS_PATH = "view.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None

    def __init__(self) -> None:
        super().__init__(driver_class=_Driver, ansi_color=True)
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self.animation_level = "none"

    def on_load(self) -> None:
        """So that the terminal is restored, and a launched program ended."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)
        self.set_interval(1, self._leave_without_terminal)

    def _leave_without_terminal(self) -> None:
        """Only the terminal's own session is sent SIGHUP."""
        if not self.is_headless and not os.isatty(0):
            self.exit(None, 128 + signal.SIGHUP)

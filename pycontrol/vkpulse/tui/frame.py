"""What the view and the list of programs have in common."""

import asyncio
import signal
from dataclasses import replace
from typing import TypeVar

from textual.app import App
from textual.theme import BUILTIN_THEMES

Result = TypeVar("Result")

# The terminal's own colours suit light and dark backgrounds, and any terminal at the far end of SSH.
_BASE = BUILTIN_THEMES["ansi-dark"]
_THEME = replace(_BASE, name="vkpulse", variables={**_BASE.variables, "frame": "ansi_bright_black"})


class Frame(App[Result]):
    CSS_PATH = "view.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None

    def __init__(self) -> None:
        super().__init__(ansi_color=True)
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self.animation_level = "none"

    def on_load(self) -> None:
        """So that the terminal is restored, and a launched program ended."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)

"""vkpulse's own lines on standard error."""

import sys
from contextlib import suppress


def say(message: str) -> None:
    """One line, safe for a terminal whatever names it quotes."""
    from vkpulse.reports.text import printable

    with suppress(OSError):
        print(f"vkpulse: {printable(message)}", file=sys.stderr, flush=True)

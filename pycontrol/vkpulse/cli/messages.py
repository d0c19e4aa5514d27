"""vkpulse's own lines on standard error, and its JSON on standard output."""

import sys
from contextlib import suppress


def say(message: str) -> None:
    """One line, safe for a terminal whatever names it quotes."""
    from vkpulse.text import printable

    with suppress(OSError):
        print(f"vkpulse: {printable(message)}", file=sys.stderr, flush=True)


def print_json(result: object) -> None:
    import json

    print(json.dumps(result, indent=2))


def hint(message: str) -> None:
    """What to do next. It is for a person, so scripts and logs do not get it."""
    if sys.stderr.isatty():
        say(message)

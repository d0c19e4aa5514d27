"""Tells a trace from a shader or a program, for the verbs that take either."""

from contextlib import suppress
from pathlib import Path

_MAGIC = b"VKPULSE\x1a"  # the decoder has it too, but brings NumPy, which is slow to import


def is_trace(path: Path) -> bool:
    """Never reads from a pipe, which can be read only once."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_MAGIC)) == _MAGIC
    return False

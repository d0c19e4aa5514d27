"""Writes a file so that a failure leaves what was there before."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vkpulse.errors import VkpulseError


def draft_of(path: Path) -> Path:
    """An unused name beside it."""
    return path.with_name(f".vkpulse-{os.urandom(6).hex()}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device such as /dev/null must be written to, not replaced.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        with suppress(FileNotFoundError):
            os.close(os.open(target, os.O_WRONLY))  # renaming would pay no heed to a file's protection
        draft = draft_of(target)
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise VkpulseError(f"cannot write {path}: {error.strerror or error}.") from None

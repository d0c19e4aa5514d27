"""Writes a file so that a failure leaves what was there before."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vkpulse.errors import VkpulseError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device such as /dev/null must be written to, not replaced.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".vkpulse-{os.urandom(6).hex()}")
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise VkpulseError(f"cannot write {path}: {error.strerror}.") from None

"""Writes what a feed gets to a trace that is whole at every moment."""

import os
from contextlib import suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.parts import writable_destination
from vkpulse.trace.writing import chunk_of, stream_header


class Recording:
    """A context manager, and a feed's sink. A file that is there is replaced only once records come."""

    def __init__(self, path: Path) -> None:
        self._path = writable_destination(path)
        self._file: int | None = None
        self._stream_at = self._end = self._until = 0

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            os.close(self._file)

    def begin(self, started: int) -> None:
        if self._file is None:
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        elif started < self._until:
            raise VkpulseError(
                f"the target's clock went back, as after a reboot, so {self._path} ends here. Record to a new file."
            )
        else:
            self.write(chunk_of("Gap", begin=self._until, end=started), started)
        self._stream_at = self._end
        self._append(stream_header(0))

    def write(self, chunks: bytes, until: int) -> None:
        self._until = until
        if chunks:
            self._append(chunks)

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        end = self._end + len(data)
        try:
            left = memoryview(data)
            while left:
                left = left[os.pwrite(self._file, left, end - len(left)) :]
            os.pwrite(self._file, stream_header(end - self._stream_at - len(stream_header(0))), self._stream_at)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._file, self._end)
            raise VkpulseError(f"cannot write {self._path}: {error.strerror}. It holds what came before.") from None
        self._end = end

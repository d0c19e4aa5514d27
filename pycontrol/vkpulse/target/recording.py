"""Writes what a feed gets to a trace that can be read at every moment."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE, Output
from vkpulse.trace.records import chunk_of, stream_header


class Recording:
    """A context manager, and a feed's sink. An older file goes only once the first records are written.

    Until it ends in good order, its header announces a further stream, so that readers know it to be cut off.
    """

    def __init__(self, path: Path) -> None:
        self._output = Output(path, TRACE)
        self._path = self._output.path
        self._file: int | None = None
        self._stream_at = self._end = self._until = 0

    def __enter__(self) -> "Recording":
        self._draft: Path | None = self._output.__enter__().new_draft()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._file is not None and failure is None:
                self._require_untouched(self._file)
                with self._explaining():
                    self._write_header(self._file, self._end, streams_after=0)
        finally:
            if self._file is not None:
                os.close(self._file)
            self._output.__exit__()

    def begin(self, started: int) -> None:
        if self._file is None:
            self._file = self._create()
        elif started < self._until:
            raise VkpulseError(
                f"the target's clock went back, as after a reboot, so {self._path} ends here. Record to a new file."
            )
        else:
            self.write(chunk_of("Gap", begin=self._until, end=started), started)
        self._stream_at = self._end
        self._append(stream_header(0, streams_after=1))

    def write(self, chunks: bytes, until: int) -> None:
        self._until = until
        if chunks:
            self._append(chunks)
        assert self._file is not None
        if not os.fstat(self._file).st_nlink:
            raise VkpulseError(f"{self._path} was deleted or replaced, so the recording is lost. The program runs on.")
        if self._draft:
            self._output.install(self._draft)
            self._draft = None

    def _create(self) -> int:
        assert self._draft
        with self._explaining():
            file = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)  # as the layer does, so that no other writer takes the file
        return file

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        end = self._end + len(data)
        self._require_untouched(self._file)
        with self._explaining():
            left = memoryview(data)
            while left:
                left = left[os.pwrite(self._file, left, end - len(left)) :]
            self._write_header(self._file, end, streams_after=1)
        self._end = end

    def _require_untouched(self, file: int) -> None:
        if os.fstat(file).st_size != self._end:
            raise VkpulseError(f"{self._path} was changed from outside, so the recording ends. The program runs on.")

    def _write_header(self, file: int, end: int, streams_after: int) -> None:
        os.pwrite(file, stream_header(end - self._stream_at - len(stream_header(0)), streams_after), self._stream_at)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._file is not None:
                with suppress(OSError):
                    os.ftruncate(self._file, self._end)
            left = "Nothing was recorded." if self._draft else "It holds what came before."
            raise VkpulseError(f"cannot write {self._path}: {error.strerror}. {left}") from None

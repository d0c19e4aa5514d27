"""Writes what a feed gets to a trace that can be read at every moment."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE, Output
from vkpulse.trace.records import chunk_of, sealed, stream_header

_DEFAULT_MAX_SIZE = 1 << 30  # both as the layer's
_LEAST_MAX_SIZE = 1_000_000


class Recording:
    """A context manager, and a feed's sink. An older file goes only once the first records are written.

    Until it ends in good order, its header announces a further stream, so that readers know it to be cut off.
    """

    def __init__(self, path: Path, max_size: int | None = None) -> None:
        self._output = Output(path, TRACE)
        self._path = self._output.path
        self._file: int | None = None
        self._stream_at = self._end = self._until = self._thinned_to = 0
        self._max_size, self._version = max_size or _DEFAULT_MAX_SIZE, _decoder.FORMAT_VERSION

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
            assert self._draft
            self._file = self._create(self._draft)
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
            self._make_room(len(chunks))
            self._append(chunks)
        assert self._file is not None
        if not os.fstat(self._file).st_nlink:
            raise VkpulseError(f"{self._path} was deleted or replaced, so the recording is lost. The program runs on.")
        if self._draft:
            self._output.install(self._draft, grows=True)
            self._draft = None
        self._make_room(0)

    def _make_room(self, more: int) -> None:
        assert self._file is not None
        if self._draft or self._end <= self._thinned_to * 9 // 8 or self._end + more <= _LEAST_MAX_SIZE * 3 // 4:
            return
        self._require_untouched(self._file)
        with self._explaining():
            limit = min(self._max_size, (self._end + shutil.disk_usage(self._output.folder).free) // 2)
            if self._end + more > limit * 3 // 4:
                self._thin(self._file, limit)

    def _thin(self, old: int, limit: int) -> None:
        """A thinned copy takes the file's name. A trace is smaller than the memory that its analysis takes."""
        *earlier, last = (
            b"".join(sealed(records) for records in stream if records)
            for stream in _decoder.thin_file(old, self._end, limit // 2)
        )
        new = self._create(draft := self._output.new_draft())
        try:
            with open(new, "wb", closefd=False) as copy:
                for chunks in (*earlier, last):
                    stream_at = copy.tell()
                    copy.write(stream_header(len(chunks), 1, _decoder.PACKED_VERSION) + chunks)
            self._output.install(draft, grows=True)
        except BaseException:
            os.close(new)
            raise
        os.close(old)
        self._file, self._stream_at, self._version = new, stream_at, _decoder.PACKED_VERSION
        self._end = self._thinned_to = os.fstat(new).st_size

    def _create(self, draft: Path) -> int:
        with self._explaining():
            file = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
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
        size = end - self._stream_at - len(stream_header(0))
        os.pwrite(file, stream_header(size, streams_after, self._version), self._stream_at)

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

"""The private folder into which each process of a launched program writes its part of the trace."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE, Output, is_locked
from vkpulse.trace_parts import (
    PART_PREFIX,
    append_chunk,
    has_a_device,
    parts_in,
    stream_length,
    unjoined_parts,
    write_joined,
)


@contextmanager
def trace_path(output: str | os.PathLike[str] | None) -> Iterator[Path]:
    """`output`; or, for a trace that the user does not keep, a path that lasts as long as the context."""
    if output:
        yield Path(output)
    else:
        with Parts() as parts:
            yield parts.folder / "trace.vkp"


class Parts:
    """A context manager. The folder is beside the destination if there is one, and else temporary."""

    def __init__(self, destination: Path | None = None) -> None:
        self.output = Output(destination, TRACE) if destination else None
        self.shown: Path | None = None
        self._shown_inode = 0

    def __enter__(self) -> "Parts":
        with ExitStack() as cleanup:
            if self.output:
                self.folder = cleanup.enter_context(self.output).folder
                self._clear(self.output)
            else:
                try:
                    temporary = tempfile.TemporaryDirectory(prefix="vkpulse-", ignore_cleanup_errors=True)
                except OSError as error:
                    raise VkpulseError(f"cannot make a temporary folder: {error.strerror}. Set TMPDIR.") from error
                self.folder = Path(cleanup.enter_context(temporary)).absolute()
            self._made = self.folder.stat().st_mtime_ns
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def pattern(self) -> str:
        """The value for VKPULSE_OUTPUT."""
        return f"{str(self.folder).replace('%p', '%%p')}/{PART_PREFIX}%p.vkp"

    def files(self) -> list[Path]:
        return parts_in(self.folder)

    def has_process(self, pid: int) -> bool:
        return (self.folder / f"{PART_PREFIX}{pid}.vkp").exists()

    def were_deleted(self) -> bool:
        """For when there are none: whether the folder is gone, or has had something in it."""
        return not self.folder.is_dir() or self.folder.stat().st_mtime_ns != self._made

    def being_written(self) -> bool:
        return any(map(is_locked, self.files()))

    def append(self, chunks: bytes) -> None:
        """Records of our own, to the first part whose process has ended."""
        finished = (part for part in self.files() if stream_length(part) and not is_locked(part))
        if chunks and (part := next(finished, None)):
            append_chunk(part, chunks)

    def show_first(self) -> None:
        """Gives the destination's name to the first part with a device, in case we are killed before the end.

        When the layer has thinned that part, it is a new file, and gets the name again.
        """
        with suppress(OSError, VkpulseError):  # not every file system has links; `install` reports the rest
            part = self.output and (self.shown or next(filter(has_a_device, self.files()), None))
            if self.output and part and (inode := part.stat().st_ino) != self._shown_inode:
                self.shown, self._shown_inode = part, inode
                self.output.install(part, link=True)

    def install(self, output: Output) -> None:
        """A single part is not copied: its disk may be full."""
        first, *others = files = self.files()
        if others or is_locked(first):
            with output.writing() as file:
                write_joined(files, file)
        else:
            os.truncate(first, min(stream_length(first), first.stat().st_size))
            output.install(first)

    def _clear(self, output: Output) -> None:
        """What a killed run left is the earlier trace, which has to last until this run has a device."""
        if parts := unjoined_parts(output.path):
            with output.writing() as file:
                write_joined(parts, file)
        output.discard_left_over()

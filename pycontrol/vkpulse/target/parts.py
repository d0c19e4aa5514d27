"""The private folder into which each process of a launched program writes its part of the trace."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

from vkpulse.errors import VkpulseError


class Parts:
    """Removes the folder on leaving the context, unless `keep` was called."""

    def __enter__(self) -> "Parts":
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="vkpulse-"))
        except OSError as error:
            raise VkpulseError(f"cannot make a temporary folder: {error.strerror}. Set TMPDIR.") from error
        self._kept = False
        self._made = self.folder.stat().st_mtime_ns
        return self

    def __exit__(self, *_: object) -> None:
        if not self._kept:
            shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pattern(self) -> str:
        """The value for VKPULSE_OUTPUT."""
        return str(self.folder / "process-%p.vkp")

    def keep(self) -> None:
        self._kept = True

    def files(self) -> list[Path]:
        """In the order of the process ids."""
        return sorted(self.folder.glob("process-*"), key=lambda path: (len(path.name), path.name))

    def were_deleted(self) -> bool:
        """For when there are none: whether the folder is gone, or has had something in it."""
        return not self.folder.is_dir() or self.folder.stat().st_mtime_ns != self._made

    def being_written(self) -> bool:
        return any(map(_is_locked, self.files()))


def _is_locked(path: Path) -> bool:
    """The layer holds a lock on its file for as long as its process lives."""
    try:
        with path.open("rb") as file:
            # An empty file may be one that the layer is about to lock, and we must not get in its way.
            if os.fstat(file.fileno()).st_size:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def writable_destination(output: Path, what: str = "the trace") -> Path:
    """Where the file will go, with links followed. Raises now what would otherwise fail after a long run."""
    destination = Path(os.path.realpath(output))
    try:
        if destination.exists():
            if not destination.is_file():
                kind = "a folder" if destination.is_dir() else "not a regular file"
                raise VkpulseError(f"cannot write {what} to {output}: it is {kind}. Give -o a file name.")
            os.close(os.open(destination, os.O_WRONLY))
            if _is_locked(destination):
                raise VkpulseError(
                    f"cannot write {what} to {output}: another process is writing it. Give -o another path."
                )
        tempfile.TemporaryFile(dir=destination.parent).close()
    except OSError as error:
        raise VkpulseError(f"cannot write {what} to {output}: {error.strerror}. Give -o another path.") from error
    return destination

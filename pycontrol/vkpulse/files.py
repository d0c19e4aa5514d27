"""How every command writes a file: alone, whole or not at all, and only over a file of the same kind."""

import errno
import fcntl
import os
import re
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vkpulse.errors import VkpulseError

_ACL = "system.posix_acl_access"
_LONGEST_STEM = 200
_TEXT_BYTE = rb"[^\x00-\x08\x0e-\x1a]"


class Kind(NamedTuple):
    name: str
    start: bytes  # a regular expression

    @property
    def noun(self) -> str:
        return self.name.rpartition(" ")[2]

    def is_in(self, path: Path) -> bool:
        """Never reads from a pipe, which can be read only once."""
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    return bool(re.match(self.start, file.read(512), re.DOTALL))
        return False


TRACE = Kind("trace", rb"VKPULSE\x1a")
SPIRV = Kind("SPIR-V module", rb"\x03\x02\x23\x07|\x07\x23\x02\x03")
PARQUET = Kind("Parquet file", rb"PAR1")
PERFETTO = Kind("Perfetto trace", rb"\n(?!%s*\Z)" % _TEXT_BYTE)
CSV = Kind("CSV file", rb"(?!#!|<)%s*\Z" % _TEXT_BYTE)
HTML = Kind("HTML page", rb"(?:\xef\xbb\xbf)?\s*<")
SNAPSHOT = Kind("snapshot", rb"PK\x03\x04.{26}description\.json")
TUNING = Kind("tuning file", rb"VKTUNED\x1a")
STAGES = {"compute": "comp", "vertex": "vert", "fragment": "frag"}  # that vkpulse compiles, and GLSL's suffixes
CAPTURES = {".vksnap": SNAPSHOT, ".rdc": Kind("RenderDoc capture", rb"RDOC"), ".rgp": Kind("RGP capture", rb"B00P")}
ANY_CAPTURE = Kind("capture", b"|".join(kind.start for kind in CAPTURES.values()))


TELLING_BYTES = 64
_WRAPPINGS = {
    (b"version https://git-lfs",): "it is a Git LFS pointer. Fetch its content with 'git lfs pull'",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK\x03\x04"): "it is compressed. Unpack it first",
    (b"\xff\xfeV\0K\0", b"\xff\xfeP\0K\0"): (
        "it was saved as text, which ruins it. Copy it with scp, not with PowerShell's >"
    ),
}


def what_became_of(start: bytes) -> str | None:
    """Of a trace or a snapshot that was stored or copied, by its first `TELLING_BYTES`. With the remedy."""
    return next((cause for starts, cause in _WRAPPINGS.items() if start.startswith(starts)), None)


class UnwritableError(VkpulseError):
    def __init__(self, what: Path | str, cause: str, remedy: str = "") -> None:
        super().__init__(f"cannot write {what}: {cause}. {remedy}".strip())
        self.cause = cause


def staging_folder(path: Path) -> Path:
    """Where the next version of this file is put together."""
    name = os.fsencode(path.name)
    stem = path.name if len(name) <= _LONGEST_STEM else f"{zlib.crc32(name):08x}"
    return path.with_name(f"{stem}.vkpulse-parts")


def is_locked(path: Path) -> bool:
    """The layer and `record` hold a lock on a trace for as long as they write it."""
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


class Output:
    """The sole right to write a file. Entering the context raises what would otherwise fail after a long run.

    `folder` is private and beside the file. What a killed command left in it stays until the file is replaced.
    """

    def __init__(self, path: Path, kind: Kind) -> None:
        self.given, self.kind = path, kind
        self.path = Path(os.path.realpath(path))
        self._kept: set[Path] = set()
        self._grows = False

    def __enter__(self) -> "Output":
        try:
            self.check()
            self._expected = self._version()
            self.folder = staging_folder(self.path)
            self._lock = self._lock_folder()
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from error
        self._left_over = self._contents()
        if any(map(is_locked, self._left_over)):
            os.close(self._lock)
            raise self._refusal("another process is writing it")
        return self

    def __exit__(self, *_: object) -> None:
        self._remove(self._contents() - self._left_over - self._kept)
        with suppress(OSError):
            (self.folder / "lock").unlink()
            self.folder.rmdir()
        os.close(self._lock)

    def keep(self) -> None:
        """Leaves the folder as it is now."""
        self._kept = self._contents()

    def new_draft(self) -> Path:
        return self.folder / f"draft-{os.urandom(6).hex()}"

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        draft = self.new_draft()
        with _explaining(self.given):
            try:
                with draft.open("xb") as file:
                    yield file
                self.install(draft)
            finally:
                draft.unlink(missing_ok=True)

    def take(self, file: Path) -> None:
        """As `install`, from any folder."""
        with _explaining(self.given):
            self.install(Path(shutil.move(file, self.new_draft())))

    def install(self, file: Path, *, link: bool = False, grows: bool = False) -> None:
        """Moves a file of the folder into place, with the owner and the mode of the one that it replaces.

        One that is linked, or `grows`, is still being written.
        """
        with _explaining(self.given):
            if (version := self._version()) not in (None, self._expected):
                self.check()
                raise self._refusal("another process has written it meanwhile")
            if link:
                os.link(file, file := self.new_draft())
            if version:
                _copy_permissions(self.path, file)
            file.replace(self.path)
            self._grows = link or grows
            self._expected = self._version()
        self.discard_left_over()

    def discard_left_over(self) -> None:
        self._remove(self._left_over)
        self._left_over = set()

    def _version(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, 0 if self._grows else status.st_mtime_ns

    def check(self) -> None:
        """Refuses a file that must not be replaced."""
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise self._refusal("it is a folder" if self.path.is_dir() else "it is not a regular file")
        if self.path.stat().st_size and not self.kind.is_in(self.path):
            os.close(os.open(self.path, os.O_RDONLY))
            raise self._refusal(f"it exists, and is no {self.kind.name}")
        os.close(os.open(self.path, os.O_WRONLY))  # renaming would pay no heed to a file's protection
        if is_locked(self.path):
            raise self._refusal("another process is writing it")

    def _lock_folder(self) -> int:
        while True:
            try:
                self.folder.mkdir(0o700)
            except FileExistsError:
                self._check_folder()
            # Its last owner may be removing it just now.
            with suppress(FileNotFoundError):
                lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(lock)
                    raise self._refusal("another process is writing it") from None
                except OSError:
                    pass  # the file system has no locks
                if os.fstat(lock).st_nlink:
                    return lock
                os.close(lock)

    def _check_folder(self) -> None:
        """In /tmp, another user could have made it for us. Some file systems give all files to one owner."""
        with suppress(FileNotFoundError):
            status = self.folder.lstat()
            if not stat.S_ISDIR(status.st_mode) or status.st_uid not in (os.geteuid(), self.path.parent.stat().st_uid):
                raise self._refusal(f"{self.folder} is in the way")

    def _contents(self) -> set[Path]:
        with suppress(OSError):
            return set(self.folder.iterdir()) - {self.folder / "lock"}
        return set()

    def _remove(self, paths: set[Path]) -> None:
        for path in paths:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _refusal(self, cause: str) -> UnwritableError:
        return UnwritableError(f"the {self.kind.noun} to {self.given}", cause, "Choose another path.")


@contextmanager
def replacing(path: Path, kind: Kind) -> Iterator[BinaryIO]:
    with _explaining(path):
        is_stream = path.is_fifo() or path.is_char_device()
    if is_stream:
        # A pipe or /dev/null must be written to, not replaced.
        with _explaining(path), path.open("wb") as file:
            yield file
    else:
        with Output(path, kind) as output, output.writing() as draft:
            yield draft


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UnwritableError(path, error.strerror or str(error)) from None


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    mode = status.st_mode & 0o777
    for owner in (-1, status.st_uid):
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
    try:
        os.setxattr(new, _ACL, os.getxattr(old, _ACL))
    except OSError as error:
        with suppress(OSError):
            os.removexattr(new, _ACL)  # the folder may have given it one
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            mode &= 0o700
    if new.stat().st_gid != status.st_gid:
        mode &= 0o700  # what one group was allowed must not pass to another
    if new.stat().st_mode & 0o777 != mode:  # some file systems have one mode for all, and refuse any other
        new.chmod(mode)

"""The .vksnap file: one dispatch with its data. docs/reference/snapshot-format.md describes it.

A snapshot may come from anyone. Nothing in it is unpickled or used as a path, and no size is believed unchecked.
"""

import io
import math
import mmap
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tokenize import TokenError
from types import MappingProxyType
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from vkpulse.children.running import spare_memory
from vkpulse.errors import VkpulseError
from vkpulse.files import SNAPSHOT, TELLING_BYTES, replacing, what_became_of
from vkpulse.gpu.description import Dispatch, Grid
from vkpulse.gpu.members import Arrays, arrays_of, view
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.validity import faults, fitted, misfits, push_constant_bytes
from vkpulse.spirv.binary import MOST_BYTES
from vkpulse.spirv.interface import Interface, reflect
from vkpulse.spirv.validation import validate
from vkpulse.text import clipped, size

FORMAT = 1
SUFFIX = ".vksnap"

# Bytes, an array, or pieces of bytes that are read one at a time.
Content = bytes | bytearray | memoryview | Array | Iterable[bytes]

_DESCRIPTION, _SHADER = "description.json", "shader.spv"
_LONGEST_DESCRIPTION = 64 << 20
_LONGEST_NPY_HEADER = 4096
_MOST_PUSH_CONSTANTS = 1 << 16
_PIECE = 16 << 20
_TAKE_AGAIN = "Take it again with 'vkpulse capture snapshot'."
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, OverflowError, RuntimeError)
_NPY_DAMAGE = (ValueError, TypeError, LookupError, SyntaxError, TokenError, RecursionError)


MUCH_SLOWER = 1.5  # a replay that takes this many times as long as the program's own execution says little about it


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a dispatch was lifted from. Its name is the kernel's."""

    kernel_id: str = ""
    device: str = ""
    alone_ns: Annotated[float, Meta(gt=0, lt=1e15)] | None = None  # its time in the program, with nothing beside it


class _Version(Struct):
    format: int


class _Description(_Version):
    dispatch: Dispatch
    origin: Origin = Origin()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The contents are read-only bytes, by the resources' names."""

    dispatch: Dispatch = field(repr=False)
    origin: Origin
    before: Mapping[str, Array] = field(repr=False)
    after: Mapping[str, Array] = field(repr=False)  # of those that the dispatch may have written

    _file: tuple[Path, tuple[int, ...]] | None = field(default=None, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A child process maps the same file, rather than getting all the contents through a socket."""
        if self._file and self._file[1] == _version(self._file[0]):
            return partial(open_snapshot, validated=True), (self._file[0],)
        return Snapshot, (self.dispatch, self.origin, dict(self.before), dict(self.after))

    @cached_property
    def interface(self) -> Interface:
        return reflect(self.dispatch.code, self.dispatch.entry_point, self.dispatch.specialization)

    @property
    def inputs(self) -> Arrays:
        """What each binding held before the dispatch, in the types that the shader declares."""
        return arrays_of(self.dispatch, self.interface, self.before)

    @property
    def outputs(self) -> Arrays:
        return arrays_of(self.dispatch, self.interface, self.after)

    @property
    def values(self) -> dict[str, Any]:
        """The push constants."""
        pushed = np.frombuffer(self.dispatch.push_constants, np.uint8)
        return {name: (each.ravel() if each.ndim else each).tolist() for name, each in self._pushed(pushed).items()}

    def changed(
        self,
        inputs: Mapping[Any, Any] = MappingProxyType({}),
        values: Mapping[str, Any] = MappingProxyType({}),
        groups: int | tuple[int, ...] | None = None,
    ) -> "Snapshot":
        """A copy with other contents of the same shapes, push constants or grid. It has no recorded outputs."""
        before, pushed = dict(self.before), np.frombuffer(self.dispatch.push_constants, np.uint8).copy()
        old = self.inputs
        for name, data in self.before.items():
            if any(key in old and np.may_share_memory(old[key], data) for key in inputs):
                before[name] = data.copy()
        _assign(arrays_of(self.dispatch, self.interface, before), inputs, "input")
        _assign(self._pushed(pushed), values, "push constant")
        try:
            grid = (
                self.dispatch.groups
                if groups is None
                else msgspec.convert([*np.ravel(groups).tolist(), 1, 1][: max(np.size(groups), 3)], Grid)
            )
        except msgspec.ValidationError:
            raise VkpulseError(f"{groups!r} is not a grid. Give one to three whole numbers.", 2) from None
        dispatch = replace(self.dispatch, push_constants=pushed.tobytes(), groups=grid)
        return Snapshot(dispatch, replace(self.origin, alone_ns=None), before, {})

    def _pushed(self, data: Array) -> dict[str, Array]:
        leaves = self.interface.push_constants.leaves() if self.interface.push_constants else []
        typed = (leaf._replace(scalar=np.dtype("<u8")) if leaf.scalar.kind == "V" else leaf for leaf in leaves)
        return {leaf.name: view(data, leaf) for leaf in typed}

    def save(self, path: str | os.PathLike[str]) -> None:
        write_snapshot(Path(path), self.dispatch, self.origin, self.before, self.after)


def _assign(arrays: Mapping[Any, Array], given: Mapping[Any, Any], noun: str) -> None:
    for key, value in given.items():
        if key not in arrays:
            raise VkpulseError(f"the snapshot has no {noun} '{key}'. It has: {', '.join(arrays) or 'none'}.", 2)
        target = arrays[key]
        try:
            new = np.asarray(value, target.dtype)
            if target.dtype.kind in "iu" and not np.array_equal(new, value):
                raise ValueError
            target[...] = new.reshape(target.shape) if new.size == target.size else new
        except (ValueError, TypeError, OverflowError):
            wanted = f"{target.dtype.name} in the shape {target.shape}"
            raise VkpulseError(f"the {noun} '{key}' is {wanted}. Give values that fit it.", 2) from None


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size


def is_snapshot(path: str | os.PathLike[str]) -> bool:
    """Whether it is meant as one."""
    return Path(path).suffix.lower() == SUFFIX or SNAPSHOT.is_in(Path(path))


def write_snapshot(
    path: Path, dispatch: Dispatch, origin: Origin, before: Mapping[str, Content], after: Mapping[str, Content]
) -> None:
    """Whole or not at all. A new file is for its owner alone, since it holds the program's data."""
    with replacing(path, SNAPSHOT) as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fchmod(file.fileno(), 0o600)
        write_archive(file, dispatch, origin, before, after)


def write_archive(
    file: Any, dispatch: Dispatch, origin: Origin, before: Mapping[str, Content], after: Mapping[str, Content]
) -> None:
    """Takes the contents in the order of their mappings, `before` first."""
    if fault := next(faults(dispatch), None):
        raise VkpulseError(f"cannot save {clipped(dispatch.name, 80)}: {fault}.")
    sizes = {each.name: each.size for each in dispatch.resources}
    if before.keys() != sizes.keys() or after.keys() - sizes.keys():
        raise VkpulseError(f"cannot save {clipped(dispatch.name, 80)}: its resources and the contents do not match.")
    description = msgspec.json.encode(_Description(FORMAT, replace(dispatch, code=b""), origin))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DESCRIPTION, msgspec.json.format(description))
        archive.writestr(_SHADER, dispatch.code)
        for folder, contents in (("before", before), ("after", after)):
            for name, content in contents.items():
                with archive.open(f"{folder}/{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": "|u1", "fortran_order": False, "shape": (sizes[name],)}
                    np.lib.format.write_array_header_1_0(member, header)
                    if (written := sum(member.write(piece) for piece in _pieces(content))) != sizes[name]:
                        raise VkpulseError(f"cannot save {name}: it has {written:,} bytes, not {sizes[name]:,}.")


def _pieces(content: Content) -> Iterable[Any]:
    if isinstance(content, np.ndarray):
        content = np.ascontiguousarray(content).reshape(-1).view(np.uint8).data
    if isinstance(content, bytes | bytearray | memoryview):
        data = memoryview(content).cast("B")
        return (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    return content


def open_snapshot(path: str | os.PathLike[str], *, validated: bool = False) -> Snapshot:
    """Checks all of it. The contents are mapped, so they take no memory. `validated` saves running spirv-val again."""
    path = Path(path)
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise VkpulseError(f"{path} is not a regular file. Give a snapshot's file.")
        source, file = (path.resolve(), _version(path)), path.open("rb")
    except OSError as error:
        raise VkpulseError(f"cannot read {path}: {error.strerror}. Give a snapshot's file.") from None
    with file:
        try:
            snapshot = _Reader(file).snapshot()
        except _RefusalError as error:
            raise VkpulseError(f"{path} {error}") from None
        except (VkpulseError, *_ZIP_DAMAGE) as error:
            cause = clipped(str(error), 200).rstrip(".") or "it ends too early"
            raise VkpulseError(f"{path} is damaged: {cause}. {_TAKE_AGAIN}") from None
    if not validated:
        validate(snapshot.dispatch.code, f"the shader in {path}")
    object.__setattr__(snapshot, "_file", source)
    return snapshot


class _RefusalError(Exception):
    """For a file that is not damaged, but that we do not take."""


class _Reader:
    def __init__(self, file: io.BufferedReader) -> None:
        foreign = _RefusalError("is no snapshot. 'vkpulse capture snapshot' takes one.")
        if not (head := file.read(TELLING_BYTES)):
            raise _RefusalError(f"is no snapshot: it is empty. {_TAKE_AGAIN}")
        if not head.startswith(b"PK\x03\x04"):
            cause = what_became_of(head)
            raise _RefusalError(f"is no snapshot: {cause}.") if cause else foreign
        if not zipfile.is_zipfile(file):
            raise ValueError("it was cut off")
        self._archive = zipfile.ZipFile(file)
        self._members = {each.filename: each for each in self._archive.infolist()}
        if _DESCRIPTION not in self._members:
            raise foreign
        self._mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        # Members can share their bytes, and so seem to hold far more than the file does.
        if sum(each.compress_size for each in self._members.values()) > len(self._mapped):
            raise ValueError("its members claim more bytes than it has")
        # We write none that is compressed, but a user may have packed it anew.
        unpacked = sum(each.file_size for each in self._members.values() if each.compress_type)
        if unpacked > (most := spare_memory() // 4):
            raise _RefusalError(
                f"is too large: it unpacks to {size(unpacked)}, and memory allows {size(most)}. "
                "Pack it without compression, as by 'zip -0'."
            )

    def snapshot(self) -> Snapshot:
        text = self._bytes(_DESCRIPTION, _LONGEST_DESCRIPTION)
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise _RefusalError(f"has format {version}, and this vkpulse reads format {FORMAT}. Upgrade vkpulse.")
        description = msgspec.json.decode(text, type=_Description)
        dispatch = replace(description.dispatch, code=bytes(self._bytes(_SHADER, MOST_BYTES)))
        if fault := next(faults(dispatch), None):
            raise ValueError(fault)
        shader = reflect(dispatch.code, dispatch.entry_point, dispatch.specialization)
        # A program need not push what its shader declares but does not read.
        pushed = max(min(push_constant_bytes(shader), _MOST_PUSH_CONSTANTS), len(dispatch.push_constants))
        dispatch = replace(dispatch, push_constants=dispatch.push_constants.ljust(-(-pushed // 4) * 4, b"\0"))
        dispatch = fitted(dispatch, shader)
        if fault := next(misfits(dispatch, shader), None):
            raise ValueError(fault)
        sizes = {each.name: each.size for each in dispatch.resources}
        before = {name: self._array(f"before/{name}.npy", own) for name, own in sizes.items()}
        recorded = [name for name in sizes if f"after/{name}.npy" in self._members]
        after = {name: self._array(f"after/{name}.npy", sizes[name]) for name in recorded}
        return Snapshot(dispatch, description.origin, MappingProxyType(before), MappingProxyType(after))

    def _array(self, name: str, expected: int) -> Array:
        data = self._bytes(name, expected + _LONGEST_NPY_HEADER)
        start = io.BytesIO(data[:_LONGEST_NPY_HEADER])
        try:
            np.lib.format.read_magic(start)
            shape, transposed, type_ = np.lib.format.read_array_header_1_0(start)
        except _NPY_DAMAGE:
            raise ValueError(f"{name} is no array") from None
        sizes = {math.prod(shape) * type_.itemsize, len(data) - start.tell()}
        if type_.hasobject or transposed or type_.byteorder == ">" or sizes != {expected}:
            raise ValueError(f"{name} does not hold {expected:,} plain bytes")
        return np.frombuffer(data, np.uint8, expected, start.tell())

    def _bytes(self, name: str, most: int) -> memoryview:
        if not (member := self._members.get(name)):
            raise ValueError(f"it lacks {name}")
        if member.file_size > most:
            raise ValueError(f"{name} has {member.file_size:,} bytes, and may have {most:,}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bounds
            raise _RefusalError("is compressed by a method other than deflate. Pack it anew with 'zip -0'.")
        with self._archive.open(member) as opened:  # this checks the member's own header
            if member.compress_type:
                data = memoryview(opened.read(member.file_size))
            else:
                start = (
                    member.header_offset + 30 + sum(struct.unpack_from("<HH", self._mapped, member.header_offset + 26))
                )
                data = self._mapped[start : start + member.file_size]
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise ValueError(f"{name} has the wrong checksum")
        return data

"""Checks the structure of a Radeon GPU Profiler file: a header, then chunks up to the very end."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from vkpulse.features.capture.tool import CaptureError

_HEADER = struct.Struct("<4sI8xi36x")  # magic, major version, offset of the first chunk
_CHUNK = struct.Struct("<B7xi4x")  # type, size with this header
_MAGIC = b"B00P"
_MAJOR_VERSION = 1
_REQUIRED = {0: "description of the chip", 2: "trace", 9: "shader code"}
_CUT_OFF = "RADV's file is cut off or damaged, as when the program's disk fills up. Make room there, and try again."


def verify_rgp(path: Path) -> None:
    try:
        with path.open("rb") as file:
            types = set(_chunk_types(file))
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}.") from None
    if missing := [content for kind, content in _REQUIRED.items() if kind not in types]:
        raise CaptureError(f"RADV's file has no {' and no '.join(missing)}. Try another kernel, or a newer Mesa.")


def _chunk_types(file: BinaryIO) -> Iterator[int]:
    """Reads only the headers: the file may have gigabytes."""
    end = os.fstat(file.fileno()).st_size
    if end < _HEADER.size:
        raise CaptureError(_CUT_OFF)
    magic, version, offset = _HEADER.unpack(file.read(_HEADER.size))
    if magic != _MAGIC or version != _MAJOR_VERSION:
        raise CaptureError("RADV's file is not in a format that vkpulse knows. Update vkpulse.")
    while offset != end:
        if not _HEADER.size <= offset <= end - _CHUNK.size:
            raise CaptureError(_CUT_OFF)
        file.seek(offset)
        kind, size = _CHUNK.unpack(file.read(_CHUNK.size))
        if size < _CHUNK.size:
            raise CaptureError(_CUT_OFF)
        yield kind
        offset += size

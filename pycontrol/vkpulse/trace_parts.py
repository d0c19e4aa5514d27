"""The files that the processes of one run write, and how they become one trace.

`run` uses it while its program starts, so it cannot ask the decoder, which needs NumPy, how a stream is framed.
"""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from vkpulse.files import TRACE, replacing, staging_folder

PART_PREFIX = "process-"

_BLOCK = 1 << 22
_STREAM_HEADER = struct.Struct("<8sIIQ")
CHUNK_HEADER = struct.Struct("<II")
RECORD_HEADER = struct.Struct("<HHI")
_DEVICE = 2


def split_chunks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each chunk, after the type of its first record. Checksums are the decoder's business."""
    at = 0
    while at + CHUNK_HEADER.size + RECORD_HEADER.size <= len(data):
        end = at + CHUNK_HEADER.size + CHUNK_HEADER.unpack_from(data, at)[0]
        yield RECORD_HEADER.unpack_from(data, at + CHUNK_HEADER.size)[0], data[at:end]
        at = end


def parts_in(folder: Path) -> list[Path]:
    """In the order of the process ids."""
    return sorted(folder.glob(f"{PART_PREFIX}*"), key=lambda path: (len(path.name), path.name))


def unjoined_parts(trace: Path) -> list[Path]:
    """Those of a `run -o` that is still going or was killed, unless the file is newer."""
    with suppress(OSError, ValueError):
        folder = staging_folder(Path(os.path.realpath(trace)))
        parts = parts_in(folder)
        if any(map(has_a_device, parts)):
            is_ours = folder.stat().st_uid == os.geteuid()
            if not trace.exists():
                return parts if is_ours else []
            is_older = trace.stat().st_ctime_ns < max(part.stat().st_mtime_ns for part in parts)
            return parts if any(map(trace.samefile, parts)) or (is_ours and is_older) else []
    return []


def join_traces(parts: Sequence[Path], output: Path) -> None:
    with replacing(output, TRACE) as file:
        write_joined(parts, file)


def joined(parts: Sequence[Path]) -> bytes:
    write_joined(parts, file := io.BytesIO())
    return file.getvalue()


def write_joined(parts: Sequence[Path], output: BinaryIO) -> None:
    """Each part holds one stream. The space that a killed process had reserved is left out."""
    streams = [part for part in parts if stream_length(part)]
    for written, part in enumerate(streams, start=1):
        with part.open("rb") as file:
            magic, version, _, length = _STREAM_HEADER.unpack(file.read(_STREAM_HEADER.size))
            # A part that was emptied is a stream that never comes.
            left = length - output.write(_STREAM_HEADER.pack(magic, version, len(parts) - written, length))
            while left > 0 and (block := file.read(min(left, _BLOCK))):
                left -= output.write(block)


def append_chunk(part: Path, chunk: bytes) -> None:
    """To a part that nobody writes. One that is cut off, or on a full disk, stays as it is."""
    with suppress(OSError), part.open("r+b") as file:
        if 0 < (length := stream_length(part)) <= part.stat().st_size:
            file.seek(length)
            file.write(chunk)
            file.seek(_STREAM_HEADER.size - 8)
            file.write(struct.pack("<Q", length + len(chunk)))


def has_a_device(part: Path) -> bool:
    """A process's first device comes within its first few records."""
    with part.open("rb") as file:
        chunks = split_chunks(file.read(1 << 16)[_STREAM_HEADER.size :])
    # From an empty chunk on, the space is only reserved.
    return any(kind == _DEVICE for kind, _ in takewhile(lambda each: len(each[1]) > CHUNK_HEADER.size, chunks))


def stream_length(part: Path) -> int:
    """0 if the file does not start a stream."""
    with part.open("rb") as file:
        header = file.read(_STREAM_HEADER.size)
    return _STREAM_HEADER.unpack(header)[3] if len(header) == _STREAM_HEADER.size and TRACE.is_in(part) else 0

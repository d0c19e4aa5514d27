"""The files that the processes of one run write, and how they become one trace.

`run` uses it while its program starts, so it cannot ask the decoder, which needs NumPy, how a stream is framed.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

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


def split_records(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the tail of each record in a chunk that has none in the short form."""
    at = CHUNK_HEADER.size
    while at + RECORD_HEADER.size <= len(chunk):
        number, fixed_size, tail_size = RECORD_HEADER.unpack_from(chunk, at)
        at += RECORD_HEADER.size + fixed_size + tail_size
        yield number, chunk[at - tail_size : at]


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


def write_joined(parts: Sequence[Path], output: IO[bytes]) -> None:
    """Each part holds one stream. The space that a killed process had reserved is left out."""
    streams = [part for part in parts if stream_length(part)]
    for written, part in enumerate(streams, start=1):
        with part.open("rb") as file:
            magic, version, _, closed = _STREAM_HEADER.unpack(file.read(_STREAM_HEADER.size))
            last_header, last_size = _growing_chunk(file, closed)
            # A part that was emptied is a stream that never comes.
            output.write(
                _STREAM_HEADER.pack(magic, version, len(parts) - written, closed + len(last_header) + last_size)
            )
            _copy(file, _STREAM_HEADER.size, closed, output)
            output.write(last_header)
            _copy(file, closed + CHUNK_HEADER.size, closed + CHUNK_HEADER.size + last_size, output)


def _growing_chunk(file: IO[bytes], closed: int) -> tuple[bytes, int]:
    """The header and the size of the chunk past a stream's stated length. It may grow, so they are read once."""
    header = os.pread(file.fileno(), CHUNK_HEADER.size, min(closed, 1 << 62))
    size = CHUNK_HEADER.unpack(header)[0] if len(header) == CHUNK_HEADER.size else 0
    return (header, size) if size else (b"", 0)


def _copy(file: IO[bytes], begin: int, end: int, output: IO[bytes]) -> None:
    while begin < end and (block := os.pread(file.fileno(), min(end - begin, _BLOCK), begin)):
        begin += output.write(block)


def append_chunk(part: Path, chunk: bytes) -> None:
    """To a part that nobody writes. One that is cut off, or on a full disk, stays as it is."""
    with suppress(OSError), part.open("r+b") as file:
        if 0 < (length := stream_length(part)) <= part.stat().st_size:
            file.seek(length)
            file.write(chunk)
            file.truncate()  # a killed process may have left half a record
            file.seek(_STREAM_HEADER.size - 8)
            file.write(struct.pack("<Q", length + len(chunk)))


def has_a_device(part: Path) -> bool:
    """A process's first device comes within its first few records, before any in the short form."""
    with part.open("rb") as file:
        chunks = split_chunks(file.read(1 << 16)[_STREAM_HEADER.size :])
    for _, chunk in chunks:
        if len(chunk) == CHUNK_HEADER.size:  # from here on, the space is only reserved
            break
        if any(number == _DEVICE for number, _ in split_records(chunk)):
            return True
    return False


def stream_length(part: Path) -> int:
    """With the chunk that was being written. 0 if the file does not start a stream."""
    with part.open("rb") as file:
        header = file.read(_STREAM_HEADER.size)
        if len(header) < _STREAM_HEADER.size or not TRACE.is_in(part):
            return 0
        closed: int = _STREAM_HEADER.unpack(header)[3]
        last_header, last_size = _growing_chunk(file, closed)
    return closed + len(last_header) + last_size

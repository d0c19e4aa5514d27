"""Single records: those that the decoder passes through as they are, and those that the controller writes."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkpulse import _decoder
from vkpulse.text import as_text
from vkpulse.trace.tables import Ints
from vkpulse.trace_parts import CHUNK_HEADER, RECORD_HEADER, split_chunks

LONGEST_NAME = 4096


@dataclass(frozen=True, eq=False)
class Records:
    """All records of one type. Where one names a device or a kernel, it gives that record's row."""

    rows: NDArray[np.void]
    streams: Ints
    tails: list[bytes]

    def __iter__(self) -> Iterator[tuple[dict[str, Any], int, bytes]]:
        names = self.rows.dtype.names or ()
        for row, stream, tail in zip(self.rows.tolist(), self.streams.tolist(), self.tails, strict=True):
            yield dict(zip(names, row, strict=True)), stream, tail


def same_named(records: Records, wanted: Iterable[str], origin: int) -> dict[str, Any]:
    """Those of the wanted columns that the records have. Times then count from `origin`."""
    return {
        name: records.rows[name].astype(np.int64) - origin * (name in ("time", "begin", "end"))
        for name in wanted
        if name in (records.rows.dtype.names or ())
    }


def listed_records(decoded: dict[str, Any]) -> dict[str, Records]:
    listed = decoded["listed"]
    return {name: Records(*listed[number]) for name, (number, _) in _decoder.RECORDS.items() if number in listed}


def split_fields(tail: bytes, at_least: int = 0) -> list[bytes]:
    """The parts of a tail in which each follows its 32-bit length."""
    parts = []
    at = 0
    while at + 4 <= len(tail):
        end = at + 4 + int.from_bytes(tail[at : at + 4], "little")
        parts.append(tail[at + 4 : end])
        at = end
    return parts + [b""] * (at_least - len(parts))


def short_text(raw: bytes) -> str:
    """For a name or a sentence, which gets searched, compared and repeated."""
    return as_text(raw[:LONGEST_NAME])


def packed(dtype: np.dtype[np.void], **values: object) -> bytes:
    row = np.zeros(1, dtype)
    for name, value in values.items():
        row[name] = value
    return row.tobytes()


def unpacked(dtype: np.dtype[np.void], data: bytes) -> np.void:
    """Fields that the data lacks read as zero."""
    row: np.void = np.frombuffer(data.ljust(dtype.itemsize, b"\0"), dtype, 1)[0]
    return row


def chunk_of(name: str, tail: bytes = b"", **values: int) -> bytes:
    """A chunk with one record."""
    number, dtype = _decoder.RECORDS[name]
    return sealed(RECORD_HEADER.pack(number, dtype.itemsize, len(tail)) + packed(dtype, **values) + tail)


def sealed(records: bytes) -> bytes:
    return CHUNK_HEADER.pack(len(records), zlib.crc32(records)) + records


def join_fields(*parts: bytes) -> bytes:
    return b"".join(len(part).to_bytes(4, "little") + part for part in parts)


def stream_header(chunk_bytes: int, streams_after: int = 0, version: int = _decoder.FORMAT_VERSION) -> bytes:
    header = _decoder.STREAM_HEADER
    return packed(
        header,
        magic=_decoder.MAGIC,
        version=version,
        streams_after=streams_after,
        length=header.itemsize + chunk_bytes,
    )


def without_modules(chunks: bytes, modules: dict[int, bytes]) -> bytes:
    """Puts the SPIR-V into `modules` by its hash, since decoding it again and again would be slow."""
    others, fixed = [], CHUNK_HEADER.size + RECORD_HEADER.size
    for record_type, chunk in split_chunks(chunks):
        if record_type == _decoder.RECORDS["Module"][0]:
            _, fixed_size, _ = RECORD_HEADER.unpack_from(chunk.ljust(fixed), CHUNK_HEADER.size)
            modules.setdefault(int.from_bytes(chunk[fixed : fixed + 8], "little"), chunk[fixed + fixed_size :])
        else:
            others.append(chunk)
    return b"".join(others)

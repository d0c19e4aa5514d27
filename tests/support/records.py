"""A trace as lists of records, and back. It follows docs/reference/trace-format.md and does not use the decoder."""

import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from vkpulse import _decoder

FIXTURE = Path(__file__).parents[1] / "trace" / "format-1.vkp"
LOST_FIXTURE = FIXTURE.with_name("format-1-lost.vkp")
SKIPPED_FIXTURE = FIXTURE.with_name("format-1-skipped.vkp")
CRASHED_FIXTURE = FIXTURE.with_name("format-1-crashed.vkp")
CHECKED_FIXTURE = FIXTURE.with_name("format-1-checked.vkp")
DRAWS_FIXTURE = FIXTURE.with_name("format-1-draws.vkp")
BARRIERS_FIXTURE = FIXTURE.with_name("format-1-barriers.vkp")
COUNTERS_FIXTURE = FIXTURE.with_name("format-1-counters.vkp")

NUMBERS = {name: number for name, (number, _) in _decoder.RECORDS.items()}
DTYPES = dict(_decoder.RECORDS.values())

_STREAM = struct.Struct("<8sIIQ")
_CHUNK = struct.Struct("<II")
_RECORD = struct.Struct("<HHI")


class Record(NamedTuple):
    type: int
    fixed: bytes
    tail: bytes

    def to_bytes(self):
        return _RECORD.pack(self.type, len(self.fixed), len(self.tail)) + self.fixed + self.tail


def streams_in(data):
    """Of a trace that is whole."""
    streams = []
    while data:
        magic, version, _, length = _STREAM.unpack_from(data)
        assert (magic, version) == (b"VKPULSE\x1a", 1)
        streams.append([record for chunk in _chunks(data[_STREAM.size : length]) for record in _records(chunk)])
        data = data[length:]
    return streams


def _chunks(data):
    at = 0
    while at < len(data):
        size, checksum = _CHUNK.unpack_from(data, at)
        at += _CHUNK.size + size
        assert zlib.crc32(data[at - size : at]) == checksum
        yield data[at - size : at]


def _records(chunk):
    at = 0
    while at < len(chunk):
        number, fixed_size, tail_size = _RECORD.unpack_from(chunk, at)
        tail = at + _RECORD.size + fixed_size
        at = tail + tail_size
        yield Record(number, chunk[tail - fixed_size : tail], chunk[tail:at])


def chunks_of(records):
    """One for each, with its checksum."""
    return b"".join(_CHUNK.pack(len(data), zlib.crc32(data)) + data for data in map(Record.to_bytes, records))


def trace_of(streams):
    bodies = [chunks_of(records) for records in streams]
    return b"".join(
        _STREAM.pack(b"VKPULSE\x1a", 1, len(bodies) - written, _STREAM.size + len(body)) + body
        for written, body in enumerate(bodies, start=1)
    )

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
FORGOTTEN_FIXTURE = FIXTURE.with_name("format-1-forgotten.vkp")
THINNED_FIXTURE = FIXTURE.with_name("format-2-thinned.vkp")

NUMBERS = {name: number for name, (number, _) in _decoder.RECORDS.items()}
DTYPES = dict(_decoder.RECORDS.values())

_STREAM = struct.Struct("<8sIIQ")
_CHUNK = struct.Struct("<II")
_RECORD = struct.Struct("<HHI")
_SUBMIT, _RETURNED, _SEEN = struct.Struct("<qIIII"), struct.Struct("<qIi"), struct.Struct("<qqII")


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
        assert (magic, version in (1, 2)) == (b"VKPULSE\x1a", True)
        read = _records if version == 1 else _unpacked
        streams.append([record for chunk in _chunks(data[_STREAM.size : length]) for record in read(chunk)])
        data = data[length:].lstrip(b"\0")
    return streams


def _chunks(data):
    at = 0
    while at < len(data):
        size, checksum = _CHUNK.unpack_from(data, at)
        at += _CHUNK.size + size
        assert zlib.crc32(data[at - size : at]) == checksum
        yield data[at - size : at]


def _record_at(chunk, at):
    number, fixed_size, tail_size = _RECORD.unpack_from(chunk, at)
    tail = at + _RECORD.size + fixed_size
    return Record(number, chunk[tail - fixed_size : tail], chunk[tail : tail + tail_size]), tail + tail_size


def _records(chunk):
    at = 0
    while at < len(chunk):
        record, at = _record_at(chunk, at)
        yield record


def _leb128(chunk, at):
    end = next(end for end in range(at, len(chunk)) if chunk[end] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(chunk[at:end])), end


def _unpacked(chunk):
    calls, serials, lags, call, time, at = [], {}, {}, None, 0, 0
    while at < len(chunk):
        first, kind = chunk[at], chunk[at] >> 5 & 3
        if first < 0x80:
            record, at = _record_at(chunk, at)
            if record.type == 10:
                time, queue, serials[queue], thread, flags = _SUBMIT.unpack(record.fixed)
                if len(calls) < 31 and len(record.tail) <= 64:
                    calls.append(call := (queue, thread, flags, record.tail))
                    lags.setdefault(queue, 0)
            elif record.type == 11:
                time, *_ = _RETURNED.unpack(record.fixed)
            elif record.type == 13:
                time, _, queue, serial = _SEEN.unpack(record.fixed)
                if queue in lags:
                    lags[queue] = serials[queue] - serial
            yield record
        elif kind == 3:
            call, at = call if first == 0xFF else calls[first & 31], at + 1
        else:
            rest, at = _leb128(chunk, at + 1) if first & 16 else (0, at + 1)
            steps, (queue, thread, flags, tail) = rest << 4 | first & 15, call
            time += 128 * (steps if kind < 2 else steps >> 1 ^ -(steps & 1))
            if kind == 0:
                serials[queue] += 1
                yield Record(10, _SUBMIT.pack(time, queue, serials[queue], thread, flags), tail)
            elif kind == 1:
                yield Record(11, _RETURNED.pack(time, queue, 0), b"")
            else:
                waited, at = _leb128(chunk, at)
                began, time = time, time + 128 * waited
                yield Record(13, _SEEN.pack(time, began, queue, serials[queue] - lags[queue]), b"")


def chunks_of(records):
    """One for each, with its checksum."""
    return b"".join(_CHUNK.pack(len(data), zlib.crc32(data)) + data for data in map(Record.to_bytes, records))


def trace_of(streams):
    bodies = [chunks_of(records) for records in streams]
    return b"".join(
        _STREAM.pack(b"VKPULSE\x1a", 1, len(bodies) - written, _STREAM.size + len(body)) + body
        for written, body in enumerate(bodies, start=1)
    )

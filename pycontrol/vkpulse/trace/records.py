"""The records that the decoder passes through as they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkpulse import _decoder
from vkpulse.trace.tables import Ints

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


def text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def short_text(raw: bytes) -> str:
    """For a name or a sentence, which gets searched, compared and repeated."""
    return text(raw[:LONGEST_NAME])

"""Joins the files that several processes wrote into one trace."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vkpulse import _decoder
from vkpulse.files import replacing
from vkpulse.trace.writing import split_chunks

_BLOCK = 1 << 22


def join_traces(parts: Sequence[Path], output: Path) -> None:
    """Each part holds one stream. The space that a killed process had reserved is left out."""
    header_size = _decoder.STREAM_HEADER.itemsize
    streams = [part for part in parts if starts_a_stream(part)]
    with replacing(output) as joined:
        for written, part in enumerate(streams, start=1):
            with part.open("rb") as file:
                header = np.frombuffer(file.read(header_size), _decoder.STREAM_HEADER).copy()
                header["streams_after"] = len(streams) - written
                joined.write(header.tobytes())
                left = int(header["length"][0]) - header_size
                while left > 0 and (block := file.read(min(left, _BLOCK))):
                    left -= joined.write(block)


def has_a_device(part: Path) -> bool:
    """A process's first device comes within its first few records."""
    with part.open("rb") as file:
        start = file.read(1 << 16)[_decoder.STREAM_HEADER.itemsize :]
    return any(kind == _decoder.RECORDS["Device"][0] for kind, _ in split_chunks(start))


def starts_a_stream(part: Path) -> bool:
    with part.open("rb") as file:
        header = file.read(_decoder.STREAM_HEADER.itemsize)
    return len(header) == _decoder.STREAM_HEADER.itemsize and header.startswith(_decoder.MAGIC)

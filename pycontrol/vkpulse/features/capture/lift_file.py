"""Reads the layer's file of lifted dispatches. docs/internals/snapshots.md describes it.

It may come from another machine, so no size in it is believed unchecked.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Struct

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Count, Grid, Size, Word
from vkpulse.trace.tables import GRAPHICS_QUEUE

Hex = Annotated[str, Meta(pattern=r"^[0-9a-f]*$")]
Number = Annotated[int, Meta(ge=0)]
Few = Annotated[int, Meta(ge=0, le=32)]

DEVICE_LOCAL = 1  # of VkMemoryPropertyFlags

_TRAILER = struct.Struct("<QQ8s")
_MAGIC = b"VKPLIFT1"
_LONGEST_FACTS = 1 << 30
_PIECE = 8 << 20


class DamagedError(VkpulseError):
    def __init__(self) -> None:
        super().__init__(
            "the program sent a snapshot that cannot be right. Give it this vkpulse's layer, and ask again."
        )


class View(Struct):
    image_format: Hex
    image_type: Annotated[int, Meta(ge=0, le=2)]
    extent: Grid  # of the aspect's first level
    type: Word
    aspect: Word
    first_level: Few
    levels: Annotated[int, Meta(ge=1, le=32)]
    first_layer: Word
    layers: Count
    swizzle: tuple[Word, Word, Word, Word]


class Element(Struct):
    """A descriptor, or a buffer that an address leads to. Enumerants are Vulkan's numbers."""

    index: Word = 0
    type: Word = 0
    obstacle: Hex = ""  # why its content is missing
    space: Number = 0  # a memory object or an image; 0 for none
    start: Size = 0
    size: Size = 0
    address: Number = 0
    memory_flags: Word = DEVICE_LOCAL
    format: Hex = ""
    view: View | None = None
    sampler: Hex = ""  # VkSamplerCreateInfo from magFilter on
    reduction: Word = 0


class BoundArray(Struct):
    set: Word
    number: Word
    type: Word
    count: Word
    known: int
    data: Hex
    elements: list[Element]


class Piece(Struct):
    """Bytes of a memory object, or of one of an image's subresources."""

    space: Number
    start: Size
    size: Size
    before: Size  # where they are in the entry
    after: Size  # the same place, if the dispatch left them as they were
    aspect: Word = 0
    level: Word = 0
    layer: Word = 0
    format: Hex = ""  # of an attachment, as the original leaves it `before` and an edit `after`


class Facts(Struct):
    variant: Word
    refusal: Hex = ""  # with it, there is nothing else
    device: Hex = ""
    groups: Grid = (0, 0, 0)
    base_group: Grid = (0, 0, 0)
    queue_flags: Word = GRAPHICS_QUEUE
    push_constants: Hex = ""
    stage_flags: Word = 0  # of a pipeline
    shader_flags: Word = 0  # of a shader object
    subgroup_size: Word = 0
    buffer_robustness: Word = 0
    image_robustness: Word = 0
    bindings: list[BoundArray] = []
    addressed: list[Element] = []
    pieces: list[Piece] = []


@dataclass(frozen=True)
class Entry:
    facts: Facts
    file: BinaryIO
    start: int

    def content(self, size: int, placed: Iterable[tuple[int, Piece]], *, after: bool) -> Iterator[bytes]:
        """Each piece comes after its offset, by rising offset. What none covers is zero."""
        done = 0
        for offset, piece in placed:
            yield from _zeros(min(offset, size) - done)
            done = max(done, min(offset, size))
            while (count := min(offset + piece.size, size, done + _PIECE) - done) > 0:
                place = self.start + (piece.after if after else piece.before) + done - offset
                yield os.pread(self.file.fileno(), count, place)
                done += count
        yield from _zeros(size - done)


def entries(file: BinaryIO) -> list[Entry]:
    """In the order in which the dispatches ran."""
    found = []
    end = os.fstat(file.fileno()).st_size
    while end:
        if (end := end - _TRAILER.size) < 0:
            raise DamagedError
        data_size, facts_size, magic = _TRAILER.unpack(os.pread(file.fileno(), _TRAILER.size, end))
        if magic != _MAGIC or facts_size > _LONGEST_FACTS or (end := end - facts_size - data_size) < 0:
            raise DamagedError
        try:
            facts = msgspec.json.decode(os.pread(file.fileno(), facts_size, end + data_size), type=Facts)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise DamagedError from None
        if any(max(piece.before, piece.after) + piece.size > data_size for piece in facts.pieces):
            raise DamagedError
        found.append(Entry(facts, file, end))
    return found[::-1]


def _zeros(count: int) -> Iterator[bytes]:
    return (bytes(min(count - done, _PIECE)) for done in range(0, count, _PIECE))

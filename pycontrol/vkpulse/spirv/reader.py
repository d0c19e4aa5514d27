"""Split a SPIR-V binary into instructions."""

import struct
import sys
from array import array
from collections.abc import Iterator, Sequence

from vkpulse.spirv.opcodes import HEADER_WORDS, MAGIC

Words = Sequence[int]

MOST_BYTES = 64 << 20
LONGEST_NAME = 1024


def newest_spirv(vulkan_minor: int) -> tuple[int, int]:
    """The version that Vulkan 1.x must take."""
    return {0: (1, 0), 1: (1, 3), 2: (1, 5)}.get(vulkan_minor, (1, 6))


def read_words(code: bytes) -> "array[int]":
    """The module's words, in whichever byte order it was written; none if it is not SPIR-V."""
    words = array("I", code[: len(code) // 4 * 4])
    if len(words) < HEADER_WORDS:
        return array("I")
    if words[0] == int.from_bytes(MAGIC.to_bytes(4, sys.byteorder)[::-1], sys.byteorder):
        words.byteswap()
    return words if words[0] == MAGIC else array("I")


def instructions(words: Words, start: int = HEADER_WORDS) -> Iterator[tuple[int, int, Words]]:
    """Each instruction's position, opcode and operands, up to the first one that is damaged."""
    position, size = start, len(words)
    while position < size:
        head = words[position]
        end = position + (head >> 16)
        if not position < end <= size:
            return
        yield position, head & 0xFFFF, words[position + 1 : end]
        position = end


def read_string(operands: Words) -> tuple[str, Words]:
    """The literal string at the start of the operands, and the operands after it."""
    text = struct.pack(f"<{len(operands)}I", *operands).partition(b"\0")[0]
    return text.decode(errors="replace"), operands[len(text) // 4 + 1 :]

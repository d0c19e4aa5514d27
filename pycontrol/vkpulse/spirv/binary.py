"""Splits a SPIR-V binary into instructions, and assembles one from them."""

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
    # Old glslang garbles source that is not ASCII, and source_map.py goes by the replacement character.
    return text.decode(errors="replace"), operands[len(text) // 4 + 1 :]


_VERSION_1_0 = 0x00010000


class Writer:
    """Collects instructions in the order in which they are written."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._bound = 1

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def write(self, opcode: int, *operands: int | str) -> None:
        words = [word for operand in operands for word in encode(operand)]
        self._words += [(len(words) + 1) << 16 | opcode, *words]

    def type(self, opcode: int, *operands: int, result: int | None = None) -> int:
        """Declares a type and returns its id, which is `result` if earlier instructions had to refer to it."""
        result = result or self.new_id()
        self.write(opcode, result, *operands)
        return result

    def value(self, opcode: int, type_: int, *operands: int, result: int | None = None) -> int:
        """Writes an instruction that has a typed result, and returns the result's id."""
        result = result or self.new_id()
        self.write(opcode, type_, result, *operands)
        return result

    def code(self) -> bytes:
        words = [MAGIC, _VERSION_1_0, 0, self._bound, 0, *self._words]
        return struct.pack(f"={len(words)}I", *words)


def encode(operand: int | str) -> tuple[int, ...]:
    """The words of one operand."""
    if isinstance(operand, int):
        return (operand,)
    text = operand.encode()
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.ljust(count * 4, b"\0"))

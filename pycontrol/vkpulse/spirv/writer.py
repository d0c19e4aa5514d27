"""Assemble a SPIR-V binary from instructions."""

import struct

from vkpulse.spirv.opcodes import MAGIC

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

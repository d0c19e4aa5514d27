"""The little that this package needs of SPIR-V's binary form."""

import struct
from collections.abc import Iterator

_HEADER_BYTES = 20
_OP_STRING = 7


def instructions(code: bytes) -> Iterator[tuple[int, bytes]]:
    """Opcodes and their operands, up to the first damaged instruction."""
    at = _HEADER_BYTES
    while at + 4 <= len(code):
        opcode, words = struct.unpack_from("<HH", code, at)
        if words == 0:
            return
        yield opcode, code[at + 4 : at + 4 * words]
        at += 4 * words


def string_of(operands: bytes) -> str:
    return operands.partition(b"\0")[0].decode(errors="replace")


def without_prefix(code: bytes, prefix: bytes) -> bytes:
    """Takes a folder off the file names in the debug information."""
    parts = [code[:_HEADER_BYTES]]
    for opcode, operands in instructions(code):
        kept = operands
        if opcode == _OP_STRING:
            text = operands[4:].partition(b"\0")[0].replace(prefix, b"")
            kept = operands[:4] + text + bytes(4 - len(text) % 4)
        parts += [struct.pack("<HH", opcode, 1 + len(kept) // 4), kept]
    return b"".join(parts)

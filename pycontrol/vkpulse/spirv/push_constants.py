"""The name and the type of each 32-bit word of a shader's push constants."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from vkpulse.spirv.binary import LONGEST_NAME
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import EntryPoint, Module
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass

Kind = Literal["u", "i", "f"]

# More than any device offers; it bounds the work that a damaged module can cause.
_MOST_FIELDS = 4096


@dataclass(frozen=True)
class PushConstant:
    name: str | None
    kind: Kind  # 'u' also stands for the raw bits of values that are not 32 bits wide


def push_constants(module: Module, entry: EntryPoint, constants: Constants) -> dict[int, PushConstant]:
    blocks = [id_ for id_, found in module.variables.items() if found.storage_class == StorageClass.PushConstant]
    if not blocks:
        return {}
    # Only from SPIR-V 1.4 does an entry point list its block.
    block = next((id_ for id_ in blocks if id_ in entry.interface), blocks[0])
    fields = _Layout(module, constants).fields(module.pointee(module.variables[block]), 0, None, 0)
    words: dict[int, PushConstant] = {}
    for offset, constant in islice(fields, _MOST_FIELDS):
        if constant:
            words.setdefault(offset // 4, constant)
    return words


@dataclass
class _Layout:
    module: Module
    constants: Constants

    def fields(
        self, type_: int, offset: int, name: str | None, matrix_stride: int
    ) -> Iterator[tuple[int, PushConstant | None]]:
        """The scalars in a type, by byte offset. Every type yields something, so that the caller can bound the work."""
        module = self.module
        opcode, operands = module.types[type_]
        if opcode in (Op.TypeInt, Op.TypeFloat) and operands[0] <= 32:
            kind: Kind = "u" if operands[0] < 32 else "f" if opcode == Op.TypeFloat else "i" if operands[1] else "u"
            yield offset, PushConstant(name, kind)
            return
        if opcode in (Op.TypeInt, Op.TypeFloat, Op.TypePointer):
            yield offset, PushConstant(name, "u")
            yield offset + 4, PushConstant(name and f"{name}.high", "u")
            return
        yield offset, None
        if opcode == Op.TypeStruct:
            for index, member in enumerate(operands):
                member_name = module.member_names.get((type_, index)) or None
                yield from self.fields(
                    member,
                    offset + module.member_decorations[type_, index, Decoration.Offset],
                    f"{name}.{member_name}"[:LONGEST_NAME] if name and member_name else member_name,
                    module.member_decorations.get((type_, index, Decoration.MatrixStride), 0),
                )
        elif opcode == Op.TypeVector:
            stride = module.types[operands[0]].operands[0] // 8
            for index, letter in enumerate("xyzw"[: operands[1]]):
                yield from self.fields(operands[0], offset + index * stride, name and f"{name}.{letter}", 0)
        elif opcode in (Op.TypeMatrix, Op.TypeArray):
            is_array = opcode == Op.TypeArray
            stride = module.decorations[type_, Decoration.ArrayStride] if is_array else matrix_stride
            for index in range(self.constants.scalar(operands[1]) if is_array else operands[1]):
                yield from self.fields(operands[0], offset + index * stride, name and f"{name}[{index}]", matrix_stride)

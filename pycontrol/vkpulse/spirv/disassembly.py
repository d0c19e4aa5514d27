"""Instructions as text, shorter than spirv-dis writes them: no result types, and constants by their values."""

import struct

from vkpulse.spirv import grammar
from vkpulse.spirv.binary import read_string
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op

_FLOATS = {16: "<e", 32: "<f", 64: "<d"}


class Disassembler:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._ids: dict[int, str] = {}

    def text(self, instruction: Instruction) -> str:
        words, parts = instruction.operands, [instruction.name]
        for kind, start, end in grammar.operands(instruction.opcode, words):
            if kind == "IdResult":
                parts[0] = f"%{words[start]} = {parts[0]}"
            elif kind == "LiteralExtInstInteger" and self._module.instruction_sets.get(words[2]) == "GLSL.std.450":
                parts[-1] = grammar.glsl_name(words[start])
            elif kind == "LiteralString":
                parts.append(repr(read_string(words[start:end])[0]))
            elif not kind.startswith("Id"):
                parts.append(grammar.enumerant(kind, words[start]))
            elif kind != "IdResultType":
                parts.append(self._id(words[start]))
        return " ".join(parts)

    def _id(self, id_: int) -> str:
        if id_ not in self._ids:
            name = self._module.names.get(id_, "").partition("(")[0]
            self._ids[id_] = self._value(id_) or f"%{name or id_}"
        return self._ids[id_]

    def _value(self, id_: int) -> str | None:
        constant = self._module.definitions.get(id_)
        type_ = constant and constant.opcode == Op.Constant and self._module.definitions.get(constant.type)
        if not constant or not type_ or type_.opcode not in (Op.TypeInt, Op.TypeFloat):
            return None
        data = struct.pack(f"<{len(constant.operands) - 2}I", *constant.operands[2:])
        if type_.opcode == Op.TypeInt:
            return str(int.from_bytes(data, "little", signed=bool(type_.operands[2])))
        form = _FLOATS.get(type_.operands[1]) if len(type_.operands) == 2 else None
        return f"{struct.unpack_from(form, data)[0]:#.4g}" if form and len(data) >= struct.calcsize(form) else None

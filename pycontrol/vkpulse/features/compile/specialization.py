"""Specialization values from the command line, as the bytes that Vulkan takes."""

import struct
from collections.abc import Sequence

from vkpulse.errors import VkpulseError
from vkpulse.spirv.constants import constants_by_spec_id
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op

_TRUTHS = {"true": 1, "1": 1, "false": 0, "0": 0}


def specialization_values(module: Module, settings: Sequence[str]) -> dict[int, bytes]:
    """Each setting is ID=VALUE or NAME=VALUE."""
    constants = constants_by_spec_id(module)
    names = {module.names[id_]: number for number, ids in constants.items() for id_ in ids if id_ in module.names}
    values = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise VkpulseError(f"'{setting}' gives no value. Write --spec ID=VALUE or --spec NAME=VALUE.", 2)
        number = int(key) if key.isdecimal() else names.get(key)
        if number is None or number not in constants:
            known = ", ".join(
                f"{each} {module.names.get(ids[0], '')}".strip() for each, ids in sorted(constants.items())
            )
            raise VkpulseError(f"the shader has no specialization constant '{key}'. It has: {known or 'none'}.", 2)
        type_ = module.definitions[module.definitions[constants[number][0]].type]
        try:
            values[number] = _encoded(type_, text)
        except (KeyError, TypeError, VkpulseError):
            wanted = {Op.TypeBool: "true or false", Op.TypeFloat: "a number"}.get(type_.opcode, "an integer")
            raise VkpulseError(f"'{text}' does not fit the constant '{key}'. Give {wanted} of its type.", 2) from None
    return values


def _encoded(type_: Instruction, text: str) -> bytes:
    import numpy as np  # only now, since it delays the findings

    from vkpulse.shaders.scalars import encode

    if type_.opcode == Op.TypeBool:
        return struct.pack("<I", _TRUTHS[text.lower()])
    kind = "f" if type_.opcode == Op.TypeFloat else "i" if type_.operands[2] else "u"
    return encode(text, np.dtype(f"<{kind}{type_.operands[1] // 8}"), 1, "")

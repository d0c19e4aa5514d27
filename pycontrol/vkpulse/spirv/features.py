"""The device features that a module needs although none of its capabilities says so."""

from collections.abc import Iterator

from vkpulse.spirv import grammar
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import ExecutionMode, Op, StorageClass

_ATOMICS = grammar.of_class("Atomic")
_SUBGROUP_OPERATIONS = grammar.of_class("Non-Uniform")
_MEMORIES = {StorageClass.Workgroup: "shared memory", StorageClass.Image: "images"}


def implied_features(module: Module) -> Iterator[str]:
    """Each by Vulkan's name, or in words where several features differ only in the type or the memory."""
    if any(mode == ExecutionMode.LocalSizeId for _, mode in module.modes):
        yield "maintenance4"
    for each in module.instructions():
        if each.opcode == Op.Variable and each.operands[2] == StorageClass.Workgroup and len(each.operands) > 3:
            yield "shaderZeroInitializeWorkgroupMemory"
        elif each.opcode in _ATOMICS:
            pointer = module.definitions[each.operands[2 if each.type else 0]]
            storage, pointee = module.types[pointer.type].operands[:2]
            if (number := _number(module, pointee)) != ("integer", 32):
                yield f"atomics on {number[1]}-bit {number[0]}s in {_MEMORIES.get(storage, 'buffers')}"
        elif each.opcode in _SUBGROUP_OPERATIONS and each.type:
            kind, width = _number(module, each.type)
            if width in (8, 16) or (kind, width) == ("integer", 64):
                yield "shaderSubgroupExtendedTypes"


def _number(module: Module, type_: int) -> tuple[str, int]:
    """The kind and the width of a scalar, or of a vector's components."""
    opcode, operands = module.types[type_]
    if opcode == Op.TypeVector:
        opcode, operands = module.types[operands[0]]
    return "float" if opcode == Op.TypeFloat else "integer", operands[0] if opcode in (Op.TypeInt, Op.TypeFloat) else 32

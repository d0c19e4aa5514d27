"""Which global variables an entry point uses, reads and writes."""

from dataclasses import dataclass, field

from vkpulse.spirv import grammar
from vkpulse.spirv.flow import call_order, callbacks
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op, StorageClass

# Their result stands for the same memory as their operands.
_DERIVING = grammar.named("AccessChain", "ImageTexelPointer") | {
    *(Op.CopyObject, Op.Select, Op.Phi, Op.SampledImage, Op.Image, Op.Bitcast)
}
_MEASURING = grammar.named("ImageQuery", "ArrayLength")
_WRITING = grammar.named("MatrixStore", "VectorStore") | {Op.Store, Op.AtomicStore, Op.ImageWrite}
_READING = grammar.named("MatrixLoad", "VectorLoad") | grammar.of_class("Image") | {Op.Load, Op.AtomicLoad}
_ATOMIC = grammar.of_class("Atomic")
_HANDLES = (Op.TypeImage, Op.TypeSampler, Op.TypeSampledImage)
_BUFFERS = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PhysicalStorageBuffer)
_NOTHING: frozenset[int] = frozenset()


@dataclass
class Accesses:
    used: set[int] = field(default_factory=set)
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    atomic: set[int] = field(default_factory=set)


def find_accesses(module: Module, entry_function: int) -> Accesses:
    """A use that is not understood counts as a read and a write."""
    found = Accesses()
    behind = {each.result: frozenset([each.result]) for each in module.globals if each.opcode == Op.Variable}
    for function in call_order(module, entry_function, *callbacks(module)):
        for instruction in module.functions[function].instructions():
            opcode = instruction.opcode
            if opcode == Op.ExtInst and instruction.operands[2] in module.non_semantic_sets:
                continue
            operands = [behind.get(id_, _NOTHING) for id_ in grammar.used_ids(opcode, instruction.operands)]
            if not any(operands):
                continue
            variables = _NOTHING.union(*operands)
            found.used |= variables
            found.atomic |= variables if opcode in _ATOMIC else _NOTHING
            if opcode == Op.FunctionCall:
                callee = module.functions[instruction.operands[2]]
                parameters = (each.result for each in callee.parameters if each.opcode == Op.FunctionParameter)
                for parameter, passed in zip(parameters, operands[1:], strict=False):
                    behind[parameter] = behind.get(parameter, _NOTHING) | passed
            elif opcode in _DERIVING or _loads_handle(module, instruction):
                behind[instruction.result] = variables
            elif opcode == Op.CopyMemory:
                found.written |= operands[0]
                found.read |= operands[1]
            elif opcode in _WRITING:
                # A pointer that is stored is lost from sight.
                found.written |= variables
                found.read.update(*operands[1:])
            elif opcode not in _MEASURING:
                found.read |= variables
                found.written |= _NOTHING if opcode in _READING else variables
    return found


def writes_memory(module: Module, entry_function: int) -> bool:
    """To a buffer or an image."""

    def writes(each: Instruction) -> bool:
        if each.opcode == Op.ImageWrite or each.opcode in _ATOMIC:
            return each.opcode != Op.AtomicLoad
        if each.opcode not in _WRITING and each.opcode != Op.CopyMemory:
            return False
        return module.definitions[module.definitions[each.operands[0]].type].operands[1] in _BUFFERS

    functions = (module.functions[id_] for id_ in call_order(module, entry_function))
    return any(writes(each) for function in functions for each in function.instructions())


def uses_addresses(module: Module) -> bool:
    return any(
        each.opcode == Op.TypePointer and each.operands[1] == StorageClass.PhysicalStorageBuffer
        for each in module.globals
    )


def _loads_handle(module: Module, instruction: Instruction) -> bool:
    return instruction.opcode == Op.Load and module.definitions[instruction.type].opcode in _HANDLES

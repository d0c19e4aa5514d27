"""What an instruction gives a compiler to do."""

from typing import NamedTuple

from vkpulse.compiling.values import Globals
from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Glsl, Op, StorageClass

# Effort is in units of one arithmetic operation on one number. The ratios are rough, and serve for ranking.
COPY = 4  # of one vector or scalar inside a struct or array
BRANCH = 12
_TRANSCENDENTAL = 8  # for each component
_MEMORY = 8  # likewise
_IMAGE = 60
_SUBGROUP = 30

# These leave no instruction behind once variables are in registers.
_FREE = grammar.of_class("Debug", "Composite", "Control-Flow", "Function") - {
    Op.VectorExtractDynamic,
    Op.VectorInsertDynamic,
} | {Op.Variable, Op.Undef, Op.Nop, Op.Bitcast, Op.AccessChain, Op.InBoundsAccessChain, Op.SampledImage, Op.Image}
_IMAGES = grammar.of_class("Image")
_COLLECTIVE = grammar.of_class("Atomic", "Non-Uniform", "Barrier") | grammar.named("Cooperative")
_LONG_FUNCTIONS = range(Glsl.Sin, Glsl.Log2 + 1)
_IN_REGISTERS = (StorageClass.Function, StorageClass.Private, StorageClass.Input, StorageClass.Output)


class Work(NamedTuple):
    instructions: float = 0
    effort: float = 0


_NOTHING = Work()


class Weights:
    def __init__(self, module: Module, known: Globals) -> None:
        self._definitions, self._known, self._descriptive = module.definitions, known, module.non_semantic_sets
        self._leaves: dict[int, int] = {}

    def members(self, type_: int) -> int:
        """0 for anything but a struct or an array of known length."""
        definition = self._definitions[type_]
        if definition.opcode == Op.TypeArray:
            length = self._known.known.get(definition.operands[2])
            return length if isinstance(length, int) else 0
        return len(definition.operands) - 1 if definition.opcode == Op.TypeStruct else 0

    def leaves(self, type_: int) -> int:
        """The vectors and scalars in a type."""
        if type_ not in self._leaves:
            opcode, operands = self._definitions[type_].opcode, self._definitions[type_].operands
            if opcode == Op.TypeStruct:
                self._leaves[type_] = sum(map(self.leaves, operands[1:]))
            elif opcode == Op.TypeArray:
                self._leaves[type_] = self.members(type_) * self.leaves(operands[1])
            else:
                self._leaves[type_] = operands[2] if opcode == Op.TypeMatrix else 1
        return self._leaves[type_]

    def work(self, each: Instruction) -> Work:
        """Not that of branches and calls, which depends on the context."""
        opcode, operands = each.opcode, each.operands
        if opcode in _FREE:
            return _NOTHING
        if opcode in (Op.Load, Op.Store):
            return self._access(operands[2 if opcode == Op.Load else 0])
        if opcode == Op.ExtInst:
            if operands[2] in self._descriptive:
                return _NOTHING
            return Work(1, self._numbers(each.type) * (_TRANSCENDENTAL if operands[3] in _LONG_FUNCTIONS else 2))
        if opcode in _IMAGES or opcode in _COLLECTIVE:
            return Work(1, _IMAGE if opcode in _IMAGES else _SUBGROUP)
        return Work(1, self._numbers(each.type))

    def _access(self, pointer: int) -> Work:
        definition = self._definitions.get(pointer)
        type_ = self._definitions.get(definition.type) if definition else None
        if not type_ or type_.opcode != Op.TypePointer:
            return Work(1, _MEMORY)
        _, storage_class, pointee = type_.operands
        if storage_class in (*_IN_REGISTERS, StorageClass.UniformConstant):
            return _NOTHING
        return Work(self.leaves(pointee), self.leaves(pointee) * self._numbers(pointee) * _MEMORY)

    def _numbers(self, type_: int) -> int:
        definition = self._definitions.get(type_)
        if definition and definition.opcode in (Op.TypeVector, Op.TypeMatrix):
            return definition.operands[2] * self._numbers(definition.operands[1])
        return 1

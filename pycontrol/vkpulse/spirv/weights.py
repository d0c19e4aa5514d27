"""A rough cost for each instruction, in simple arithmetic operations: to run it, and to compile it.

The first decides where a probe is affordable, and how measured time is spread where there is none. The second ranks
the causes of a slow compile.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Glsl, Op, StorageClass

LOAD = 40  # from a buffer or an image
_STORE, _SHARED, _UNIFORM = 8, 4, 1
_CACHED = 1  # a load from a fixed address, which all invocations share
# To compile: a copy of one vector or scalar inside a struct or array, a branch, and one number's access to memory.
COPY, BRANCH, _MEMORY = 4, 12, 8
_DEEPEST = 32

# These only give a value another name, so they do not wait for it.
MOVES = frozenset(
    (
        *(Op.CompositeExtract, Op.CompositeInsert, Op.CompositeConstruct, Op.VectorShuffle),
        *(Op.CopyObject, Op.CopyLogical, Op.Bitcast),
    )
)
CHAINS = grammar.named("AccessChain")
# Their result depends on nothing but their operands.
PURE = (
    grammar.of_class("Arithmetic", "Bit", "Relational_and_Logical", "Conversion", "Composite") | CHAINS | {Op.ExtInst}
)
IN_REGISTERS = (StorageClass.Function, StorageClass.Private)
_CONSTANTS = grammar.of_class("Constant-Creation")
_FETCHES = grammar.named(
    *("ImageSample", "ImageFetch", "ImageGather", "ImageDrefGather", "ImageRead", "ImageSparse", "RayQueryProceed"),
    "CooperativeMatrixLoadTensor",
)
_READS = (grammar.named("OpAtomic") - {Op.AtomicStore}) | {Op.Load, Op.CooperativeMatrixLoadKHR}
_WRITES = frozenset((Op.Store, Op.AtomicStore, Op.CopyMemory, Op.CooperativeMatrixStoreKHR))
_DYNAMIC = frozenset((Op.VectorExtractDynamic, Op.VectorInsertDynamic))
_NO_INSTRUCTION = frozenset((Op.Variable, Op.Undef, Op.Nop, Op.SampledImage, Op.Image))
_NOT_IN_MEMORY = (*IN_REGISTERS, StorageClass.Input, StorageClass.Output, StorageClass.UniformConstant)


class _Cost(NamedTuple):
    run: int
    compile: int  # 0 if it leaves no instruction behind once variables are in registers
    per_component: bool = False


class Work(NamedTuple):
    """What an instruction gives a compiler to do."""

    instructions: float = 0
    effort: float = 0


_ARITHMETIC = _Cost(1, 1, True)
# A later row overrides an earlier one. What an access to memory costs to run depends on its storage class instead.
_COSTS = {
    opcode: cost
    for opcodes, cost in (
        (grammar.of_class("Image"), _Cost(1, 60)),
        (grammar.of_class("Atomic", "Barrier") | grammar.named("Cooperative"), _Cost(1, 30)),
        (grammar.of_class("Debug", "Composite", "Control-Flow", "Function") - _DYNAMIC, _Cost(1, 0, True)),
        (_NO_INSTRUCTION, _Cost(1, 0, True)),
        (MOVES | CHAINS | {Op.Branch, Op.Return, Op.ReturnValue, Op.Unreachable, Op.FunctionCall}, _Cost(0, 0)),
        ([Op.BranchConditional], _Cost(0, 0)),  # its comparison stands for both
        (grammar.of_class("Non-Uniform", "Group") | {Op.MemoryBarrier}, _Cost(4, 30)),
        ([Op.ControlBarrier], _Cost(16, 30)),
        (grammar.named("MulAdd"), _Cost(32, 30)),
        (_FETCHES, _Cost(LOAD, 60)),
        ([Op.ImageWrite], _Cost(_STORE, 60)),
        ([Op.Dot], _Cost(4, 1)),
        ([Op.UDiv, Op.SDiv, Op.UMod, Op.SMod, Op.SRem], _Cost(12, 1, True)),
        ([Op.FDiv, Op.FMod, Op.FRem], _Cost(6, 1, True)),
        ([Op.MatrixTimesVector, Op.VectorTimesMatrix, Op.MatrixTimesMatrix], _Cost(4, 1, True)),
        ([Op.ExtInst], _Cost(1, 2, True)),
    )
    for opcode in opcodes
}
_GLSL_COSTS = {
    **dict.fromkeys(range(Glsl.Sin, Glsl.Log2 + 1), _Cost(6, 8, True)),
    **dict.fromkeys(range(Glsl.Sqrt, Glsl.MatrixInverse + 1), _Cost(6, 2, True)),
}
# Compilers turn a division by a constant into a multiplication, and one by a power of two into a shift or a mask.
_BY_CONSTANT = {Op.UDiv: 3, Op.SDiv: 4, Op.UMod: 5, Op.SMod: 6, Op.SRem: 6, Op.FDiv: 1, Op.FMod: 3, Op.FRem: 3}
_BY_POWER_OF_TWO = _BY_CONSTANT | {Op.UDiv: 1, Op.SDiv: 3, Op.UMod: 1, Op.SMod: 1, Op.SRem: 3}
_BY_STORAGE = {
    StorageClass.StorageBuffer: LOAD,
    StorageClass.PhysicalStorageBuffer: LOAD,
    StorageClass.Image: LOAD,
    StorageClass.Workgroup: _SHARED,
    StorageClass.Uniform: _UNIFORM,
}


def _cost(instruction: Instruction) -> _Cost:
    if instruction.opcode == Op.ExtInst and instruction.operands[3] in _GLSL_COSTS:
        return _GLSL_COSTS[instruction.operands[3]]
    return _COSTS.get(instruction.opcode, _ARITHMETIC)


class Weights:
    def __init__(self, module: Module, constants: Constants) -> None:
        self._module, self._definitions, self._constants = module, module.definitions, constants
        self._folded: dict[int, frozenset[int | None]] = {}
        self._leaves: dict[int, int] = {}
        pointers = (Op.TypePointer, Op.TypeUntypedPointerKHR)
        self._storages = {each.operands[0]: each.operands[1] for each in module.globals if each.opcode in pointers}
        self._old_buffers = {id_ for id_, decoration in module.decorations if decoration == Decoration.BufferBlock}

    def of(self, instruction: Instruction) -> int:
        """The cost of running it."""
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in _READS:
            cost = self._access(operands[2])
            return _CACHED if opcode == Op.Load and cost == LOAD and self._is_fixed_address(operands[2]) else cost
        if opcode in _WRITES:
            return min(self._access(operands[0]), _STORE)
        each, _, per_component = _cost(instruction)
        if opcode in _BY_CONSTANT and (divisors := self._constant_values(operands[3])):
            shifts = all(value is not None and value.bit_count() == 1 for value in divisors)
            each = (_BY_POWER_OF_TWO if shifts else _BY_CONSTANT)[opcode]
        vector = self._module.types.get(instruction.type) if per_component else None
        return each * min(vector.operands[1], 16) if vector and vector.opcode == Op.TypeVector else each

    def work(self, instruction: Instruction) -> Work:
        """Not that of branches and calls, which depends on the context."""
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in (Op.Load, Op.Store):
            pointer = self._type_of(operands[2 if opcode == Op.Load else 0])
            if not pointer or pointer.opcode != Op.TypePointer:
                return Work(1, _MEMORY)
            _, storage, pointee = pointer.operands
            leaves = 0 if storage in _NOT_IN_MEMORY else self.leaves(pointee)
            return Work(leaves, leaves * self._numbers(pointee) * _MEMORY)
        _, effort, per_component = _cost(instruction)
        if not effort or (opcode == Op.ExtInst and operands[2] in self._module.non_semantic_sets):
            return Work()
        return Work(1, effort * self._numbers(instruction.type) if per_component else effort)

    def members(self, type_: int) -> int:
        """0 for anything but a struct or an array of known length."""
        definition = self._definitions[type_]
        if definition.opcode == Op.TypeArray:
            length = self._constants.value(definition.operands[2])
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

    def is_load(self, instruction: Instruction) -> bool:
        """Whether its result comes from memory that may be far away."""
        opcode = instruction.opcode
        return opcode in _FETCHES or (opcode in _READS and self._access(instruction.operands[2]) == LOAD)

    def is_store(self, instruction: Instruction) -> bool:
        opcode = instruction.opcode
        return opcode == Op.ImageWrite or (opcode in _WRITES and self._access(instruction.operands[0]) == LOAD)

    def variable(self, pointer: int) -> int:
        """What a pointer points into."""
        for _ in range(64):
            chain = self._definitions.get(pointer)
            if not chain or chain.opcode not in (Op.AccessChain, Op.InBoundsAccessChain):
                break
            pointer = chain.operands[2]
        return pointer

    def storage(self, pointer: int) -> int | None:
        definition = self._definitions.get(pointer)
        return self._storages.get(definition.operands[0]) if definition else None

    def _is_fixed_address(self, pointer: int) -> bool:
        definition = self._definitions.get(pointer)
        for _ in range(_DEEPEST):
            if not definition or definition.opcode not in CHAINS:
                break
            if not all(map(self._constant_values, definition.operands[3:])):
                return False
            definition = self._definitions.get(definition.operands[2])
        return definition is not None and definition.opcode == Op.Variable

    def _constant_values(self, id_: int, depth: int = 0) -> frozenset[int | None]:
        """Empty unless the driver knows the value when it compiles. None stands for a value that we do not work out."""
        if id_ not in self._folded:
            self._folded[id_] = frozenset()  # ends a cycle
            if (definition := self._definitions.get(id_)) and depth < _DEEPEST:
                self._folded[id_] = self._fold(definition, depth + 1)
        return self._folded[id_]

    def _fold(self, definition: Instruction, depth: int) -> frozenset[int | None]:
        def of_all(ids: Iterable[int]) -> frozenset[int | None]:
            parts = [self._constant_values(id_, depth) for id_ in ids]
            return frozenset().union(*parts) if all(parts) else frozenset()

        opcode, used = definition.opcode, grammar.used_ids(definition.opcode, definition.operands)
        if opcode in MOVES or opcode in (Op.ConstantComposite, Op.SpecConstantComposite):
            return of_all(used)
        if opcode in _CONSTANTS:
            value = self._constants.value(definition.result)
            return frozenset([value if isinstance(value, int) else None])
        if opcode == Op.Load or opcode in CHAINS:
            return of_all(used[:1]) if opcode == Op.Load or of_all(used[1:]) else frozenset()
        if opcode in PURE:
            return frozenset([None] if of_all(used) else [])
        stored, passed = (ids[definition.result] for ids in self._assignments)
        if opcode == Op.Variable and definition.operands[2] in IN_REGISTERS:
            values = [*used, *stored]
            return of_all(values) if len(values) == 1 else frozenset()
        # Drivers inline every call, so each copy of a function has its own constant.
        return of_all(passed) if opcode == Op.FunctionParameter and not stored else frozenset()

    @cached_property
    def _assignments(self) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """The values stored to each variable, and the arguments passed for each parameter."""
        stored: dict[int, list[int]] = defaultdict(list)
        passed: dict[int, list[int]] = defaultdict(list)
        functions = self._module.functions
        for each in (each for function in functions.values() for each in function.instructions()):
            if each.opcode in (Op.Store, Op.CopyMemory):
                stored[self.variable(each.operands[0])].append(each.operands[1])
            elif each.opcode == Op.FunctionCall and (callee := functions.get(each.operands[2])):
                parameters = (one.result for one in callee.parameters if one.opcode == Op.FunctionParameter)
                for parameter, argument in zip(parameters, each.operands[3:], strict=False):
                    passed[parameter].append(argument)
        for parameter, arguments in passed.items():
            for argument in arguments if stored.get(parameter) else ():
                stored[self.variable(argument)].append(parameter)
        return stored, passed

    def _numbers(self, type_: int) -> int:
        definition = self._definitions.get(type_)
        if definition and definition.opcode in (Op.TypeVector, Op.TypeMatrix):
            return definition.operands[2] * self._numbers(definition.operands[1])
        return 1

    def _type_of(self, value: int) -> Instruction | None:
        definition = self._definitions.get(value)
        return self._definitions.get(definition.type) if definition else None

    def _access(self, pointer: int) -> int:
        storage = self.storage(pointer)
        if storage == StorageClass.Uniform and self._old_buffers:
            # Before SPIR-V 1.3, a storage buffer was a uniform with a decoration.
            type_ = self._type_of(self.variable(pointer))
            block = self._definitions.get(type_.operands[-1]) if type_ else None
            if block and block.opcode in (Op.TypeArray, Op.TypeRuntimeArray):
                block = self._definitions.get(block.operands[1])
            if block and block.result in self._old_buffers:
                return LOAD
        return 0 if storage is None else _BY_STORAGE.get(storage, 0)

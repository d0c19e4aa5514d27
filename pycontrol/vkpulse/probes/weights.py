"""A rough cost for each instruction, in simple arithmetic operations.

It decides where a probe is affordable, and how measured time is spread where there is none.
"""

from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Glsl, Op, StorageClass

LOAD = 40  # from a buffer or an image
_STORE, _SHARED, _UNIFORM = 8, 4, 1

# These only give a value another name, so they do not wait for it.
MOVES = frozenset(
    (
        *(Op.CompositeExtract, Op.CompositeInsert, Op.CompositeConstruct, Op.VectorShuffle),
        *(Op.CopyObject, Op.CopyLogical, Op.Bitcast),
    )
)
CHAINS = grammar.named("AccessChain")
_FETCHES = grammar.named(
    *("ImageSample", "ImageFetch", "ImageGather", "ImageDrefGather", "ImageRead", "ImageSparse", "RayQueryProceed"),
    "CooperativeMatrixLoadTensor",
)
_READS = (grammar.named("OpAtomic") - {Op.AtomicStore}) | {Op.Load, Op.CooperativeMatrixLoadKHR}
_WRITES = frozenset((Op.Store, Op.AtomicStore, Op.CopyMemory, Op.CooperativeMatrixStoreKHR))
_FIXED = {
    **dict.fromkeys(MOVES | CHAINS | {Op.Branch, Op.Return, Op.ReturnValue, Op.Unreachable, Op.FunctionCall}, 0),
    **dict.fromkeys(grammar.of_class("Non-Uniform", "Group"), 4),
    **dict.fromkeys(grammar.named("MulAdd"), 32),
    **dict.fromkeys(_FETCHES, LOAD),
    Op.ImageWrite: _STORE,
    Op.ControlBarrier: 16,
    Op.MemoryBarrier: 4,
    Op.Dot: 4,
}
_PER_COMPONENT = {
    **dict.fromkeys((Op.UDiv, Op.SDiv, Op.UMod, Op.SMod, Op.SRem), 12),
    **dict.fromkeys((Op.FDiv, Op.FMod, Op.FRem), 6),
    **dict.fromkeys((Op.MatrixTimesVector, Op.VectorTimesMatrix, Op.MatrixTimesMatrix), 4),
}
_TRANSCENDENTAL = range(Glsl.Sin, Glsl.MatrixInverse + 1)
_BY_STORAGE = {
    StorageClass.StorageBuffer: LOAD,
    StorageClass.PhysicalStorageBuffer: LOAD,
    StorageClass.Image: LOAD,
    StorageClass.Workgroup: _SHARED,
    StorageClass.Uniform: _UNIFORM,
}


class Weights:
    def __init__(self, module: Module) -> None:
        self._definitions = module.definitions
        self._components = {
            each.operands[0]: each.operands[2] for each in module.globals if each.opcode == Op.TypeVector
        }
        pointers = (Op.TypePointer, Op.TypeUntypedPointerKHR)
        self._storages = {each.operands[0]: each.operands[1] for each in module.globals if each.opcode in pointers}
        self._old_buffers = {
            each.operands[0]
            for each in module.annotations
            if each.opcode == Op.Decorate and each.operands[1] == Decoration.BufferBlock
        }

    def of(self, instruction: Instruction) -> int:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in _FIXED:
            return _FIXED[opcode]
        if opcode in _READS:
            return self._access(operands[2])
        if opcode in _WRITES:
            return min(self._access(operands[0]), _STORE)
        each = 6 if opcode == Op.ExtInst and operands[3] in _TRANSCENDENTAL else _PER_COMPONENT.get(opcode, 1)
        return each * min(self._components.get(instruction.type, 1), 16)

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

"""Where a shader follows pointers into memory: from which variable, and at which offset, as indices times strides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Slot
from vkpulse.spirv.flow import call_order, callbacks
from vkpulse.spirv.module import Block, Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass

ACCESS_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
ATOMICS = grammar.of_class("Atomic")

Terms = tuple[tuple[int, int], ...]  # ids, and what to multiply each by
_Member = tuple[int, int]  # a struct and an index: the nearest member around a type, which has a matrix's decorations

_STORES = grammar.named("MatrixStore", "VectorStore") | {Op.Store, Op.AtomicStore, Op.ImageWrite}
_COPIES = (Op.CopyMemory, Op.CopyMemorySized)
_ACCESSES = ATOMICS | _STORES | grammar.named("MatrixLoad", "CooperativeVector") | {Op.Load, *_COPIES}
_POINTER_CHAINS = (Op.PtrAccessChain, Op.InBoundsPtrAccessChain)
_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
_OF_DESCRIPTORS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.UniformConstant)


class Access(NamedTuple):
    block: Block
    instruction: Instruction
    operand: int  # the position of the pointer, or of an image
    path: list[Instruction]  # the root, and then each step that leads from it to that operand
    reads: bool
    writes: bool
    by_address: bool


def accesses(module: Module) -> Iterator[Access]:
    """Not those in the decoders of cooperative matrices, whose pointers the driver makes."""
    definitions, decoders = module.definitions, set(call_order(module, *callbacks(module)))
    physical = {
        each.result
        for each in module.globals
        if "Pointer" in each.name and each.result and not each.type
        if each.operands[1] == StorageClass.PhysicalStorageBuffer
    }
    for function in (each for each in module.functions.values() if each.id not in decoders):
        for block in function.blocks:
            for each in (each for each in block.instructions if each.opcode in _ACCESSES):
                first = 2 if each.type else 0
                places = [first, 1] if each.opcode in _COPIES else [first]
                if "MatrixMul" in each.name:  # of cooperative vectors, which take a matrix and a bias by pointer
                    listed = grammar.operands(each.opcode, each.operands)
                    places = [operand.start for operand in listed if operand.kind == "IdRef"]
                for at in (at for at in places if each.operands[at] in definitions):
                    path = path_to(module, each.operands[at])
                    only_writes = each.opcode in _STORES or (each.opcode in _COPIES and not at)
                    updates = (each.opcode in ATOMICS and each.opcode != Op.AtomicLoad) or "Accumulate" in each.name
                    yield Access(
                        block, each, at, path, not only_writes, only_writes or updates, path[0].type in physical
                    )


def path_to(module: Module, pointer: int) -> list[Instruction]:
    path = [module.definitions[pointer]]
    while (step := path[0]).opcode in (*ACCESS_CHAINS, Op.CopyObject, Op.ImageTexelPointer) or (
        step.opcode == Op.Load and module.definitions[step.type].opcode == Op.TypeImage
    ):
        path.insert(0, module.definitions[step.operands[2]])
    return path


def slot_of(module: Module, variable: int) -> Slot | None:
    if (number := module.decorations.get((variable, Decoration.Binding))) is None:
        return None
    return module.decorations.get((variable, Decoration.DescriptorSet), 0), number


def passed_by(module: Module, call: Instruction) -> Iterator[tuple[int, int]]:
    """Each parameter with its argument. Nothing for an instruction that is no call."""
    if call.opcode == Op.FunctionCall:
        parameters = (each.result for each in module.functions[call.operands[2]].parameters if each.result)
        yield from zip(parameters, call.operands[3:], strict=False)


class Extent(NamedTuple):
    size: int
    alignment: int


@dataclass(frozen=True)
class Pointer:
    root: int  # a variable, or a value that holds a device address
    storage: int
    type: int  # of what it points to
    explicit: bool  # decorations give the layout
    descriptor: Terms = ()  # the index into an array of descriptors
    offset: int = 0
    terms: Terms = ()
    member_offset: int = 0  # with every index into an array taken as 0
    member: _Member = (0, 0)
    picks_descriptor: bool = False  # the next index does
    contiguous: bool = True  # not so inside a row-major matrix


class Pointers:
    """Shared memory has no layout in SPIR-V unless it is a block. It gets that of std430, which is what drivers use."""

    def __init__(self, module: Module, constants: Constants, callers: Iterable[int] = ()) -> None:
        """A parameter is followed to the arguments that the functions `callers` give it."""
        self._module, self._constants, self._definitions = module, constants, module.definitions
        self._arguments: dict[int, set[int]] = defaultdict(set)
        for each in (each for id_ in callers for each in module.functions[id_].instructions()):
            for parameter, argument in passed_by(module, each):
                self._arguments[parameter].add(argument)

    def type_of(self, value: int) -> Instruction:
        return self._definitions[self._definitions[value].type]

    def resolve(self, id_: int) -> Pointer | None:
        """For a pointer or an image. None if the variable is only known at run time."""
        root, *steps = path_to(self._module, id_)
        indices = (index for step in steps if step.opcode in ACCESS_CHAINS for index in step.operands[3:])
        return (pointer := self._start(root)) and reduce(self._step, indices, pointer)

    def _start(self, root: Instruction) -> Pointer | None:
        id_, opcode, operands, type_ = root.result, root.opcode, root.operands, self.type_of(root.result)
        if opcode in (Op.Image, Op.SampledImage) or (opcode == Op.Load and type_.opcode == Op.TypeSampledImage):
            return self.resolve(operands[2])
        if opcode in _POINTER_CHAINS:
            stride = self._module.decorations.get((self.type_of(operands[2]).result, Decoration.ArrayStride))
            base = self.resolve(operands[2])
            pointer = self._add(base, operands[3], stride) if base and stride else None
            return pointer and reduce(self._step, operands[4:], pointer)
        if type_.opcode == Op.TypePointer:
            _, storage, pointee = type_.operands
            if opcode == Op.Variable or storage == StorageClass.PhysicalStorageBuffer:
                explicit = storage != StorageClass.Workgroup or (pointee, Decoration.Block) in self._module.decorations
                return Pointer(id_, storage, pointee, explicit, picks_descriptor=storage in _OF_DESCRIPTORS)
        passed = {self.resolve(argument) for argument in self._arguments.get(id_, ())}
        only = passed.pop() if len(passed) == 1 else None
        # The caller's indices are not in scope.
        return only if only and not only.terms and not only.descriptor else None

    def extent(self, type_: int, explicit: bool, member: _Member = (0, 0)) -> Extent:
        definition = self._definitions[type_]
        opcode, operands = definition.opcode, definition.operands[1:]
        if opcode in (Op.TypeInt, Op.TypeFloat):
            return Extent(operands[0] // 8, operands[0] // 8)
        if opcode == Op.TypeVector:
            size = self.extent(operands[0], explicit).size
            return Extent(size * operands[1], size * (operands[1] + operands[1] % 2))
        if opcode in (Op.TypeMatrix, Op.TypeArray):
            count = operands[1] if opcode == Op.TypeMatrix else self._constants.scalar(operands[1])
            element = self.extent(operands[0], explicit, member)
            return Extent(self.stride(type_, explicit, member) * (count - 1) + element.size, element.alignment)
        if opcode == Op.TypeStruct:
            extents = [self.extent(each, explicit, (type_, index)) for index, each in enumerate(operands)]
            ends = (start + each.size for start, each in zip(self._offsets(type_, explicit), extents, strict=True))
            return Extent(max(ends, default=0), max((each.alignment for each in extents), default=1))
        return Extent(8, 8) if opcode == Op.TypePointer else Extent(0 if opcode == Op.TypeRuntimeArray else 4, 4)

    def leaves(self, type_: int, explicit: bool, member: _Member = (0, 0), start: int = 0) -> Iterator[tuple[int, int]]:
        """The offset and the size of each scalar or vector in it."""
        definition = self._definitions[type_]
        opcode, operands = definition.opcode, definition.operands[1:]
        if opcode == Op.TypeStruct:
            for index, offset in enumerate(self._offsets(type_, explicit)):
                yield from self.leaves(operands[index], explicit, (type_, index), start + offset)
        elif opcode in (Op.TypeMatrix, Op.TypeArray):
            stride = self.stride(type_, explicit, member)
            for index in range(operands[1] if opcode == Op.TypeMatrix else self._constants.scalar(operands[1])):
                yield from self.leaves(operands[0], explicit, member, start + index * stride)
        else:
            yield start, self.extent(type_, explicit, member).size

    def members(self, struct: int, explicit: bool) -> list[range]:
        """The bytes of each."""
        types = self._definitions[struct].operands[1:]
        sizes = (self.extent(each, explicit, (struct, index)).size for index, each in enumerate(types))
        return [range(at, at + size) for at, size in zip(self._offsets(struct, explicit), sizes, strict=True)]

    def stride(self, type_: int, explicit: bool, member: _Member = (0, 0)) -> int:
        """Between the elements of an array, a matrix or a vector."""
        definition, module = self._definitions[type_], self._module
        given = module.decorations.get((type_, Decoration.ArrayStride))
        if definition.opcode == Op.TypeMatrix:
            given = module.member_decorations.get((*member, Decoration.MatrixStride))
        return given if explicit and given else _rounded_up(*self.extent(definition.operands[1], explicit, member))

    def _offsets(self, struct: int, explicit: bool) -> list[int]:
        members = self._definitions[struct].operands[1:]
        if explicit:
            return [self._module.member_decorations[struct, index, Decoration.Offset] for index in range(len(members))]
        offsets, end = [], 0
        for each in members:
            size, alignment = self.extent(each, explicit)
            offsets.append(_rounded_up(end, alignment))
            is_vector = self._definitions[each].opcode == Op.TypeVector  # a scalar may fill the gap after a vec3
            end = offsets[-1] + (size if is_vector else _rounded_up(size, alignment))
        return offsets

    def _step(self, pointer: Pointer, index: int) -> Pointer:
        definition = self._definitions[pointer.type]
        if definition.opcode == Op.TypeStruct:
            number = self._constants.scalar(index)
            start = self._offsets(pointer.type, pointer.explicit)[number]
            return replace(
                pointer,
                type=definition.operands[1 + number],
                offset=pointer.offset + start,
                member_offset=pointer.member_offset + start,
                member=(pointer.type, number),
                picks_descriptor=False,
            )
        if pointer.picks_descriptor and definition.opcode in _ARRAYS:
            return replace(pointer, type=definition.operands[1], descriptor=((index, 1),))
        row_major = (*pointer.member, Decoration.RowMajor) in self._module.member_decorations
        if definition.opcode == Op.TypeMatrix and pointer.explicit and row_major:
            pointer = replace(pointer, contiguous=False)
        stride = self.stride(pointer.type, pointer.explicit, pointer.member)
        return replace(self._add(pointer, index, stride), type=definition.operands[1])

    def _add(self, pointer: Pointer, index: int, stride: int) -> Pointer:
        if self._definitions[index].opcode == Op.Constant:
            return replace(pointer, offset=pointer.offset + stride * self._constants.scalar(index))
        return replace(pointer, terms=(*pointer.terms, (index, stride)))


def _rounded_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment

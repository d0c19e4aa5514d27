"""Follows a pointer back to its variable, and works out its offset in bytes as a sum of indices times strides."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from vkpulse.features.lines.probes.shader import Shader
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass
from vkpulse.spirv.pointers import ACCESS_CHAINS

Terms = tuple[tuple[int, int], ...]  # ids, and what to multiply each by
_Member = tuple[int, int]  # a struct and an index: the nearest member around a type, which has a matrix's decorations

_POINTER_CHAINS = (Op.PtrAccessChain, Op.InBoundsPtrAccessChain)
_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
# Their result stands for the same memory or image as their first operand.
_ALIASES = (Op.CopyObject, Op.Image, Op.SampledImage)
_HANDLES = (Op.TypeImage, Op.TypeSampledImage)
_OF_DESCRIPTORS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.UniformConstant)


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
    member: _Member = (0, 0)
    picks_descriptor: bool = False  # the next index does
    contiguous: bool = True  # not so inside a row-major matrix


class Pointers:
    """Shared memory has no layout in SPIR-V unless it is a block. It gets that of std430, which is what drivers use."""

    def __init__(self, shader: Shader, constants: Constants) -> None:
        self._shader, self._module, self._constants = shader, shader.module, constants
        self._definitions = shader.module.definitions
        self._arguments: dict[int, set[int]] = {}
        for body in shader.bodies.values():
            parameters = [each.result for each in body.flow.function.parameters if each.type]
            for index, parameter in enumerate(parameters):
                self._arguments[parameter] = {caller.code[at].operands[3 + index] for caller, at in body.callers}

    def storage(self, pointer: int) -> int:
        return self.type_of(pointer).operands[1]

    def type_of(self, value: int) -> Instruction:
        return self._definitions[self._definitions[value].type]

    def resolve(self, id_: int) -> Pointer | None:
        """For a pointer or an image. None if the variable is only known at run time."""
        definition, type_ = self._definitions[id_], self.type_of(id_)
        opcode, operands = definition.opcode, definition.operands
        if opcode in _ALIASES or (opcode == Op.Load and type_.opcode in _HANDLES):
            return self.resolve(operands[2])
        if opcode in (*ACCESS_CHAINS, *_POINTER_CHAINS):
            pointer, indices = self.resolve(operands[2]), operands[3:]
            if pointer and opcode in _POINTER_CHAINS:
                stride = self._module.decorations.get((self.type_of(operands[2]).result, Decoration.ArrayStride))
                pointer, indices = self._add(pointer, indices[0], stride) if stride else None, indices[1:]
            for index in indices:
                pointer = pointer and self._step(pointer, index)
            return pointer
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
            return replace(
                pointer,
                type=definition.operands[1 + number],
                offset=pointer.offset + self._offsets(pointer.type, pointer.explicit)[number],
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

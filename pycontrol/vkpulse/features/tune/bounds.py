"""The bounds checks of a screened shader: an index that is out of range is reported, and replaced by 0."""

from collections.abc import Callable

from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Code, Editor
from vkpulse.spirv.flow import Flow
from vkpulse.spirv.layouts import Layouts
from vkpulse.spirv.module import Block, Instruction, SpirvError
from vkpulse.spirv.opcodes import Capability, Decoration, Dim, Op, StorageClass
from vkpulse.spirv.pointers import ACCESS_CHAINS, path_to

_BUFFERS = (StorageClass.StorageBuffer, StorageClass.Uniform)
_TEXEL_OPERANDS = {Op.ImageRead: 2, Op.ImageFetch: 2, Op.ImageWrite: 0, Op.ImageTexelPointer: 2}  # then the coordinate
_MATRIX_OPERANDS = {Op.CooperativeMatrixLoadKHR: (2, 3), Op.CooperativeMatrixStoreKHR: (0, 2)}  # pointer and layout
_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
_LONGEST_STRIDE = 1 << 22  # in elements, so that no product overflows


class Bounds:
    """`require` gets each condition that must hold. With `robust`, the device checks what lies inside a buffer."""

    def __init__(self, editor: Editor, require: Callable[[Code, int], None], *, robust: bool) -> None:
        self._editor, self._module, self._require, self._robust = editor, editor.module, require, robust
        self._definitions = editor.module.definitions
        self._constants = Constants(editor.module, {})
        self._types: dict[int, int] = {}  # of the indices that we made
        self._zeros: dict[int, int] = {}

    def check(self, flow: Flow) -> None:
        for block in (flow.blocks[label] for label in flow.order):
            for each in block.instructions:
                if each.opcode in ACCESS_CHAINS:
                    self._chain(block, each)
                elif each.opcode in (Op.VectorExtractDynamic, Op.VectorInsertDynamic):
                    length = self._editor.number(self._type_of(each.operands[2]).operands[2])
                    self._limit(self._editor.insert(block, each), each, len(each.operands) - 1, length)
                elif each.opcode in _TEXEL_OPERANDS and not self._robust:
                    self._texel(block, each, _TEXEL_OPERANDS[each.opcode])
                elif each.opcode in _MATRIX_OPERANDS:
                    self._matrix(block, each, *_MATRIX_OPERANDS[each.opcode])

    def _type_of(self, value: int) -> Instruction:
        return self._definitions[self._definitions[value].type]

    def _pointee(self, pointer: int) -> Instruction:
        return self._definitions[self._type_of(pointer).operands[2]]

    def _part(self, type_: Instruction, index: int) -> Instruction:
        member = self._constants.scalar(index) if type_.opcode == Op.TypeStruct else 0
        return self._definitions[type_.operands[1 + member]]

    def _chain(self, block: Block, chain: Instruction) -> None:
        out, type_ = self._editor.insert(block, chain), self._pointee(chain.operands[2])
        is_checked = self._robust and self._type_of(chain.result).operands[1] in _BUFFERS
        for at in range(3, len(chain.operands)):
            index = chain.operands[at]
            is_array = type_.opcode in (Op.TypeArray, Op.TypeRuntimeArray)
            picks_descriptor = is_array and (type_.result, Decoration.ArrayStride) not in self._module.decorations
            if type_.opcode != Op.TypeStruct and (picks_descriptor or not is_checked) and not self._fits(index, type_):
                self._limit(out, chain, at, self._length(out, type_, chain))
            type_ = self._part(type_, index)

    def _fits(self, index: int, type_: Instruction) -> bool:
        """Whatever the specialization."""
        length = type_.operands[2] if type_.opcode in (Op.TypeVector, Op.TypeMatrix) else 0
        if type_.opcode == Op.TypeArray:
            length = self._literal(type_.operands[2]) or 0
        return (number := self._literal(index)) is not None and number < length

    def _literal(self, id_: int) -> int | None:
        definition = self._definitions[id_]
        return definition.operands[2] if definition.opcode == Op.Constant and len(definition.operands) == 3 else None

    def _length(self, out: Code, type_: Instruction, chain: Instruction) -> int:
        """Of something that the chain indexes. Its earlier indices are checked already."""
        if type_.opcode == Op.TypeArray:
            return type_.operands[2]
        if type_.opcode == Op.TypeCooperativeMatrixKHR:
            return out.uint(Op.CooperativeMatrixLengthKHR, type_.result)
        if type_.opcode != Op.TypeRuntimeArray:
            return self._editor.number(type_.operands[2])
        root, *steps = path_to(self._module, chain.result)
        buffer, block = root.result, self._pointee(root.result)
        if block.opcode == Op.TypeArray:
            block = self._part(block, 0)
            element = next(index for step in steps for index in step.operands[3:])
            pointer = self._editor.type(Op.TypePointer, self._type_of(buffer).operands[1], block.result)
            buffer = self._like(element, out.typed(Op.AccessChain, pointer, buffer, element))
        if root.opcode != Op.Variable or block.opcode != Op.TypeStruct:
            raise SpirvError("it indexes an array whose length cannot be told")
        return out.uint(Op.ArrayLength, buffer, len(block.operands) - 2)

    def _limit(self, out: Code, instruction: Instruction, at: int, length: int) -> None:
        width = max(32, *map(self._width, (instruction.operands[at], length)))
        index, length = (self._widened(out, each, width) for each in (instruction.operands[at], length))
        self._require(out, is_inside := out.test(Op.ULessThan, index, length))
        checked = self._like(instruction.operands[at], self._or_zero(out, is_inside, index))
        _set(instruction, at, checked)

    def _or_zero(self, out: Code, condition: int, value: int) -> int:
        type_ = self._integer_type(value)
        if type_ not in self._zeros:
            self._zeros[type_] = self._editor.declare(Op.ConstantNull, type_)
        self._types[result := out.typed(Op.Select, type_, condition, value, self._zeros[type_])] = type_
        return result

    def _integer_type(self, value: int) -> int:
        return (
            self._definitions[value].type if value in self._definitions else self._types.get(value, self._editor.uint)
        )

    def _width(self, value: int) -> int:
        return self._definitions[self._integer_type(value)].operands[1]

    def _widened(self, out: Code, value: int, width: int) -> int:
        if self._width(value) == width:
            return value
        type_ = self._editor.type(Op.TypeInt, width, 0)
        self._definitions.setdefault(type_, Instruction(Op.TypeInt, (type_, width, 0)))
        self._types[result := out.typed(Op.SConvert, type_, value)] = type_
        return result

    def _like(self, original: int, result: int) -> int:
        """An index into descriptors that differs between invocations has to say so."""
        if (original, Decoration.NonUniform) in self._module.decorations:
            self._editor.decorate(Op.Decorate, result, Decoration.NonUniform)
            self._module.decorations[result, Decoration.NonUniform] = 1
        return result

    def _texel(self, block: Block, access: Instruction, at: int) -> None:
        """Devices check the coordinates of real images by themselves."""
        image = access.operands[at]
        type_ = self._pointee(image) if access.opcode == Op.ImageTexelPointer else self._type_of(image)
        if type_.operands[2] == Dim.Buffer:
            out = self._editor.insert(block, access)
            self._editor.require(Capability.ImageQuery)
            if access.opcode == Op.ImageTexelPointer:
                image = self._like(image, out.typed(Op.Load, type_.result, image))
            self._limit(out, access, at + 1, out.uint(Op.ImageQuerySize, image))

    def _matrix(self, block: Block, access: Instruction, at: int, layout_at: int) -> None:
        """It spans rows from the element that it points to. If they do not fit, all lie at the array's start."""
        out, number = self._editor.insert(block, access), self._editor.number
        chain, layout = self._definitions[access.operands[at]], self._literal(access.operands[layout_at])
        array = self._pointee(chain.operands[2]) if chain.opcode in ACCESS_CHAINS else chain
        for index in chain.operands[3:-1] if array is not chain else ():
            array = self._part(array, index)
        is_in_array = array.opcode in (Op.TypeArray, Op.TypeRuntimeArray)
        if not is_in_array or layout not in (_ROW_MAJOR, _COLUMN_MAJOR) or len(access.operands) <= layout_at + 1:
            raise SpirvError("it moves a cooperative matrix whose place cannot be told")
        first, stride = chain.operands[-1], access.operands[layout_at + 1]
        if self._width(first) != 32 or self._width(stride) != 32:
            raise SpirvError("it moves a cooperative matrix by an index of other than 32 bits")

        matrix = self._type_of(access.result or access.operands[1])
        rows, columns = matrix.operands[3:5][:: 1 if layout == _ROW_MAJOR else -1]
        layouts = Layouts(self._module, self._constants)
        scalar, element = (layouts.type(each.operands[1]).itemsize for each in (matrix, array))
        row = out.by(Op.UDiv, out.by(Op.IAdd, out.by(Op.IMul, columns, scalar), element - 1), element)
        span = out.uint(Op.IAdd, out.uint(Op.IMul, out.by(Op.ISub, rows, 1), stride), row)
        length = self._length(out, array, chain)
        conditions = (
            out.test(Op.ULessThan, stride, number(_LONGEST_STRIDE)),
            out.test(Op.ULessThan, first, length),
            out.test(Op.ULessThanEqual, span, out.uint(Op.ISub, length, first)),
        )
        fits = out.test(Op.LogicalAnd, conditions[0], out.test(Op.LogicalAnd, *conditions[1:]))
        self._require(out, fits)
        start = self._or_zero(out, fits, first)
        _set(access, at, self._like(chain.result, out.typed(chain.opcode, chain.type, *chain.operands[2:-1], start)))
        _set(access, layout_at + 1, self._or_zero(out, fits, stride))


def _set(instruction: Instruction, at: int, operand: int) -> None:
    instruction.operands = (*instruction.operands[:at], operand, *instruction.operands[at + 1 :])

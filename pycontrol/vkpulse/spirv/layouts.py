"""The layout of buffers and push constants, as NumPy types."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkpulse.spirv.binary import LONGEST_NAME
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import Decoration, Op

DType = np.dtype[Any]
# The one field of a type that only adds padding.
PADDED = "_"
ADDRESS = np.dtype("V8")


class Leaf(NamedTuple):
    """Scalars of one type that belong to one member."""

    name: str  # such as light.colour
    offset: int
    scalar: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        reach = sum((count - 1) * stride for count, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + self.scalar.itemsize


@dataclass(frozen=True)
class Layout:
    fixed: DType  # the members of a known size; its size is where the elements begin
    element: DType | None = None  # of the array without a length that may end a buffer
    element_name: str = ""

    def elements_in(self, size: int) -> int:
        return max(size - self.fixed.itemsize, 0) // self.element.itemsize if self.element is not None else 0

    def size_for(self, elements: int) -> int:
        return self.fixed.itemsize + (elements * self.element.itemsize if self.element is not None else 0)

    def leaves(self, elements: int = 0) -> list[Leaf]:
        found = list(_leaves(self.fixed, "", 0, (), ()))
        if self.element is not None and elements:
            found += _leaves(
                self.element, self.element_name, self.fixed.itemsize, (elements,), (self.element.itemsize,)
            )
        return found


def _leaves(type_: DType, name: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Iterator[Leaf]:
    if type_.subdtype:
        inner, counts = type_.subdtype
        steps = tuple(inner.itemsize * math.prod(counts[axis + 1 :]) for axis in range(len(counts)))
        yield from _leaves(inner, name, offset, shape + counts, strides + steps)
    elif type_.fields is not None:
        for member, (inner, start, *_) in type_.fields.items():
            path = name if member == PADDED else f"{name}.{member}" if name else member
            yield from _leaves(inner, path[:LONGEST_NAME], offset + start, shape, strides)
    else:
        yield Leaf(name, offset, type_, shape, strides)


class Layouts:
    """Raises one of `DAMAGE` for a type that makes no sense."""

    def __init__(self, module: Module, constants: Constants) -> None:
        self._module, self._constants = module, constants

    def block(self, struct: int) -> Layout:
        members = self._module.types[struct].operands
        if not members or self._module.types[members[-1]].opcode != Op.TypeRuntimeArray:
            return Layout(self.type(struct))
        last = len(members) - 1
        start = self._module.member_decorations.get((struct, last, Decoration.Offset), 0)
        element = self._element(members[-1], (struct, last))
        return Layout(self._struct(struct, last, start), element, self._module.member_names.get((struct, last), ""))

    def type(self, type_id: int, member: tuple[int, int] = (0, 0)) -> DType:
        """`member` is the nearest one around it, which carries a matrix's decorations."""
        opcode, operands = self._module.types[type_id]
        if opcode == Op.TypeInt:
            return np.dtype(f"<{'i' if operands[1] else 'u'}{operands[0] // 8}")
        if opcode == Op.TypeFloat:  # a second operand names an encoding that NumPy lacks
            return np.dtype(f"<{'f' if len(operands) == 1 else 'u'}{operands[0] // 8}")
        if opcode == Op.TypeBool:
            return np.dtype("<u4")
        if opcode == Op.TypeVector:
            return np.dtype((self.type(operands[0]), (operands[1],)))
        if opcode == Op.TypeMatrix:
            scalar, length = self._module.types[operands[0]].operands
            count = operands[1]
            if (*member, Decoration.RowMajor) in self._module.member_decorations:
                count, length = length, count
            stride = self._module.member_decorations.get((*member, Decoration.MatrixStride), 0)
            return np.dtype((_padded(np.dtype((self.type(scalar), (length,))), stride), (count,)))
        if opcode == Op.TypeArray:
            return np.dtype((self._element(type_id, member), (self._constants.scalar(operands[1]),)))
        if opcode == Op.TypeStruct:
            return self._struct(type_id, len(operands), 0)
        if opcode == Op.TypePointer:
            return ADDRESS
        raise TypeError(opcode)

    def _element(self, array: int, member: tuple[int, int]) -> DType:
        stride = self._module.decorations.get((array, Decoration.ArrayStride), 0)
        return _padded(self.type(self._module.types[array].operands[0], member), stride)

    def _struct(self, struct: int, members: int, least_size: int) -> DType:
        fields: dict[str, tuple[DType, int]] = {}
        end = 0
        for index, member in enumerate(self._module.types[struct].operands[:members]):
            type_ = self.type(member, (struct, index))
            offset = self._module.member_decorations.get((struct, index, Decoration.Offset), end)
            name = self._module.member_names.get((struct, index))
            fields[name if name and name not in fields else f"@{offset}"] = (type_, offset)
            end = max(end, offset + type_.itemsize)
        return _structured(fields, max(end, least_size))


def _padded(type_: DType, size: int) -> DType:
    return type_ if size <= type_.itemsize else _structured({PADDED: (type_, 0)}, size)


def _structured(fields: dict[str, tuple[DType, int]], size: int) -> DType:
    formats, offsets = [type_ for type_, _ in fields.values()], [offset for _, offset in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})

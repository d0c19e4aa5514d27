"""The other stage of a graphics pipeline. Unless it uses every varying, a driver drops much of the shader."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from vkpulse.spirv.binary import Writer
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import (
    AddressingModel,
    BuiltIn,
    Capability,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    MemoryModel,
    Op,
    StorageClass,
)

_WIDTHS = {Capability.Float16, Capability.Float64, Capability.Int16, Capability.Int64, Capability.StorageInputOutput16}


@dataclass(frozen=True)
class Varying:
    variable: int
    type: int


def vertex_shader_for(module: Module, constants: Constants, inputs: Sequence[Varying]) -> bytes:
    """Gives each input of the fragment shader a value of its own that no compiler can foresee."""
    builder = _Builder(module, constants)
    integer = builder.declare(Op.TypeInt, 32, 1)
    index = builder.load(
        integer, builder.variable(integer, StorageClass.Input, (Decoration.BuiltIn, BuiltIn.VertexIndex))
    )
    seed = builder.compute(Op.ConvertSToF, builder.float, index)
    for varying in inputs:
        builder.code.append((Op.Store, builder.mirror(varying, StorageClass.Output), builder.make(varying.type, seed)))
    builder.output(seed, (Decoration.BuiltIn, BuiltIn.Position))
    return builder.assemble(ExecutionModel.Vertex)


def fragment_shader_for(module: Module, constants: Constants, outputs: Sequence[Varying]) -> bytes:
    """Adds up all outputs of the vertex shader."""
    builder = _Builder(module, constants)
    total = builder.constant(1)
    for varying in outputs:
        value = builder.load(builder.copy_type(varying.type), builder.mirror(varying, StorageClass.Input))
        total = builder.add_up(varying.type, value, total)
    builder.output(total, (Decoration.Location, 0))
    return builder.assemble(ExecutionModel.Fragment)


class _Builder:
    """Parameters named `theirs` are types of the user's module."""

    def __init__(self, module: Module, constants: Constants) -> None:
        self._module, self._constants, self._writer = module, constants, Writer()
        self._decorations: list[tuple[int, ...]] = []
        self._declarations: list[tuple[int, ...]] = []
        self._declared: dict[tuple[int, ...], int] = {}
        self._interface: list[int] = []
        self._made = 0
        self.code: list[tuple[int, ...]] = []
        self.float = self.declare(Op.TypeFloat, 32)

    def declare(self, opcode: int, *operands: int, distinct: int = 0) -> int:
        key = (distinct, opcode, *operands)
        if key not in self._declared:
            self._declared[key] = id_ = self._writer.new_id()
            is_type = opcode not in (Op.Constant, Op.Variable)
            self._declarations.append(
                (opcode, id_, *operands) if is_type else (opcode, operands[0], id_, *operands[1:])
            )
        return self._declared[key]

    def constant(self, value: float) -> int:
        return self.declare(Op.Constant, self.float, *struct.unpack("=I", struct.pack("=f", value)))

    def variable(self, type_: int, storage_class: int, *decorations: tuple[int, ...]) -> int:
        pointer = self.declare(Op.TypePointer, storage_class, type_)
        id_ = self.declare(Op.Variable, pointer, storage_class, distinct=len(self._interface))
        self._interface.append(id_)
        self._decorations += [(Op.Decorate, id_, *decoration) for decoration in decorations]
        return id_

    def mirror(self, varying: Varying, storage_class: int) -> int:
        theirs = self._module.decorations
        places = [
            (key, theirs[varying.variable, key])
            for key in (Decoration.Location, Decoration.Component)
            if (varying.variable, key) in theirs
        ]
        flat = storage_class == StorageClass.Input and (
            not self._interpolates(varying.type) or (varying.variable, Decoration.Flat) in theirs
        )
        return self.variable(self.copy_type(varying.type), storage_class, *places, *[(Decoration.Flat,)] * flat)

    def compute(self, opcode: int, type_: int, *operands: int) -> int:
        self.code.append((opcode, type_, id_ := self._writer.new_id(), *operands))
        return id_

    def load(self, type_: int, variable: int) -> int:
        return self.compute(Op.Load, type_, variable)

    def output(self, value: int, decoration: tuple[int, int]) -> None:
        vector = self.declare(Op.TypeVector, self.float, 4)
        target = self.variable(vector, StorageClass.Output, decoration)
        self.code.append((Op.Store, target, self.compute(Op.CompositeConstruct, vector, *[value] * 4)))

    def copy_type(self, theirs: int) -> int:
        opcode, operands = self._module.types[theirs]
        parts = [self.copy_type(part) for part in self._parts(theirs)]
        if not parts:
            return self.declare(opcode, *operands)
        if opcode == Op.TypeArray:
            return self.declare(
                opcode, parts[0], self.declare(Op.Constant, self.declare(Op.TypeInt, 32, 0), len(parts))
            )
        if opcode != Op.TypeStruct:
            return self.declare(opcode, parts[0], len(parts))
        id_ = self.declare(opcode, *parts, distinct=theirs)
        if (theirs, Decoration.Block) in self._module.decorations:
            self._decorations.append((Op.Decorate, id_, Decoration.Block))
        for (owner, member, key), value in self._module.member_decorations.items():
            if owner == theirs and key in (Decoration.Location, Decoration.Component):
                self._decorations.append((Op.MemberDecorate, id_, member, key, value))
        return id_

    def make(self, theirs: int, seed: int) -> int:
        type_ = self.copy_type(theirs)
        if parts := self._parts(theirs):
            return self.compute(Op.CompositeConstruct, type_, *[self.make(part, seed) for part in parts])
        self._made += 1
        value = self.compute(Op.FMul, self.float, seed, self.constant(self._made + 0.5))
        opcode, operands = self._module.types[theirs]
        if opcode == Op.TypeInt:
            return self.compute(Op.ConvertFToS if operands[1] else Op.ConvertFToU, type_, value)
        return value if type_ == self.float else self.compute(Op.FConvert, type_, value)

    def add_up(self, theirs: int, value: int, total: int) -> int:
        if parts := self._parts(theirs):
            for index, part in enumerate(parts):
                total = self.add_up(part, self.compute(Op.CompositeExtract, self.copy_type(part), value, index), total)
            return total
        opcode, operands = self._module.types[theirs]
        if opcode == Op.TypeInt:
            value = self.compute(Op.ConvertSToF if operands[1] else Op.ConvertUToF, self.float, value)
        elif operands[0] != 32:
            value = self.compute(Op.FConvert, self.float, value)
        return self.compute(Op.FAdd, self.float, total, value)

    def assemble(self, model: int) -> bytes:
        writer = self._writer
        void = self.declare(Op.TypeVoid)
        signature, main, label = self.declare(Op.TypeFunction, void), writer.new_id(), writer.new_id()
        capabilities = _WIDTHS & {
            each.operands[0] for each in self._module.capabilities if each.opcode == Op.Capability
        }
        for capability in (Capability.Shader, *sorted(capabilities)):
            writer.write(Op.Capability, capability)
        if Capability.StorageInputOutput16 in capabilities:
            writer.write(Op.Extension, "SPV_KHR_16bit_storage")
        writer.write(Op.MemoryModel, AddressingModel.Logical, MemoryModel.GLSL450)
        writer.write(Op.EntryPoint, model, main, "main", *self._interface)
        if model == ExecutionModel.Fragment:
            writer.write(Op.ExecutionMode, main, ExecutionMode.OriginUpperLeft)
        body = [(Op.Function, void, main, 0, signature), (Op.Label, label), *self.code, (Op.Return,), (Op.FunctionEnd,)]
        for opcode, *operands in [*dict.fromkeys(self._decorations), *self._declarations, *body]:
            writer.write(opcode, *operands)
        return writer.code()

    def _parts(self, theirs: int) -> Sequence[int]:
        opcode, operands = self._module.types[theirs]
        if opcode == Op.TypeArray:
            return [operands[0]] * self._constants.scalar(operands[1])
        if opcode in (Op.TypeVector, Op.TypeMatrix):
            return [operands[0]] * operands[1]
        return operands if opcode == Op.TypeStruct else ()

    def _interpolates(self, theirs: int) -> bool:
        parts = self._parts(theirs)
        return all(map(self._interpolates, parts)) if parts else self.copy_type(theirs) == self.float

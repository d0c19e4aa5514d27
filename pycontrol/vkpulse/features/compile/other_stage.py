"""The other stage of a graphics pipeline. Unless it uses every varying, a driver drops much of the shader."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Code, NewShader
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass

_WIDTHS = {Capability.Float16, Capability.Float64, Capability.Int16, Capability.Int64, Capability.StorageInputOutput16}


@dataclass(frozen=True)
class Varying:
    variable: int
    type: int


def vertex_shader_for(module: Module, constants: Constants, inputs: Sequence[Varying]) -> bytes:
    """Gives each input of the fragment shader a value of its own that no compiler can foresee."""
    shader = NewShader(ExecutionModel.Vertex)
    with shader.main() as code:
        builder = _Builder(module, constants, code)
        seed = code.typed(Op.ConvertUToF, builder.float, code.scalar_built_in(BuiltIn.VertexIndex))
        for varying in inputs:
            code.store(builder.mirror(varying, StorageClass.Output), builder.make(varying.type, seed))
        builder.output(seed, (Decoration.BuiltIn, BuiltIn.Position))
    return shader.finish()


def fragment_shader_for(module: Module, constants: Constants, outputs: Sequence[Varying]) -> bytes:
    """Adds up all outputs of the vertex shader."""
    shader = NewShader(ExecutionModel.Fragment)
    with shader.main(ExecutionMode.OriginUpperLeft) as code:
        builder = _Builder(module, constants, code)
        total = builder.constant(1)
        for varying in outputs:
            value = code.typed(Op.Load, builder.copy_type(varying.type), builder.mirror(varying, StorageClass.Input))
            total = builder.add_up(varying.type, value, total)
        builder.output(total, (Decoration.Location, 0))
    return shader.finish()


class _Builder:
    """Parameters named `theirs` are types of the user's module."""

    def __init__(self, module: Module, constants: Constants, code: Code) -> None:
        self._module, self._constants, self._code, self._editor = module, constants, code, code.editor
        self._structs: dict[int, int] = {}
        self._made = 0
        self.float = self._editor.type(Op.TypeFloat, 32)
        widths = _WIDTHS & {each.operands[0] for each in module.capabilities if each.opcode == Op.Capability}
        extension = "SPV_KHR_16bit_storage" if Capability.StorageInputOutput16 in widths else ""
        self._editor.require(*sorted(widths), extension=extension)

    def constant(self, value: float) -> int:
        return self._editor.declare(Op.Constant, self.float, *struct.unpack("=I", struct.pack("=f", value)))

    def variable(self, type_: int, storage_class: int, *decorations: tuple[int, ...]) -> int:
        id_ = self._editor.variable(storage_class, type_)
        for decoration in decorations:
            self._editor.decorate(Op.Decorate, id_, *decoration)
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

    def output(self, value: int, decoration: tuple[int, int]) -> None:
        vector = self._editor.type(Op.TypeVector, self.float, 4)
        target = self.variable(vector, StorageClass.Output, decoration)
        self._code.store(target, self._code.typed(Op.CompositeConstruct, vector, *[value] * 4))

    def copy_type(self, theirs: int) -> int:
        editor, (opcode, operands) = self._editor, self._module.types[theirs]
        parts = [self.copy_type(part) for part in self._parts(theirs)]
        if not parts:
            return editor.type(opcode, *operands)
        if opcode != Op.TypeStruct:
            return editor.type(opcode, parts[0], editor.number(len(parts)) if opcode == Op.TypeArray else len(parts))
        if theirs not in self._structs:  # two with the same members may differ in their decorations
            self._structs[theirs] = id_ = editor.module.new_id()
            editor.module.globals.append(Instruction(opcode, (id_, *parts)))
            if (theirs, Decoration.Block) in self._module.decorations:
                editor.decorate(Op.Decorate, id_, Decoration.Block)
            for (owner, member, key), value in self._module.member_decorations.items():
                if owner == theirs and key in (Decoration.Location, Decoration.Component):
                    editor.decorate(Op.MemberDecorate, id_, member, key, value)
        return self._structs[theirs]

    def make(self, theirs: int, seed: int) -> int:
        type_ = self.copy_type(theirs)
        if parts := self._parts(theirs):
            return self._code.typed(Op.CompositeConstruct, type_, *[self.make(part, seed) for part in parts])
        self._made += 1
        value = self._code.typed(Op.FMul, self.float, seed, self.constant(self._made + 0.5))
        opcode, operands = self._module.types[theirs]
        if opcode == Op.TypeInt:
            return self._code.typed(Op.ConvertFToS if operands[1] else Op.ConvertFToU, type_, value)
        return value if type_ == self.float else self._code.typed(Op.FConvert, type_, value)

    def add_up(self, theirs: int, value: int, total: int) -> int:
        if parts := self._parts(theirs):
            for index, part in enumerate(parts):
                total = self.add_up(
                    part, self._code.typed(Op.CompositeExtract, self.copy_type(part), value, index), total
                )
            return total
        opcode, operands = self._module.types[theirs]
        if opcode == Op.TypeInt:
            value = self._code.typed(Op.ConvertSToF if operands[1] else Op.ConvertUToF, self.float, value)
        elif operands[0] != 32:
            value = self._code.typed(Op.FConvert, self.float, value)
        return self._code.typed(Op.FAdd, self.float, total, value)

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

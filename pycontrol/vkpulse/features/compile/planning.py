"""Works out what pipeline would hold a module, with the specialization values that the user gave."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from msgspec import structs

from vkpulse.errors import VkpulseError
from vkpulse.features.compile.other_stage import Varying, fragment_shader_for, vertex_shader_for
from vkpulse.gpu.description import Binding, Descriptor, Plan, Resource, Sampler, Stage
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.constants import Constants, constants_by_spec_id, shared_defaults
from vkpulse.spirv.module import DAMAGE, EntryPoint, Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Dim, ExecutionModel, Op, StorageClass
from vkpulse.spirv.parser import read_declarations
from vkpulse.spirv.resources import ImageType, is_resource, resource_of

_STAGES: dict[int, Stage] = {
    ExecutionModel.Vertex: "vertex",
    ExecutionModel.Fragment: "fragment",
    ExecutionModel.GLCompute: "compute",
}
_VIEWS = {Dim._1D: "1D", Dim._3D: "3D", Dim.Cube: "CUBE"}
_UNSIZED_ARRAY = 8
_MOST_LOCATIONS = 256
# The shader never runs, so its resources can be small.
_SIDE, _BUFFER_BYTES = 4, 16384
# By SPIR-V's image format.
_FORMATS = """
    - R32G32B32A32_SFLOAT R16G16B16A16_SFLOAT R32_SFLOAT R8G8B8A8_UNORM R8G8B8A8_SNORM R32G32_SFLOAT R16G16_SFLOAT
    B10G11R11_UFLOAT_PACK32 R16_SFLOAT R16G16B16A16_UNORM A2B10G10R10_UNORM_PACK32 R16G16_UNORM R8G8_UNORM R16_UNORM
    R8_UNORM R16G16B16A16_SNORM R16G16_SNORM R8G8_SNORM R16_SNORM R8_SNORM R32G32B32A32_SINT R16G16B16A16_SINT
    R8G8B8A8_SINT R32_SINT R32G32_SINT R16G16_SINT R8G8_SINT R16_SINT R8_SINT R32G32B32A32_UINT R16G16B16A16_UINT
    R8G8B8A8_UINT R32_UINT A2B10G10R10_UINT_PACK32 R32G32_UINT R16G16_UINT R8G8_UINT R16_UINT R8_UINT R64_UINT R64_SINT
""".split()  # noqa: SIM905


def find_entry_point(module: Module, name: str | None) -> tuple[EntryPoint, Stage]:
    """Without a name: the only one, or else `main`."""
    names = [entry.name for entry in module.entries]
    if not names:
        raise VkpulseError("the module has no entry point. Check it with 'spirv-val'.")
    name = name or (names[0] if len(names) == 1 else "main")
    if name not in names:
        raise VkpulseError(f"the module has no entry point '{name}'. Give --entry one of: {', '.join(names)}.")
    entry = module.entries[names.index(name)]
    if entry.model not in _STAGES:
        raise VkpulseError(f"'{name}' is not a compute, vertex or fragment shader, and only those can be compiled.")
    return entry, _STAGES[entry.model]


def plan_pipeline(code: bytes, entry_point: str | None, specialization: Mapping[int, bytes]) -> Plan:
    module = read_declarations(code)
    entry, stage = find_entry_point(module, entry_point)
    specialization = shared_defaults(module) | dict(specialization)
    constants = Constants(module, specialization)
    try:
        bindings, moved = _bindings(module, constants)
        pushes = any(variable.storage_class == StorageClass.PushConstant for variable in module.variables.values())
        plan = Plan(stage, _rebound(module, moved), entry.name, specialization, bindings, pushes)
        if stage == "compute":
            return plan
        inputs, outputs = (_varyings(module, entry, kind) for kind in (StorageClass.Input, StorageClass.Output))
        for varying in inputs + outputs:
            sizes = [count for _, count in islice(_vectors(module, constants, varying.type), _MOST_LOCATIONS + 1)]
            if len(sizes) > _MOST_LOCATIONS or max(sizes) > 4:
                raise ValueError("no device has such a varying")
        if stage == "vertex":
            other_stage = fragment_shader_for(module, constants, outputs)
            attributes = _formats(module, constants, inputs)
            return replace(plan, other_stage=other_stage, attributes=attributes, targets={0: "R32G32B32A32_SFLOAT"})
        other_stage = vertex_shader_for(module, constants, inputs)
        return replace(plan, other_stage=other_stage, targets=_formats(module, constants, outputs, at_least=4))
    except DAMAGE as error:
        raise VkpulseError("the module's inputs and outputs cannot be read. Check it with 'spirv-val'.") from error


def _bindings(module: Module, constants: Constants) -> tuple[list[Binding], dict[int, int]]:
    """Also new numbers for variables that clash, as HLSL's t0 and u0 do until the user's build shifts them."""
    wanted = {id_: _binding(module, constants, id_) for id_ in module.variables if is_resource(module, id_)}
    free = max((binding.number for binding in wanted.values()), default=0) + 1
    bindings: dict[tuple[int, int], Binding] = {}
    moved: dict[int, int] = {}
    for id_, binding in wanted.items():
        if bindings.setdefault((binding.set, binding.number), binding) != binding:
            moved[id_] = number = free + len(moved)
            bindings[binding.set, number] = structs.replace(binding, number=number)
    return list(bindings.values()), moved


def _rebound(module: Module, moved: Mapping[int, int]) -> bytes:
    for each in module.annotations:
        if each.opcode == Op.Decorate and each.operands[0] in moved and each.operands[1] == Decoration.Binding:
            each.operands = (*each.operands[:2], moved[each.operands[0]])
    return module.code()


def _binding(module: Module, constants: Constants, variable: int) -> Binding:
    declared = resource_of(module, constants, variable)
    type_ = declared.kind.replace("other resource", "acceleration structure khr").upper().replace(" ", "_")
    name = f"{declared.set}.{declared.binding}"
    descriptor = Descriptor.of(Resource(name, _BUFFER_BYTES)) if type_.endswith("BUFFER") else Descriptor()
    if declared.image:
        descriptor = _image(module, declared.image, name)
        type_ = "INPUT_ATTACHMENT" if declared.image.dimensions == Dim.SubpassData else type_
    if type_.endswith("SAMPLER"):
        filter_ = "NEAREST" if descriptor.format.endswith("INT") else "LINEAR"
        sampler = Sampler(filter_, filter_, compare="NEVER" * descriptor.format.startswith("D"))
        descriptor = structs.replace(descriptor, sampler=sampler)
    return Binding(
        declared.set,
        declared.binding,
        type_,
        {0: descriptor} if descriptor.resource or descriptor.sampler else {},
        declared.count or _UNSIZED_ARRAY,
        attachment=module.decorations.get((variable, Decoration.InputAttachmentIndex), 0),
    )


def _image(module: Module, image: ImageType, name: str) -> Descriptor:
    usual = "D16_UNORM" if image.depth == 1 else f"R8G8B8A8_{_number(module, image.scalar).replace('SFLOAT', 'UNORM')}"
    format_ = _FORMATS[image.format] if image.format else usual
    if image.dimensions == Dim.Buffer:
        return Descriptor.of(Resource(name, _BUFFER_BYTES), format_=format_)
    shape = _VIEWS.get(image.dimensions, "2D")
    resource = Resource(
        name,
        format=format_,
        dimensions=1 if shape == "1D" else 3 if shape == "3D" else 2,
        extent=(_SIDE, 1 if shape == "1D" else _SIDE, _SIDE if shape == "3D" else 1),
        layers=6 if shape == "CUBE" else 1,
        samples=4 if image.multisampled else 1,
    )
    return Descriptor.of(resource, shape + ("_ARRAY" if image.arrayed else ""))


def _number(module: Module, scalar: int) -> str:
    opcode, operands = module.types[scalar]
    return "SFLOAT" if opcode == Op.TypeFloat else "SINT" if operands[1] else "UINT"


def _varyings(module: Module, entry: EntryPoint, storage_class: int) -> list[Varying]:
    """Those with a location, which built-ins lack."""
    variables = [(id_, module.variables[id_]) for id_ in entry.interface if id_ in module.variables]
    return [
        Varying(id_, module.pointee(variable))
        for id_, variable in variables
        if variable.storage_class == storage_class
        and (
            (id_, Decoration.Location) in module.decorations
            or (module.pointee(variable), 0, Decoration.Location) in module.member_decorations
        )
    ]


def _formats(module: Module, constants: Constants, varyings: list[Varying], at_least: int = 1) -> dict[int, str]:
    formats = {}
    for varying in varyings:
        location = module.decorations.get((varying.variable, Decoration.Location), 0)
        for scalar, count in _vectors(module, constants, varying.type):
            bits = max(module.types[scalar].operands[0], 32)
            channels = "".join(f"{channel}{bits}" for channel in "RGBA"[: max(count, at_least)])
            formats[location] = f"{channels}_{_number(module, scalar)}"
            location += 2 if bits * count > 128 else 1
    return formats


def _vectors(module: Module, constants: Constants, type_: int) -> Iterator[tuple[int, int]]:
    """The scalar type and the number of components of each vector in the type."""
    opcode, operands = module.types[type_]
    # Billions of empty members would be walked without ever reaching the caller's limit.
    if (
        not operands
        or (opcode == Op.TypeArray and not constants.scalar(operands[1]))
        or (opcode == Op.TypeMatrix and not operands[1])
    ):
        raise ValueError("a varying cannot be empty")
    if opcode == Op.TypeStruct:
        for member in operands:
            yield from _vectors(module, constants, member)
    elif opcode in (Op.TypeArray, Op.TypeMatrix):
        for _ in range(constants.scalar(operands[1]) if opcode == Op.TypeArray else operands[1]):
            yield from _vectors(module, constants, operands[0])
    else:
        yield (operands[0], operands[1]) if opcode == Op.TypeVector else (type_, 1)


_TRUTHS = {"true": 1, "1": 1, "false": 0, "0": 0}


def specialization_values(module: Module, settings: Sequence[str]) -> dict[int, bytes]:
    """Each setting is ID=VALUE or NAME=VALUE."""
    constants = constants_by_spec_id(module)
    names = {module.names[id_]: number for number, ids in constants.items() for id_ in ids if id_ in module.names}
    values = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise VkpulseError(f"'{setting}' gives no value. Write --spec ID=VALUE or --spec NAME=VALUE.", 2)
        number = int(key) if key.isdecimal() else names.get(key)
        if number is None or number not in constants:
            known = ", ".join(
                f"{each} {module.names.get(ids[0], '')}".strip() for each, ids in sorted(constants.items())
            )
            raise VkpulseError(f"the shader has no specialization constant '{key}'. It has: {known or 'none'}.", 2)
        type_ = module.definitions[module.definitions[constants[number][0]].type]
        try:
            values[number] = _encoded(type_, text)
        except (KeyError, TypeError, VkpulseError):
            wanted = {Op.TypeBool: "true or false", Op.TypeFloat: "a number"}.get(type_.opcode, "an integer")
            raise VkpulseError(f"'{text}' does not fit the constant '{key}'. Give {wanted} of its type.", 2) from None
    return values


def _encoded(type_: Instruction, text: str) -> bytes:
    if type_.opcode == Op.TypeBool:
        return struct.pack("<I", _TRUTHS[text.lower()])
    kind = "f" if type_.opcode == Op.TypeFloat else "i" if type_.operands[2] else "u"
    return encode(text, np.dtype(f"<{kind}{type_.operands[1] // 8}"), 1, "")

"""The kind of descriptor that a variable needs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import Decoration, Dim, Op, StorageClass

Kind = Literal[
    "storage buffer",
    "uniform buffer",
    "storage image",
    "sampled image",
    "combined image sampler",
    "sampler",
    "storage texel buffer",
    "uniform texel buffer",
    "other resource",
]
_STORAGE_CLASSES = (StorageClass.Uniform, StorageClass.UniformConstant, StorageClass.StorageBuffer)
_FOR_STORAGE = 2
_MOST_AXES = 8  # a damaged module's array may hold itself


class ImageType(NamedTuple):
    """The operands of OpTypeImage."""

    scalar: int
    dimensions: int
    depth: int
    arrayed: int
    multisampled: int
    sampled: int
    format: int


@dataclass(frozen=True)
class Resource:
    set: int
    binding: int
    kind: Kind
    count: int  # of descriptors; 0 for an array without a length
    type: int  # of one of them
    image: ImageType | None


def is_resource(module: Module, variable: int) -> bool:
    return module.variables[variable].storage_class in _STORAGE_CLASSES


def resource_of(module: Module, constants: Constants, variable: int) -> Resource:
    type_, count = module.pointee(module.variables[variable]), 1
    opcode, operands = module.types.get(type_, (0, ()))
    for _ in range(_MOST_AXES):
        if opcode in (Op.TypeArray, Op.TypeRuntimeArray):
            type_, count = operands[0], count * constants.scalar(operands[1]) if opcode == Op.TypeArray else 0
            opcode, operands = module.types.get(type_, (0, ()))

    kind: Kind = "sampler" if opcode == Op.TypeSampler else "other resource"
    image = None
    if opcode == Op.TypeStruct:
        in_storage = module.variables[variable].storage_class == StorageClass.StorageBuffer
        in_storage |= (type_, Decoration.BufferBlock) in module.decorations
        kind = "storage buffer" if in_storage else "uniform buffer"
    elif opcode in (Op.TypeImage, Op.TypeSampledImage):
        combined = opcode == Op.TypeSampledImage
        described = module.types[operands[0]].operands if combined else operands
        image = ImageType(*(described[index] for index in range(len(ImageType._fields))))
        kind = _image_kind(image, combined)
    set_, binding = (
        module.decorations.get((variable, decoration), 0)
        for decoration in (Decoration.DescriptorSet, Decoration.Binding)
    )
    return Resource(set_, binding, kind, count, type_, image)


def _image_kind(image: ImageType, combined: bool) -> Kind:
    if image.dimensions == Dim.Buffer:
        return "storage texel buffer" if image.sampled == _FOR_STORAGE else "uniform texel buffer"
    if image.sampled == _FOR_STORAGE:
        return "storage image"
    return "combined image sampler" if combined else "sampled image"

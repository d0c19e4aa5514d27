"""Gives a dispatch's resources places in one range of 32-bit addresses, so that bindings that overlap still do."""

from functools import cached_property
from typing import NamedTuple

from vkpulse.gpu.description import Descriptor, Dispatch, Resource
from vkpulse.gpu.formats import levels_of, texel_of
from vkpulse.spirv.editor import Slot

_ALIGNMENT = 256
_MOST_BYTES = 1 << 32
_FEWEST_BYTES = 1024


class Texels(NamedTuple):
    size: int  # in bytes, at least 1
    strides: tuple[int, ...]  # in bytes, for each coordinate, as if rows lay one after another; none if unknown


class MemoryMap:
    def __init__(self, dispatch: Dispatch) -> None:
        self._bindings = {each.slot: each for each in dispatch.bindings}
        self._addressed = dispatch.addressed
        self._starts: dict[Resource, int] = {}
        end = 0
        for resource in (each for binding in dispatch.bindings for each in binding.resources):
            if resource not in self._starts:
                self._starts[resource] = end + resource.address % _ALIGNMENT
                end = -(-(self._starts[resource] + resource.size) // _ALIGNMENT) * _ALIGNMENT
        self.bound_bytes = _power_of_two(end)

    @cached_property
    def addressed_bytes(self) -> int:
        """Device addresses stay apart modulo this, unless they are a multiple of 4 GiB apart."""
        first = min((each.address for each in self._addressed), default=0)
        return _power_of_two(max((each.address + each.size for each in self._addressed), default=0) - first)

    def descriptors(self, slot: Slot) -> list[Descriptor]:
        """For each element of the binding's array."""
        binding = self._bindings.get(slot)
        if not binding or not binding.descriptors:
            return []
        first = next(iter(binding.descriptors.values()))
        return [binding.descriptors.get(index, first) for index in range(binding.count)]

    def resources(self, slot: Slot | None) -> list[Resource]:
        """Without a slot, those that device addresses can reach."""
        if slot is None:
            return self._addressed
        return self._bindings[slot].resources if slot in self._bindings else []

    def start(self, descriptor: Descriptor) -> int:
        resource = descriptor.resource
        if not resource:
            return 0
        within = descriptor.offset
        if resource.dimensions:
            level = levels_of(resource)[descriptor.first_level]
            within = level.offset + descriptor.first_layer * level.row_bytes * level.rows
        return (self._starts[resource] + within) % _MOST_BYTES

    def texels(self, slot: Slot) -> Texels:
        found = {_texels(each) for each in self.descriptors(slot) if each.resource and each.format}
        return found.pop() if len(found) == 1 else Texels(min((each.size for each in found), default=4), ())


def _texels(descriptor: Descriptor) -> Texels:
    resource = descriptor.resource
    assert resource
    texel = texel_of(descriptor.format, stencil=resource.stencil)
    if not resource.dimensions:
        return Texels(texel.size, (texel.size,))
    if texel.width > 1 or resource.samples > 1 or descriptor.levels > 1:
        return Texels(max(texel.size // (texel.width * texel.height), 1), ())
    level = levels_of(resource)[descriptor.first_level]
    return Texels(texel.size, (texel.size, level.row_bytes, level.row_bytes * level.rows))


def _power_of_two(size: int) -> int:
    return min(1 << (max(size, _FEWEST_BYTES) - 1).bit_length(), _MOST_BYTES)

"""A resource's bytes in the types that a shader declares for them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vkpulse.gpu.description import Descriptor, Dispatch, Resource
from vkpulse.gpu.formats import levels_of, texel_of
from vkpulse.gpu.outputs import Array
from vkpulse.spirv.interface import Binding, Interface
from vkpulse.spirv.layouts import DType, Layout, Leaf
from vkpulse.spirv.parser import parse
from vkpulse.spirv.stores import INTEGER, stored_types, unordered_outputs

_BYTE, _WORD = np.dtype("u1"), np.dtype("<u4")


class Arrays(dict[str, Array]):
    """By a binding's name, its number, or "SET.BINDING"."""

    def __getitem__(self, key: str | int) -> Array:
        return super().__getitem__(_place(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(_place(key))

    def get(self, key: str | int, default: Any = None) -> Any:
        return super().get(_place(key), default)


def _place(key: object) -> str:
    """Set 0 goes without saying."""
    return str(key).removeprefix("0.")


@dataclass(frozen=True)
class Member:
    """Scalars of one type in a resource."""

    title: str  # of the binding that shows them
    leaf: Leaf  # with its offset in the resource
    written: bool = False
    format: str = ""  # of texels
    mixed: bool = False  # some of these floats may be integers
    any_order: bool = False  # atomic operations decide what goes where, as in a list that they append to
    atomic: bool = False  # some access to its binding is

    def numbers(self, data: Array) -> Array:
        return view(data, self.leaf)

    def bits(self, data: Array) -> Array:
        return view(data, self.leaf._replace(scalar=np.dtype(f"<u{self.leaf.scalar.itemsize}")))


def view(data: Array, leaf: Leaf) -> Array:
    return np.ndarray(leaf.shape, leaf.scalar, data, leaf.offset, leaf.strides)


def flat_type(layout: Layout) -> DType | None:
    """The one type of scalar that makes up the whole buffer, with no gaps."""
    leaves = layout.leaves(1)
    types = {leaf.scalar for leaf in leaves}
    tight = sum(leaf.size * leaf.scalar.itemsize for leaf in leaves) == layout.size_for(1)
    return types.pop() if len(types) == 1 and tight else None


def leaves_in(layout: Layout, size: int) -> list[Leaf]:
    """A float[] and a vec4[] come out the same. Addresses are left out."""
    if (scalar := flat_type(layout)) is not None:
        return [_flat("", 0, size, scalar)]
    return [leaf for leaf in layout.leaves(layout.elements_in(size)) if leaf.scalar.kind != "V"]


def as_array(data: Array, layout: Layout) -> Array:
    """Numbers where all are of one type, else records, else the bytes themselves."""
    leaves = leaves_in(layout, len(data))
    if len(leaves) == 1 and leaves[0].end <= len(data):
        return view(data, leaves[0])
    if layout.element is None and layout.fixed.itemsize <= len(data):
        return np.ndarray((), layout.fixed, data)
    if layout.element is not None and not layout.fixed.itemsize:
        return np.ndarray(layout.elements_in(len(data)), layout.element, data)
    return data


def named_arrays(
    dispatch: Dispatch, shader: Interface, contents: Mapping[str, Array]
) -> Iterator[tuple[list[str], Array]]:
    """Views of the contents, each with all its names. The first, as in 1.0[2], is made of numbers and our own words."""
    for binding in dispatch.bindings:
        declared = [each for each in shader.bindings if each.slot == binding.slot]
        layout = next((each.layout for each in sorted(declared, key=_rank) if each.layout), None)
        names = [_place(f"{binding.set}.{binding.number}"), *(name for each in declared for name in each.names)]
        for index, descriptor in binding.descriptors.items():
            if not descriptor.resource or (data := contents.get(descriptor.resource.name)) is None:
                continue
            own = [f"{name}[{index}]" for name in names] if binding.count > 1 else names
            if descriptor.format:
                for level, leaf in enumerate(_texels(descriptor)):
                    yield [f"{name} level {level}" for name in own] if level else own, view(data, leaf)
            else:
                part = data[descriptor.offset : descriptor.offset + descriptor.size]
                yield own, as_array(part, layout) if layout else part
    for number, resource in enumerate(dispatch.addressed):
        if resource.name in contents:
            yield [f"address {number}", f"{resource.address:#x}"], contents[resource.name]


def arrays_of(dispatch: Dispatch, shader: Interface, contents: Mapping[str, Array]) -> Arrays:
    return Arrays({name: array for names, array in named_arrays(dispatch, shader, contents) for name in names})


class Members:
    """Those of each resource. Where a shader declares some bytes in several types, the one that it writes counts."""

    def __init__(self, dispatch: Dispatch, shader: Interface) -> None:
        self._dispatch, self._shader = dispatch, shader
        module = parse(dispatch.code)
        self._stored = stored_types(module)
        self._unordered = unordered_outputs(module) if shader.reads_atomic_results else set()
        self._found: dict[Resource, list[Member]] = {}

    def of(self, resource: Resource) -> list[Member]:
        """The written ones, then those that are only read, and last all the bytes as such."""
        if resource not in self._found:
            members = sorted(self._declared(resource), key=lambda each: not each.written)
            title = members[0].title if members else resource.name
            self._found[resource] = [*members, Member(f"the bytes of {title}", _flat("", 0, resource.size, _BYTE))]
        return self._found[resource]

    def _declared(self, resource: Resource) -> list[Member]:
        bound = {each.slot: each for each in self._dispatch.bindings}
        ranges: list[tuple[Descriptor, list[Member]]] = []
        for declared in sorted(self._shader.bindings, key=_rank):
            binding = bound[declared.slot]
            for index, descriptor in binding.descriptors.items():
                if descriptor.resource != resource or not (declared.layout or declared.image):
                    continue
                title = declared.title + f" element {index}" * (binding.count > 1)
                any_order = declared.written and declared.slot in self._unordered
                members = [
                    replace(each, any_order=any_order, atomic=declared.atomic)
                    for each in self._in_descriptor(declared, descriptor, title)
                ]
                covering = (own for other, own in ranges if not resource.dimensions and _covers(other, descriptor))
                if (earlier := next(covering, None)) is None:
                    ranges.append((descriptor, members))
                elif declared.written and _scalars(earlier) != _scalars(members):
                    earlier[:] = [replace(each, mixed=True) for each in earlier]
        found = [each for _, members in ranges for each in members]
        if resource in self._dispatch.addressed and not any(each.written for each in found):
            whole = Member(
                f"the memory at {resource.address:#x}",
                _flat("", 0, resource.size, _WORD),
                written=True,
                any_order=None in self._unordered,
            )
            # Nothing says where in it a struct lies.
            types = self._stored.get((None, 0), set())
            widest = max((each for each in types if "f" in each), default=INTEGER)
            found.append(_as_stored(whole, {widest}, mixed=True) if len(types) > 1 else _as_stored(whole, types))
        return found

    def _in_descriptor(self, declared: Binding, descriptor: Descriptor, title: str) -> Iterator[Member]:
        if descriptor.format:
            for level, leaf in enumerate(_texels(descriptor)):
                yield Member(title + f" level {level}" * bool(level), leaf, declared.written, descriptor.format)
        elif layout := declared.layout:
            # The last element may lack its padding, and an array may be declared longer than it is bound.
            for leaf in layout.leaves(layout.elements_in(descriptor.size) + 1):
                if leaf.end > descriptor.size and leaf.shape and leaf.strides[0]:
                    count = leaf.shape[0] - math.ceil((leaf.end - descriptor.size) / leaf.strides[0])
                    leaf = leaf._replace(shape=(max(count, 0), *leaf.shape[1:]))  # noqa: PLW2901
                if leaf.size and leaf.end <= descriptor.size:
                    scalar = np.dtype("<u8") if leaf.scalar.kind == "V" else leaf.scalar
                    member = Member(
                        title, leaf._replace(offset=descriptor.offset + leaf.offset, scalar=scalar), declared.written
                    )
                    types = self._stored.get((declared.slot, leaf.offset), set())
                    yield _as_stored(member, types - {INTEGER} if types == {INTEGER, "<f4"} else types)


def _as_stored(member: Member, types: set[str], *, mixed: bool = False) -> Member:
    """Integers that the shader packs from floats are those floats, for which rounding may differ."""
    leaf = member.leaf
    if leaf.scalar.kind == "f" or len(types) != 1 or INTEGER in types:
        return member
    name, _, format_ = next(iter(types)).partition(" ")
    scalar = np.dtype(name)
    if scalar.itemsize >= leaf.scalar.itemsize and leaf.strides == (leaf.scalar.itemsize,):
        leaf = _flat(leaf.name, leaf.offset, leaf.size * leaf.scalar.itemsize, scalar)
    elif parts := leaf.scalar.itemsize // scalar.itemsize:
        leaf = Leaf(leaf.name, leaf.offset, scalar, (*leaf.shape, parts), (*leaf.strides, scalar.itemsize))
    return replace(member, leaf=leaf, format=format_, mixed=mixed or scalar.itemsize > 2)


def _flat(name: str, offset: int, size: int, scalar: DType) -> Leaf:
    return Leaf(name, offset, scalar, (size // scalar.itemsize,), (scalar.itemsize,))


def _texels(descriptor: Descriptor) -> Iterator[Leaf]:
    """For each level of the view: by layer or depth if it has those, then by row, column and channel."""
    resource = descriptor.resource
    assert resource
    texel = texel_of(descriptor.format, stencil=resource.stencil)
    channels = [(texel.scalars, texel.scalar.itemsize)] * (texel.scalars > 1)
    if not resource.dimensions:
        yield Leaf(
            "",
            descriptor.offset,
            texel.scalar,
            *zip((descriptor.size // texel.size, texel.size), *channels, strict=True),
        )
        return
    for level in levels_of(resource)[descriptor.first_level :][: descriptor.levels]:
        slice_bytes = level.row_bytes * level.rows
        slices = level.slices if resource.dimensions == 3 else descriptor.layers
        axes = [(slices, slice_bytes)] * (descriptor.view not in ("1D", "2D"))
        axes += [(level.rows, level.row_bytes)] * (resource.dimensions > 1)
        axes += [(level.row_bytes // texel.size, texel.size), *channels]
        yield Leaf("", level.offset + descriptor.first_layer * slice_bytes, texel.scalar, *zip(*axes, strict=True))


def _rank(declared: Binding) -> tuple[bool, int]:
    """Written ones first, and of those the one with the widest floats, since its tolerance is the tightest."""
    leaves = declared.layout.leaves(1) if declared.layout else []
    return not declared.written, -max((leaf.scalar.itemsize for leaf in leaves if leaf.scalar.kind == "f"), default=0)


def _covers(first: Descriptor, second: Descriptor) -> bool:
    return first.offset <= second.offset and second.offset + second.size <= first.offset + first.size


def _scalars(members: list[Member]) -> set[DType]:
    return {each.leaf.scalar for each in members}

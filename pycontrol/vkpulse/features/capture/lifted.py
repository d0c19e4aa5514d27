"""Makes a snapshot of what the layer lifted: picks what the shader uses, and joins ranges that overlap."""

import math
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.lift_file import (
    DEVICE_LOCAL,
    BoundArray,
    DamagedError,
    Element,
    Entry,
    Facts,
    Piece,
    View,
    entries,
)
from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource, Sampler
from vkpulse.gpu.formats import image_size, levels_of, texel_of
from vkpulse.gpu.snapshot import Origin, write_snapshot
from vkpulse.gpu.validity import IMAGE_TYPES, INLINE, SAMPLER_TYPES, TEXEL_TYPES, fitted, misfits, push_constant_bytes
from vkpulse.spirv import interface
from vkpulse.text import as_text, clipped
from vkpulse.trace.tables import GRAPHICS_QUEUE, Kernel

# Vulkan's enumerants, by value.
_TYPES = {
    **dict(enumerate(("SAMPLER", "COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE", "STORAGE_IMAGE"))),
    **dict(enumerate(("UNIFORM_TEXEL_BUFFER", "STORAGE_TEXEL_BUFFER", *("UNIFORM_BUFFER", "STORAGE_BUFFER") * 2), 4)),
    1000138000: INLINE,
}
_MUTABLE = 1000351000
_ACCELERATION_STRUCTURES = (1000150000, 1000165000, 1000570000)
_VIEWS = ("1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "CUBE_ARRAY")
_FILTERS = ("NEAREST", "LINEAR")
_ADDRESS_MODES = ("REPEAT", "MIRRORED_REPEAT", "CLAMP_TO_EDGE", "CLAMP_TO_BORDER", "MIRROR_CLAMP_TO_EDGE")
_COMPARISONS = ("NEVER", "LESS", "EQUAL", "LESS_OR_EQUAL", "GREATER", "NOT_EQUAL", "GREATER_OR_EQUAL", "ALWAYS")
_BORDERS = [f"{k}_{c}" for c in ("TRANSPARENT_BLACK", "OPAQUE_BLACK", "OPAQUE_WHITE") for k in ("FLOAT", "INT")]
_REDUCTIONS = ("WEIGHTED_AVERAGE", "MIN", "MAX")
_STAGE_FLAGS: dict[Literal["ALLOW_VARYING_SUBGROUP_SIZE", "REQUIRE_FULL_SUBGROUPS"], int] = {
    "ALLOW_VARYING_SUBGROUP_SIZE": 1,
    "REQUIRE_FULL_SUBGROUPS": 2,
}
_BUFFER_ROBUSTNESS = {2: ["robustBufferAccess"], 3: ["robustBufferAccess", "robustBufferAccess2"]}
_IMAGE_ROBUSTNESS = {2: ["robustImageAccess"], 3: ["robustImageAccess2"]}
_STENCIL, _FIRST_PLANE = 4, 16

_STRICTEST_ALIGNMENT = 256  # of a descriptor's offset, on any device
_NO_LOD_CLAMP = 1000.0
_MOST_PUSH_CONSTANTS = 1 << 16
_MOST_UNREAD = 16 << 30  # bytes of images' subresources that were never written, which become zeros


class _RefusalError(Exception):
    """With a clause."""


def write_lifted(raw: Path, kernel: Kernel, destination: Path) -> None:
    """From the layer's file with one dispatch. Raises VkpulseError, which names what cannot be saved."""
    with raw.open("rb") as file:
        if len(found := entries(file)) != 1:
            raise DamagedError
        write_entry(found[0], kernel, destination)


def write_entry(entry: Entry, kernel: Kernel, destination: Path) -> None:
    facts = entry.facts
    try:
        if facts.refusal:
            raise _RefusalError(_text(facts.refusal).rstrip("."))
        if not kernel.code:
            raise _RefusalError("the program did not send its SPIR-V")
        dispatch, placed = _describe(facts, kernel)
    except _RefusalError as error:
        raise VkpulseError(f"cannot save {clipped(kernel.name, 80)}: {error}.") from None
    except (ValueError, struct.error):
        raise DamagedError from None

    written = {each for binding in dispatch.bindings if binding.written for each in binding.resources}
    written.update(dispatch.addressed)
    before = {each.name: entry.content(each.size, placed[each], after=False) for each in dispatch.resources}
    after = {
        each.name: entry.content(each.size, placed[each], after=True) for each in dispatch.resources if each in written
    }
    write_snapshot(destination, dispatch, Origin(kernel.id, _text(facts.device)), before, after)


def _describe(facts: Facts, kernel: Kernel) -> tuple[Dispatch, dict[Resource, list[tuple[int, Piece]]]]:
    shader = interface.reflect(kernel.code, kernel.entry_point, kernel.specialization)
    arrays = list(_used(facts, shader))
    addressed = facts.addressed if shader.uses_addresses else []
    for buffer in addressed:
        if buffer.obstacle:
            raise _RefusalError(f"it has the address of {_text(buffer.obstacle)}")
    elements = [element for array in arrays for element in array.elements if element.space]
    resources = _Resources(facts.pieces)
    resources.add_buffers([*(each for each in elements if not each.view and each.size), *addressed])
    resources.add_images([(each, each.view) for each in elements if each.view])

    pushed = bytes.fromhex(facts.push_constants)
    flags = facts.stage_flags | facts.shader_flags >> 1  # a shader object has the same flags, one bit higher
    dispatch = Dispatch(
        name=kernel.name,
        code=kernel.code,
        entry_point=kernel.entry_point,
        groups=facts.groups,
        base_group=facts.base_group,
        on_compute_queue=not facts.queue_flags & GRAPHICS_QUEUE,
        workgroup_size=(1, 1, 1),
        bindings=[_binding(array, resources) for array in arrays],
        addressed=[each for each in resources.placed if each.address],
        specialization=kernel.specialization,
        # A program need not push what its shader declares but does not read.
        push_constants=pushed.ljust(min(push_constant_bytes(shader), _MOST_PUSH_CONSTANTS), b"\0"),
        subgroup_size=facts.subgroup_size,
        stage_flags=[name for name, bit in _STAGE_FLAGS.items() if flags & bit],
        features=_BUFFER_ROBUSTNESS.get(facts.buffer_robustness, [])
        + _IMAGE_ROBUSTNESS.get(facts.image_robustness, []),
    )
    if misfit := next(misfits(dispatch, shader), None):
        raise _RefusalError(misfit)
    return fitted(dispatch, shader), resources.placed


def _used(facts: Facts, shader: interface.Interface) -> Iterator[BoundArray]:
    bound = {(array.set, array.number): array for array in facts.bindings}
    for slot, used in {each.slot: each for each in shader.bindings}.items():
        if not (array := bound.get(slot)) or not array.known:
            raise _RefusalError(f"its {used.title} is not bound, or holds a descriptor that vkpulse never saw written")
        if array.type in _ACCELERATION_STRUCTURES:
            raise _RefusalError(
                f"its {used.title} is an acceleration structure, whose content only the driver can read"
            )
        if array.type == _MUTABLE:
            # The shader may read only the elements that hold the type which it declares.
            kinds = {each.kind for each in shader.bindings if each.slot == slot}
            if len(kinds) > 1:
                raise _RefusalError(f"its {used.title} holds mutable descriptors that it reads as several types")
            number = next((n for n, name in _TYPES.items() if name == used.kind.upper().replace(" ", "_")), _MUTABLE)
            array = replace(array, type=number, elements=[each for each in array.elements if each.type == number])
        if array.type not in _TYPES:
            raise _RefusalError(f"its {used.title} has the descriptor type {array.type}, which vkpulse cannot replay")
        # A layout may have more elements than the shader declares.
        if all(counts := [each.count for each in shader.bindings if each.slot == slot]):
            array = replace(array, elements=[each for each in array.elements if each.index < max(counts)])
        if obstacle := next((each.obstacle for each in array.elements if each.obstacle), None):
            raise _RefusalError(f"its {used.title} holds {_text(obstacle)}")
        yield array


class _Resources:
    def __init__(self, pieces: list[Piece]) -> None:
        self.placed: dict[Resource, list[tuple[int, Piece]]] = {}  # each piece after its offset in the resource
        self._pieces: dict[tuple[int, int], list[Piece]] = defaultdict(list)
        for piece in sorted(pieces, key=lambda piece: (piece.level, piece.layer, piece.start)):
            self._pieces[piece.space, piece.aspect].append(piece)
        self._buffers: dict[tuple[int, int], tuple[Resource, int]] = {}  # and where it starts in its memory
        self._images: dict[tuple[int, int], tuple[Resource, int, int]] = {}  # and its first level and layer

    def add_buffers(self, ranges: list[Element]) -> None:
        """Ranges that overlap in memory become one resource, so they overlap on replay too."""
        runs: list[list[Element]] = []
        end = 0
        for each in sorted(ranges, key=lambda each: (each.space, each.start)):
            if not runs or each.space != runs[-1][0].space or each.start >= end:
                runs.append([])
                end = 0
            runs[-1].append(each)
            end = max(end, each.start + each.size)
        order = {id(each): index for index, each in enumerate(ranges)}
        for run in sorted(runs, key=lambda run: min(order[id(each)] for each in run)):
            self._add_run(run)

    def _add_run(self, run: list[Element]) -> None:
        space, start, end = run[0].space, run[0].start, max(each.start + each.size for each in run)
        shifts = {each.address - each.start for each in run if each.address}
        if len(shifts) > 1:
            raise _RefusalError("it reaches the same memory through buffers that have different addresses")
        pieces = self._pieces[space, 0]
        first = bisect_left(pieces, start + 1, key=lambda piece: piece.start + piece.size)
        pieces = pieces[first : bisect_left(pieces, end, key=lambda piece: piece.start)]
        if sum(piece.size for piece in pieces) < end - start:
            raise DamagedError
        # A descriptor's offset has to stay as aligned as it was.
        if not shifts and any(
            (each.start - start) % _STRICTEST_ALIGNMENT > each.start % _STRICTEST_ALIGNMENT for each in run
        ):
            start -= start % _STRICTEST_ALIGNMENT
        address, in_host_memory = start + shifts.pop() if shifts else 0, not run[0].memory_flags & DEVICE_LOCAL
        resource = Resource(f"buffer{len(self.placed)}", end - start, address, in_host_memory=in_host_memory)
        self.placed[resource] = [(piece.start - start, piece) for piece in pieces]
        self._buffers.update({(space, each.start): (resource, start) for each in run})

    def add_images(self, views: list[tuple[Element, View]]) -> None:
        """Each aspect of an image becomes an image with just the levels and layers that its views span."""
        by_image: dict[tuple[int, int], list[tuple[Element, View]]] = defaultdict(list)
        for element, view in views:
            by_image[element.space, view.aspect].append((element, view))
        for number, (key, own) in enumerate(by_image.items()):
            element, view = own[0]
            level, layer = min(each.first_level for _, each in own), min(each.first_layer for _, each in own)
            x, y, z = (max(side >> level, 1) for side in view.extent)
            image = Resource(
                f"image{number}",
                format=_text(element.format if view.aspect >= _FIRST_PLANE else view.image_format),
                dimensions=(1, 2, 3)[view.image_type],
                extent=(x, y, z),
                levels=max(each.first_level + each.levels for _, each in own) - level,
                layers=max(each.first_layer + each.layers for _, each in own) - layer,
                stencil=view.aspect == _STENCIL,
            )
            image = replace(image, size=image_size(image))
            levels = levels_of(image)
            self.placed[image] = [
                (at.offset + (piece.layer - layer) * (at.end - at.offset) // image.layers + piece.start, piece)
                for piece in self._pieces[key]
                if 0 <= piece.level - level < image.levels and 0 <= piece.layer - layer < image.layers
                for at in [levels[piece.level - level]]
            ]
            if image.size > sum(piece.size for _, piece in self.placed[image]) + _MOST_UNREAD:
                raise DamagedError
            self._images[key] = image, level, layer

    def descriptor(self, element: Element, type_: str) -> Descriptor:
        sampler = _sampler(element) if type_ in SAMPLER_TYPES else None
        if (view := element.view) and element.space and type_ in IMAGE_TYPES:
            image, level, layer = self._images[element.space, view.aspect]
            return Descriptor(
                image,
                format=_text(element.format),
                view=_named(_VIEWS, view.type),
                first_level=view.first_level - level,
                levels=view.levels,
                first_layer=view.first_layer - layer,
                layers=view.layers,
                swizzle="".join(_named(f"{own}01RGBA", n) for own, n in zip("RGBA", view.swizzle, strict=True)),
                sampler=sampler,
            )
        if view or not element.space or not element.size:
            return Descriptor(sampler=sampler)
        buffer, start = self._buffers[element.space, element.start]
        if type_ not in TEXEL_TYPES:
            return Descriptor(buffer, element.start - start, element.size)
        format_ = _text(element.format)
        return Descriptor(buffer, element.start - start, element.size - element.size % texel_of(format_).size, format_)


def _binding(array: BoundArray, resources: _Resources) -> Binding:
    type_ = _TYPES[array.type]
    if type_ == INLINE:
        return Binding(array.set, array.number, type_, data=bytes.fromhex(array.data))
    descriptors = {each.index: resources.descriptor(each, type_) for each in array.elements}
    # `fitted` sets the count by the shader, which may declare more than a set's variable count.
    return Binding(array.set, array.number, type_, descriptors, count=(1 << 32) - 1)


def _sampler(element: Element) -> Sampler:
    if not element.sampler:
        raise _RefusalError("it has a sampler that vkpulse never saw made")
    fields = struct.unpack("<6IfIf2I2f2I", bytes.fromhex(element.sampler))
    magnifies, minifies, mipmaps, *modes = fields[:6]
    bias, is_anisotropic, anisotropy, compares, comparison, low, high, border, unnormalized = fields[6:]
    u, v, w = (_named(_ADDRESS_MODES, mode) for mode in modes)
    return Sampler(
        mag_filter=_named(_FILTERS, magnifies),
        min_filter=_named(_FILTERS, minifies),
        mipmap_mode=_named(_FILTERS, mipmaps),
        address_modes=(u, v, w),
        lod_bias=_finite(bias),
        anisotropy=_finite(anisotropy) if is_anisotropic else 0,
        compare=_named(_COMPARISONS, comparison) if compares else "",
        min_lod=_finite(low),
        max_lod=_finite(high),
        border=_named(_BORDERS, border if "CLAMP_TO_BORDER" in (u, v, w) else 0),
        unnormalized=bool(unnormalized),
        reduction=_named(_REDUCTIONS, element.reduction),
    )


def _finite(number: float) -> float:
    return number if math.isfinite(number) else math.copysign(_NO_LOD_CLAMP, number)


def _named(names: Sequence[str], value: int) -> str:
    if value >= len(names):
        raise _RefusalError(f"one of its samplers or views has the setting {value}, of an extension that vkpulse lacks")
    return names[value]


def _text(hexadecimal: str) -> str:
    return clipped(as_text(bytes.fromhex(hexadecimal)), 500)

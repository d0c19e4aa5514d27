"""Whether a description keeps Vulkan's rules and suits its shader. Drivers do not check: they crash.

What depends on the device is in `obstacles`.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource, Sampler
from vkpulse.gpu.formats import aspects, image_size, texel_of
from vkpulse.spirv import interface

INLINE = "INLINE_UNIFORM_BLOCK"
IMAGE_TYPES = ("STORAGE_IMAGE", "SAMPLED_IMAGE", "COMBINED_IMAGE_SAMPLER")
TEXEL_TYPES = ("STORAGE_TEXEL_BUFFER", "UNIFORM_TEXEL_BUFFER")
SAMPLER_TYPES = ("SAMPLER", "COMBINED_IMAGE_SAMPLER")

_TYPES = (*IMAGE_TYPES, *TEXEL_TYPES, "STORAGE_BUFFER", "UNIFORM_BUFFER", "SAMPLER", INLINE)
# The types that can serve a shader's variable besides the one of its own name.
_ALSO_SERVED_BY = {
    "uniform buffer": INLINE,
    "sampled image": "COMBINED_IMAGE_SAMPLER",
    "sampler": "COMBINED_IMAGE_SAMPLER",
}
_VIEWS = {1: ("1D", "1D_ARRAY"), 2: ("2D", "2D_ARRAY", "CUBE", "CUBE_ARRAY"), 3: ("3D",)}
_FILTERS = {"NEAREST", "LINEAR"}
_CLAMPS = {"CLAMP_TO_EDGE", "CLAMP_TO_BORDER"}
_ADDRESS_MODES = {*_CLAMPS, "REPEAT", "MIRRORED_REPEAT", "MIRROR_CLAMP_TO_EDGE"}
_COMPARISONS = ("", "NEVER", "LESS", "EQUAL", "LESS_OR_EQUAL", "GREATER", "NOT_EQUAL", "GREATER_OR_EQUAL", "ALWAYS")
_BORDER = r"(FLOAT|INT)_(TRANSPARENT_BLACK|OPAQUE_BLACK|OPAQUE_WHITE|CUSTOM_EXT)"
_HIGHEST_SET, _HIGHEST_NUMBER, _LONGEST_ARRAY = 63, 65535, 1 << 20


def faults(dispatch: Dispatch) -> Iterator[str]:
    """Each is a clause. Take only the first: later checks rely on earlier ones."""
    for name, count in Counter(each.name for each in dispatch.resources).items():
        if count > 1 or not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            yield f"the name {name[:70]!r} is not one resource's, or has more than letters, digits and ._-"
    for resource in dispatch.resources:
        if not resource.size or (resource.dimensions and not _is_image(resource)):
            yield f"the size, extent, levels and layers of {resource.name} do not agree"
    regions = sorted(dispatch.addressed, key=lambda each: each.address)
    if any(each.dimensions or not 0 < each.address <= (1 << 64) - each.size for each in regions):
        yield "what it reaches by address has no address"
    if any(first.address + first.size > second.address for first, second in pairwise(regions)):
        yield "two resources have the same address"
    if len({each.slot for each in dispatch.bindings}) < len(dispatch.bindings):
        yield "it has a binding twice"
    for binding in dispatch.bindings:
        for fault in _binding_faults(binding):
            yield f"binding {binding.set}.{binding.number} {fault}"
    size = dispatch.subgroup_size
    if size & (size - 1) or (size and "ALLOW_VARYING_SUBGROUP_SIZE" in dispatch.stage_flags):
        yield f"it cannot require a subgroup size of {size}"
    if not all(re.fullmatch(r"\w{1,80}", name, re.ASCII) for name in dispatch.features):
        yield "it names a feature that Vulkan lacks"


def misfits(dispatch: Dispatch, shader: interface.Interface) -> Iterator[str]:
    """Why the shader cannot run with the dispatch's descriptors and constants, as clauses."""
    if not shader.is_compute or not shader.workgroup_size or not all(shader.workgroup_size):
        yield "the shader is no compute shader with a workgroup size"
    for array in shader.empty_arrays:
        yield f"the shader has an array of {array}"
    for id_, constant in shader.constants.items():
        if (value := dispatch.specialization.get(id_)) is not None and len(value) != constant.type.itemsize:
            sizes = f"{constant.type.itemsize} bytes, and is given {len(value)}"
            yield f"the shader's specialization constant {constant.name or id_} takes {sizes}"
    if (needed := push_constant_bytes(shader)) > len(dispatch.push_constants):
        yield f"the shader reads {needed} bytes of push constants, and there are {len(dispatch.push_constants)}"
    bound = {each.slot: each for each in dispatch.bindings}
    for used in shader.bindings:
        if not (binding := bound.get(used.slot)):
            yield f"the shader uses {used.title}, which is not bound"
        elif binding.type not in (used.kind.upper().replace(" ", "_"), _ALSO_SERVED_BY.get(used.kind)):
            yield f"the shader's {used.title} is a {used.kind}, and a {binding.type.lower().replace('_', ' ')} is bound"
        elif used.count > _LONGEST_ARRAY:
            yield f"the shader's {used.title} has {used.count:,} descriptors, and may have {_LONGEST_ARRAY:,}"
    # A bindless shader declares one array under several types, and picks the right one for each element.
    declarations = Counter(used.slot for used in shader.bindings if used.image)
    for used in shader.bindings:
        if used.image and used.slot in bound and declarations[used.slot] == 1 == bound[used.slot].count:
            for descriptor in bound[used.slot].descriptors.values():
                if descriptor.resource and not _suits(used.image, descriptor):
                    yield f"the shader's {used.title} does not suit the bound {descriptor.view} {descriptor.format}"


def fitted(dispatch: Dispatch, shader: interface.Interface) -> Dispatch:
    """With all that follows from its shader: the sizes, and which bindings are read and written."""
    bindings = []
    for binding in dispatch.bindings:
        uses = [each for each in shader.bindings if each.slot == binding.slot]
        # A layout's array may be far longer than what is declared or bound.
        count = max([1, *(each.count for each in uses), *(index + 1 for index in binding.descriptors)])
        read, written = any(each.read for each in uses), any(each.written for each in uses)
        bindings.append(replace(binding, count=count, read=read, written=written))
    size = shader.workgroup_size or dispatch.workgroup_size
    return replace(dispatch, bindings=bindings, workgroup_size=size, shared_bytes=shader.shared_bytes)


def push_constant_bytes(shader: interface.Interface) -> int:
    return max((leaf.end for leaf in shader.push_constants.leaves()), default=0) if shader.push_constants else 0


def _is_image(image: Resource) -> bool:
    return (
        all(image.extent)
        and math.prod(image.extent[image.dimensions :]) == 1
        and image.levels <= max(image.extent).bit_length()
        and (image.dimensions < 3 or image.layers == 1)
        and image.samples == 1
        and (not image.stencil or "STENCIL" in aspects(image.format))
        and image.size == image_size(image)
    )


def _binding_faults(binding: Binding) -> Iterator[str]:
    if binding.type not in _TYPES:
        yield f"has the type {binding.type[:40]!r}, which vkpulse cannot replay"
    if binding.set > _HIGHEST_SET or binding.number > _HIGHEST_NUMBER:
        yield "has too high a number"
    if max(binding.descriptors, default=0) >= min(binding.count, _LONGEST_ARRAY):
        yield "has a descriptor outside its array"
    is_inline = binding.type == INLINE
    if is_inline != bool(binding.data) or len(binding.data) % 4 or (is_inline and binding.descriptors):
        yield "has inline data that do not suit it"
    for descriptor in binding.descriptors.values():
        if (binding.type in SAMPLER_TYPES) != bool(descriptor.sampler):
            yield "lacks a sampler, or has one that it cannot use"
        if descriptor.sampler and not _is_sampler(descriptor.sampler):
            yield "has a sampler whose state is invalid, or beyond what vkpulse can replay"
        if not (resource := descriptor.resource):
            continue
        if binding.type == "SAMPLER" or bool(resource.dimensions) != (binding.type in IMAGE_TYPES):
            yield f"cannot hold {resource.name}"
        elif resource.dimensions:
            if not _is_view(descriptor, resource) or (binding.type == "STORAGE_IMAGE" and descriptor.swizzle != "RGBA"):
                yield f"has a view of {resource.name} that is invalid, or beyond what vkpulse can replay"
        elif not 0 < descriptor.size <= resource.size - descriptor.offset:
            yield f"has a range outside {resource.name}"
        elif binding.type in TEXEL_TYPES and descriptor.size % texel_of(descriptor.format).size:
            yield "does not hold a whole number of texels"


def _is_view(view: Descriptor, image: Resource) -> bool:
    own, images = (texel_of(name, stencil=image.stencil) for name in (view.format, image.format))
    is_plain = all(aspects(name) == ["COLOR"] for name in (view.format, image.format))
    is_cube, is_array = view.view.startswith("CUBE"), view.view.endswith("ARRAY")
    faces = 6 if is_cube else 1
    unnormalized = bool(view.sampler and view.sampler.unnormalized)
    return (
        view.view in _VIEWS[image.dimensions]
        and (view.format == image.format or (is_plain and (own.size, *own[2:]) == (images.size, *images[2:])))
        and view.first_level + view.levels <= image.levels
        and view.first_layer + view.layers <= image.layers
        and (view.layers % faces == 0 if is_array else view.layers == faces)
        and (not is_cube or image.extent[0] == image.extent[1])
        and (not unnormalized or view.view in ("1D", "2D"))
        and bool(re.fullmatch("[RGBA01]{4}", view.swizzle))
    )


def _is_sampler(sampler: Sampler) -> bool:
    is_simple = (
        sampler.mag_filter == sampler.min_filter
        and sampler.mipmap_mode == "NEAREST"
        and set(sampler.address_modes[:2]) <= _CLAMPS
        and not (sampler.min_lod or sampler.max_lod or sampler.anisotropy or sampler.compare)
    )
    return (
        {sampler.mag_filter, sampler.min_filter, sampler.mipmap_mode} <= _FILTERS
        and set(sampler.address_modes) <= _ADDRESS_MODES
        and sampler.compare in _COMPARISONS
        and sampler.reduction in ("WEIGHTED_AVERAGE", *("MIN", "MAX") * (not sampler.compare))
        and bool(re.fullmatch(_BORDER, sampler.border))
        and sampler.min_lod <= sampler.max_lod
        and (not sampler.anisotropy or sampler.anisotropy >= 1)
        and (is_simple or not sampler.unnormalized)
    )


def _suits(declared: interface.Image, descriptor: Descriptor) -> bool:
    assert descriptor.resource
    view = "" if declared.dimensions == "Buffer" else declared.dimensions.upper() + "_ARRAY" * declared.arrayed
    is_depth = aspects(descriptor.format)[0] == "DEPTH" and not descriptor.resource.stencil
    is_integer = "INT" in descriptor.format and not is_depth
    # Programs get away with a plain view for an array of one layer, and drivers take it.
    same_shape = view.removesuffix("_ARRAY") == descriptor.view.removesuffix("_ARRAY")
    return same_shape and is_integer == (declared.scalar != "f") and not declared.multisampled

"""What keeps a dispatch from running on a device. Drivers do not check: they crash, or compute nonsense."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from vkpulse.gpu.description import Descriptor, Dispatch, Resource
from vkpulse.gpu.device import enumerant
from vkpulse.gpu.features import Features
from vkpulse.gpu.formats import texel_of
from vkpulse.gpu.instance import vk
from vkpulse.gpu.memory import Use, image_traits, uses_of
from vkpulse.gpu.validity import INLINE, SAMPLER_TYPES, TEXEL_TYPES
from vkpulse.text import grid

_ANOTHER = "Pick another with --device"
# The descriptor types that count towards each of the limits maxPerStageDescriptor*.
_COUNTED = {
    "StorageBuffers": ("storage buffers", ("STORAGE_BUFFER",)),
    "UniformBuffers": ("uniform buffers", ("UNIFORM_BUFFER",)),
    "StorageImages": ("storage images", ("STORAGE_IMAGE", "STORAGE_TEXEL_BUFFER")),
    "SampledImages": ("sampled images", ("SAMPLED_IMAGE", "COMBINED_IMAGE_SAMPLER", "UNIFORM_TEXEL_BUFFER")),
    "Samplers": ("samplers", SAMPLER_TYPES),
}
# Where an older extension provides the same without any feature.
_OR_EXTENSION = {
    "samplerFilterMinmax": "VK_EXT_sampler_filter_minmax",
    "samplerMirrorClampToEdge": "VK_KHR_sampler_mirror_clamp_to_edge",
}


def obstacles(dispatch: Dispatch, physical_device: Any, features: Features, limits: Any) -> Iterator[str]:
    """Enables the features that it needs. Take only the first: later checks rely on earlier ones."""
    lacks = features.require(dispatch.code)
    needed = dict.fromkeys(_features(dispatch))
    lacks += [name for name in needed if not any(map(features.enable, (name, _OR_EXTENSION.get(name, name))))]
    if lacks:
        yield f"the device lacks {', '.join(lacks)}. {_ANOTHER}"
    size, most = dispatch.workgroup_size, tuple(limits.maxComputeWorkGroupSize)
    if math.prod(size) > limits.maxComputeWorkGroupInvocations or _beyond(size, most):
        yield (
            f"its workgroup of {grid(size)} is too large. Keep to {limits.maxComputeWorkGroupInvocations} "
            f"invocations, within {grid(most)}"
        )
    ends = tuple(map(sum, zip(dispatch.base_group, dispatch.groups, strict=True)))
    if _beyond(ends, most := tuple(limits.maxComputeWorkGroupCount)):
        yield f"{grid(ends)} workgroups are too many. Keep --groups within {grid(most)}"
    yield from _subgroups(dispatch, features)
    for what, amount, allowed in _amounts(dispatch, features, limits):
        if amount > allowed:
            yield f"it needs {amount:,} {what}. Keep to {allowed:,}"
    for resource, uses in uses_of(dispatch.bindings).items():
        for name in dict.fromkeys([resource.format, *(each.format for _, each in uses)]):
            if name and not hasattr(vk.lib, f"VK_FORMAT_{name}"):
                yield f"vkpulse knows no format {name}"
        for type_, descriptor in dict.fromkeys(uses):
            yield from _descriptor(type_, descriptor, physical_device, limits)
        if resource.dimensions:
            yield from _image(resource, uses, physical_device)


def _features(dispatch: Dispatch) -> Iterator[str]:
    yield from dispatch.features
    flags = dispatch.stage_flags
    for name, is_needed in (
        ("bufferDeviceAddress", dispatch.addressed),
        ("subgroupSizeControl", dispatch.subgroup_size or "ALLOW_VARYING_SUBGROUP_SIZE" in flags),
        ("computeFullSubgroups", "REQUIRE_FULL_SUBGROUPS" in flags),
    ):
        yield from [name] * bool(is_needed)
    for binding in dispatch.bindings:
        if not binding.descriptors:
            yield "inlineUniformBlock" if binding.type == INLINE else "descriptorBindingPartiallyBound"
        for each in binding.descriptors.values():
            yield from ["nullDescriptor"] * (not each.resource and binding.type != "SAMPLER")
            yield from ["imageCubeArray"] * (each.view == "CUBE_ARRAY")
            if sampler := each.sampler:
                yield from ["samplerAnisotropy"] * bool(sampler.anisotropy)
                yield from ["samplerFilterMinmax"] * (sampler.reduction != "WEIGHTED_AVERAGE")
                yield from ["samplerMirrorClampToEdge"] * ("MIRROR_CLAMP_TO_EDGE" in sampler.address_modes)
                yield from ["customBorderColorWithoutFormat"] * ("CUSTOM" in sampler.border)


def _subgroups(dispatch: Dispatch, features: Features) -> Iterator[str]:
    least, most = features.limit("minSubgroupSize"), features.limit("maxSubgroupSize")
    if required := dispatch.subgroup_size:
        can_choose = features.limit("requiredSubgroupSizeStages") & vk.VK_SHADER_STAGE_COMPUTE_BIT
        if not can_choose or not least <= required <= most:
            yield f"it requires subgroups of {required}, which the device does not offer. {_ANOTHER}"
        if math.prod(dispatch.workgroup_size) > (largest := required * features.limit("maxComputeWorkgroupSubgroups")):
            yield f"its workgroup is too large for subgroups of {required}. Keep to {largest} invocations"
    if "REQUIRE_FULL_SUBGROUPS" in dispatch.stage_flags:
        varies = "ALLOW_VARYING_SUBGROUP_SIZE" in dispatch.stage_flags
        if dispatch.workgroup_size[0] % (size := required or (most if varies else features.limit("subgroupSize"))):
            yield f"it requires full subgroups. Make its workgroup's width a multiple of {size}"


def _amounts(dispatch: Dispatch, features: Features, limits: Any) -> Iterator[tuple[str, float, float]]:
    bindings = dispatch.bindings
    yield "bytes of shared memory", dispatch.shared_bytes, limits.maxComputeSharedMemorySize
    yield "bytes of push constants", len(dispatch.push_constants), limits.maxPushConstantsSize
    yield "descriptor sets", max((each.set + 1 for each in bindings), default=0), limits.maxBoundDescriptorSets
    yield "resources", len(dispatch.resources), limits.maxMemoryAllocationCount
    for limit, (what, types) in _COUNTED.items():
        count = sum(each.count for each in bindings if each.type in types)
        yield what, count, getattr(limits, f"maxPerStageDescriptor{limit}")
    inline = [len(each.data) for each in bindings if each.data]
    yield "inline uniform blocks", len(inline), features.limit("maxPerStageDescriptorInlineUniformBlocks")
    yield "bytes in an inline uniform block", max(inline, default=0), features.limit("maxInlineUniformBlockSize")
    for sampler in {each.sampler for binding in bindings for each in binding.descriptors.values()}:
        if sampler:
            yield "as a sampler's anisotropy", sampler.anisotropy, limits.maxSamplerAnisotropy
            yield "as a sampler's bias", abs(sampler.lod_bias), limits.maxSamplerLodBias


def _descriptor(type_: str, descriptor: Descriptor, physical_device: Any, limits: Any) -> Iterator[str]:
    assert descriptor.resource
    name = descriptor.resource.name
    if descriptor.format:
        offered = vk.vkGetPhysicalDeviceFormatProperties(physical_device, enumerant("FORMAT", descriptor.format))
        needed = enumerant("FORMAT_FEATURE", type_.replace("COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE") + "_BIT")
        if not (offered.optimalTilingFeatures if descriptor.view else offered.bufferFeatures) & needed:
            kind = type_.lower().replace("_", " ")
            yield f"the device has no {kind} in {descriptor.format}. Give {name} another format, or pick another device"
    most = limits.maxUniformBufferRange if type_ == "UNIFORM_BUFFER" else limits.maxStorageBufferRange
    if type_ in TEXEL_TYPES:
        most = texel_of(descriptor.format).size * limits.maxTexelBufferElements
    if not descriptor.view and descriptor.size > most:
        yield f"{name} has {descriptor.size:,} bytes. Keep to {most:,}, or pick another device"


def _image(image: Resource, uses: Sequence[Use], physical_device: Any) -> Iterator[str]:
    traits = image_traits(image, uses, reinterprets=any(each.format != image.format for _, each in uses))
    try:
        most = vk.vkGetPhysicalDeviceImageFormatProperties(physical_device, *traits.values())
    except vk.VkErrorFormatNotSupported:
        yield f"the device has no such {image.dimensions}D image in {image.format} as {image.name}. {_ANOTHER}"
        return
    extent = most.maxExtent.width, most.maxExtent.height, most.maxExtent.depth
    if _beyond((*image.extent, image.layers, image.levels), (*extent, most.maxArrayLayers, most.maxMipLevels)):
        yield f"{image.name} is too large. Keep it to {grid(extent)} texels and {most.maxArrayLayers:,} layers"


def _beyond(sizes: tuple[int, ...], most: tuple[int, ...]) -> bool:
    return any(size > limit for size, limit in zip(sizes, most, strict=True))

"""Refuses a plan that the device cannot run. Drivers do not check: they crash, or compute nonsense."""

import math
from collections.abc import Iterator
from typing import Any

from vkpulse.benching.inputs import is_image
from vkpulse.benching.plan import Program, Resource
from vkpulse.errors import VkpulseError
from vkpulse.gpu.device import Device
from vkpulse.gpu.loader import vk
from vkpulse.text import grid

_FORMAT_FEATURES = {
    "storage image": vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT,
    "storage texel buffer": vk.VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT,
    "uniform texel buffer": vk.VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT,
}


def check(program: Program, device: Device) -> None:
    properties = vk.vkGetPhysicalDeviceProperties(device.physical_device)  # owns the memory of its limits
    for excess in _excesses(program, device, properties.limits):
        raise VkpulseError(f"{program.variant.name} cannot run on {device.facts.name}: {excess}.")


def _excesses(program: Program, device: Device, limits: Any) -> Iterator[str]:
    interface, size = program.variant.interface, program.variant.workgroup_size
    most = tuple(limits.maxComputeWorkGroupSize)
    if math.prod(size) > limits.maxComputeWorkGroupInvocations or _beyond(size, most):
        yield (
            f"its workgroup of {grid(size)} is too large. Keep to {limits.maxComputeWorkGroupInvocations} "
            f"invocations, within {grid(most)}"
        )
    if _beyond(program.groups, most := tuple(limits.maxComputeWorkGroupCount)):
        yield f"{grid(program.groups)} workgroups are too many. Keep --groups within {grid(most)}"
    for what, needed, allowed in (
        ("bytes of shared memory", interface.shared_bytes, limits.maxComputeSharedMemorySize),
        ("bytes of push constants", len(program.push_constants), limits.maxPushConstantsSize),
        ("descriptor sets", max((b.set + 1 for b in interface.bindings), default=0), limits.maxBoundDescriptorSets),
        (
            "storage buffers",
            sum(binding.count for binding, _ in program.resources if binding.kind == "storage buffer"),
            limits.maxPerStageDescriptorStorageBuffers,
        ),
    ):
        if needed > allowed:
            yield f"it needs {needed:,} {what}. Keep to {allowed:,}"
    for _, resource in program.resources:
        yield from _resource(resource, device, limits)


def _resource(resource: Resource, device: Device, limits: Any) -> Iterator[str]:
    binding = resource.binding
    most_bytes = {"storage buffer": limits.maxStorageBufferRange, "uniform buffer": limits.maxUniformBufferRange}
    if binding.image and resource.layout:
        offered = vk.vkGetPhysicalDeviceFormatProperties(
            device.physical_device, getattr(vk, f"VK_FORMAT_{resource.format}")
        )
        needed = _FORMAT_FEATURES.get(binding.kind, vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT)
        if not (offered.optimalTilingFeatures if is_image(binding) else offered.bufferFeatures) & needed:
            yield f"the device has no {binding.kind} in {resource.format}. Give {binding.title} another format"
        if is_image(binding):
            most = [getattr(limits, f"maxImageDimension{binding.image.dimensions}")] * int(binding.image.dimensions[0])
            if _beyond(resource.extent, (*most, limits.maxImageArrayLayers)):
                yield f"{binding.title} is {grid(resource.extent)}. Keep it within {grid(tuple(most))} with --image"
        else:
            most_bytes[binding.kind] = resource.layout.size_for(limits.maxTexelBufferElements)
    if resource.size > most_bytes.get(binding.kind, math.inf):
        yield f"{binding.title} has {resource.size:,} bytes. Keep to {most_bytes[binding.kind]:,} with --buffer"


def _beyond(sizes: tuple[int, ...], most: tuple[int, ...]) -> bool:
    return any(size > limit for size, limit in zip(sizes, most, strict=False))

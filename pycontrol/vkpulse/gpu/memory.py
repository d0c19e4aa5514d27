"""Described resources on a device: their buffers and images, the descriptors for them, and their contents."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Binding, Descriptor, Resource, Sampler
from vkpulse.gpu.device import Buffer, Device, Layout, Recorder, enumerant, usage
from vkpulse.gpu.formats import aspects, levels_of, texel_of
from vkpulse.gpu.instance import vk
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.validity import TEXEL_TYPES

# Spare bytes on either side of a buffer, in which a small overrun does no harm and can be seen.
MARGIN = 4096

# A descriptor type or the name of a usage bit, and the descriptor.
Use = tuple[str, Descriptor]

_STAGING_BYTES = 16 << 20
_LARGEST_ALIGNMENT = 256  # that Vulkan lets a device ask of an offset
_GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_IMAGE_USAGES = {"STORAGE_IMAGE": "STORAGE", "SAMPLED_IMAGE": "SAMPLED", "COMBINED_IMAGE_SAMPLER": "SAMPLED"}
_ALIGNMENTS = {"STORAGE_BUFFER": "Storage", "UNIFORM_BUFFER": "Uniform", **dict.fromkeys(TEXEL_TYPES, "Texel")}


@dataclass(frozen=True)
class _Allocation:
    handle: Any  # of a buffer, or of an image that is always in the general layout
    start: int = 0  # of the resource in its buffer
    address: int = 0
    has_other_views: bool = False  # in another format than the image's


def uses_of(bindings: Iterable[Binding]) -> dict[Resource, list[Use]]:
    uses: dict[Resource, list[Use]] = {}
    for binding in bindings:
        for each in binding.descriptors.values():
            if each.resource:
                uses.setdefault(each.resource, []).append((binding.type, each))
    return uses


def image_traits(image: Resource, uses: Sequence[Use], *, reinterprets: bool) -> dict[str, int]:
    """The fields of VkImageCreateInfo that decide whether a device has such an image."""
    flags = vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * any(each.view.startswith("CUBE") for _, each in uses)
    flags |= (vk.VK_IMAGE_CREATE_MUTABLE_FORMAT_BIT | vk.lib.VK_IMAGE_CREATE_EXTENDED_USAGE_BIT) * reinterprets
    return {
        "format": enumerant("FORMAT", image.format),
        "imageType": enumerant("IMAGE_TYPE", f"{image.dimensions}D"),
        "tiling": vk.VK_IMAGE_TILING_OPTIMAL,
        "usage": usage("IMAGE", (_IMAGE_USAGES.get(type_, type_) for type_, _ in uses)),
        "flags": flags,
    }


class Memory:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._allocations: dict[Resource, _Allocation] = {}
        self._uses: dict[Resource, Sequence[Use]] = {}
        self._views: dict[Use, Any] = {}
        self._samplers: dict[Sampler, Any] = {}
        self._staging: Buffer | None = None

    def allocate(self, bindings: Iterable[Binding], addressed: Collection[Resource] = ()) -> list[Resource]:
        """Returns those that are new."""
        uses: dict[Resource, list[Use]] = {each: [] for each in addressed}
        uses |= uses_of(bindings)
        new = [each for each in uses if each not in self._allocations]
        for resource in new:
            self.add(resource, uses[resource], addressed=resource in addressed)
        return new

    def add(self, resource: Resource, uses: Sequence[Use], *, addressed: bool = False) -> None:
        self._uses[resource] = uses
        self._allocations[resource] = (
            self._image(resource, uses) if resource.dimensions else self._buffer(resource, uses, addressed=addressed)
        )

    def add_copy(self, resource: Resource, content: Array) -> Resource:
        """Another of the same shape, from which `copy` can restore it."""
        self.add(copy := replace(resource, name=f"a copy of {resource.name}"), self._uses[resource])
        self.write(copy, content)
        return copy

    def address(self, resource: Resource) -> int:
        return self._allocations[resource].address

    def misalignment(self, type_: str, descriptor: Descriptor) -> int:
        """How many bytes ahead of a buffer's range it has to be bound. The shader must make up for them."""
        if not descriptor.resource or descriptor.resource.dimensions:
            return 0
        return (self._allocations[descriptor.resource].start + descriptor.offset) % self._alignment(type_)

    def descriptor_sets(self, layout: Layout) -> list[Any]:
        return self._device.descriptor_sets(layout, [self._content(each) for each in layout.bindings])

    def view(self, type_: str, descriptor: Descriptor) -> Any:
        """An image view or a buffer view."""
        if (key := (type_, replace(descriptor, sampler=None))) not in self._views:
            self._views[key] = self._new_view(*key)
        return self._views[key]

    def write(self, resource: Resource, content: Array, offset: int = 0) -> None:
        """Of a buffer, the content may be any part, the margins included."""
        for start, size, region in self._pieces(resource, offset, len(content)):
            self._staged(size)[:] = content[start : start + size]
            self._transfer(resource, region, writes=True)

    def read(self, resource: Resource, offset: int = 0, size: int | None = None) -> Array:
        content = np.empty(resource.size if size is None else size, np.uint8)
        for start, length, region in self._pieces(resource, offset, len(content)):
            staged = self._staged(length)
            self._transfer(resource, region, writes=False)
            content[start : start + length] = staged
        return content

    def fill_margins(self, buffer: Resource, byte: int) -> None:
        for offset in (-MARGIN, buffer.size):
            self.write(buffer, np.full(MARGIN, byte, np.uint8), offset)

    def copy(self, commands: Recorder, source: Resource, target: Resource) -> None:
        origin, goal = self._allocations[source], self._allocations[target]
        if not source.dimensions:
            region = vk.VkBufferCopy(origin.start, goal.start, source.size)
            vk.vkCmdCopyBuffer(commands.handle, origin.handle, goal.handle, 1, [region])
            return
        for number, level in enumerate(levels_of(source)):
            part = vk.VkImageSubresourceLayers(_aspect(source), number, 0, source.layers)
            region = vk.VkImageCopy(srcSubresource=part, dstSubresource=part, extent=vk.VkExtent3D(*level.extent))
            vk.vkCmdCopyImage(commands.handle, origin.handle, _GENERAL, goal.handle, _GENERAL, 1, [region])

    def _alignment(self, type_: str) -> int:
        return int(getattr(self._device.limits, f"min{_ALIGNMENTS[type_]}BufferOffsetAlignment")) or 1

    def _buffer(self, resource: Resource, uses: Sequence[Use], *, addressed: bool) -> _Allocation:
        """The resource starts where most of its ranges are aligned, and its addresses keep their alignment."""
        kinds = [*(type_ for type_, _ in uses), *["SHADER_DEVICE_ADDRESS"] * addressed]
        size = -(-resource.size // 4) * 4 + 2 * MARGIN + _LARGEST_ALIGNMENT
        buffer = self._device.buffer(size, mapped=resource.in_host_memory, uses=kinds)
        with self._device.submission() as commands:  # kernels read a little too far, and multiply that by 0
            commands.fill(buffer, 0)
        base = self._device.address(buffer) if addressed else 0
        ranges = {(type_ in TEXEL_TYPES, self._alignment(type_), each.offset) for type_, each in uses}

        def merit(start: int) -> tuple[int, ...]:
            moved = base + start - resource.address if addressed else 0
            aligned = [is_texels for is_texels, alignment, offset in ranges if (start + offset) % alignment == 0]
            return moved % 16 == 0, sum(aligned), len(aligned), moved % _LARGEST_ALIGNMENT == 0

        start = max(range(MARGIN, MARGIN + _LARGEST_ALIGNMENT), key=merit)
        return _Allocation(buffer.handle, start, base + start)

    def _image(self, image: Resource, uses: Sequence[Use]) -> _Allocation:
        reinterprets = any(each.format != image.format for _, each in uses)
        handle = self._device.create(
            "Image",
            extent=vk.VkExtent3D(*image.extent),
            mipLevels=image.levels,
            arrayLayers=image.layers,
            samples=image.samples,
            **image_traits(image, uses, reinterprets=reinterprets),
        )
        self._device.bind_memory("Image", handle)
        every_aspect = sum(enumerant("IMAGE_ASPECT", f"{name}_BIT") for name in aspects(image.format))
        barrier = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
            newLayout=_GENERAL,
            image=handle,
            subresourceRange=vk.VkImageSubresourceRange(every_aspect, 0, image.levels, 0, image.layers),
        )
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        with self._device.submission() as commands:
            vk.vkCmdPipelineBarrier(commands.handle, stages, stages, 0, 0, None, 0, None, 1, [barrier])
        return _Allocation(handle, has_other_views=reinterprets)

    def _content(self, binding: Binding) -> dict[str, Any]:
        if binding.data:
            data = vk.ffi.from_buffer(binding.data)
            return {"pNext": vk.VkWriteDescriptorSetInlineUniformBlock(dataSize=len(binding.data), pData=data)}
        if not binding.descriptors:
            return {}
        infos = {index: self._info(binding.type, each) for index, each in binding.descriptors.items()}
        field = "pTexelBufferView" if binding.type in TEXEL_TYPES else "pBufferInfo"
        filler = infos[min(infos)]
        return {
            field if binding.type in _ALIGNMENTS else "pImageInfo": [infos.get(n, filler) for n in range(binding.count)]
        }

    def _info(self, type_: str, descriptor: Descriptor) -> Any:
        resource = descriptor.resource
        if type_ in TEXEL_TYPES:
            return self.view(type_, descriptor) if resource else vk.ffi.cast("VkBufferView", 0)
        if type_ not in _ALIGNMENTS:
            sampler = self._sampler(descriptor.sampler) if descriptor.sampler else None
            view = self.view(type_, descriptor) if resource else None
            return vk.VkDescriptorImageInfo(sampler=sampler, imageView=view, imageLayout=_GENERAL)
        if not resource:
            return vk.VkDescriptorBufferInfo(range=2**64 - 1)
        allocation, ahead = self._allocations[resource], self.misalignment(type_, descriptor)
        size = min(descriptor.size + ahead, getattr(self._device.limits, f"max{_ALIGNMENTS[type_]}BufferRange"))
        return vk.VkDescriptorBufferInfo(allocation.handle, allocation.start + descriptor.offset - ahead, size)

    def _new_view(self, type_: str, view: Descriptor) -> Any:
        assert view.resource
        allocation, format_ = self._allocations[view.resource], enumerant("FORMAT", view.format)
        if not view.resource.dimensions:
            offset, texel = allocation.start + view.offset, texel_of(view.format).size
            size = view.size // texel * texel
            return self._device.create(
                "BufferView", buffer=allocation.handle, format=format_, offset=offset, range=size
            )
        # The image has the usages of all its views, and this one's format need not support them.
        own_usage = vk.VkImageViewUsageCreateInfo(
            usage=enumerant("IMAGE_USAGE", f"{_IMAGE_USAGES.get(type_, type_)}_BIT")
        )
        pairs = zip(view.swizzle, "RGBA", strict=True)
        names = ({own: "IDENTITY", "0": "ZERO", "1": "ONE"}.get(letter, letter) for letter, own in pairs)
        return self._device.create(
            "ImageView",
            pNext=own_usage if allocation.has_other_views else None,
            image=allocation.handle,
            viewType=enumerant("IMAGE_VIEW_TYPE", view.view),
            format=format_,
            components=vk.VkComponentMapping(*(enumerant("COMPONENT_SWIZZLE", name) for name in names)),
            subresourceRange=vk.VkImageSubresourceRange(
                _aspect(view.resource), view.first_level, view.levels, view.first_layer, view.layers
            ),
        )

    def _sampler(self, state: Sampler) -> Any:
        if state not in self._samplers:
            more = None
            if "CUSTOM" in state.border:
                colour = vk.VkClearColorValue(uint32=list(state.custom_border))
                more = vk.VkSamplerCustomBorderColorCreateInfoEXT(customBorderColor=colour)
            if state.reduction != "WEIGHTED_AVERAGE":
                reduction = enumerant("SAMPLER_REDUCTION_MODE", state.reduction)
                more = vk.VkSamplerReductionModeCreateInfo(pNext=more, reductionMode=reduction)
            modes = (enumerant("SAMPLER_ADDRESS_MODE", mode) for mode in state.address_modes)
            self._samplers[state] = self._device.create(
                "Sampler",
                pNext=more,
                magFilter=enumerant("FILTER", state.mag_filter),
                minFilter=enumerant("FILTER", state.min_filter),
                mipmapMode=enumerant("SAMPLER_MIPMAP_MODE", state.mipmap_mode),
                **{f"addressMode{axis}": mode for axis, mode in zip("UVW", modes, strict=True)},
                mipLodBias=state.lod_bias,
                anisotropyEnable=bool(state.anisotropy),
                maxAnisotropy=state.anisotropy,
                compareEnable=bool(state.compare),
                compareOp=enumerant("COMPARE_OP", state.compare or "NEVER"),
                minLod=state.min_lod,
                maxLod=state.max_lod,
                borderColor=enumerant("BORDER_COLOR", state.border),
                unnormalizedCoordinates=state.unnormalized,
            )
        return self._samplers[state]

    def _pieces(self, resource: Resource, offset: int, size: int) -> Iterator[tuple[int, int, Any]]:
        """Each fits the staging buffer: its start in the content, its size, and the region or the range to copy."""
        if not resource.dimensions:
            first = self._allocations[resource].start + offset
            for start in range(0, size, _STAGING_BYTES):
                yield start, (length := min(size - start, _STAGING_BYTES)), (first + start, length)
            return
        if size != resource.size:
            raise VkpulseError(f"{resource.name} takes {resource.size:,} bytes, and was given {size:,}.")
        block_height = texel_of(resource.format, stencil=resource.stencil).height
        for number, level in enumerate(levels_of(resource)):
            rows = min(max(_STAGING_BYTES // level.row_bytes, 1), level.rows)
            slices = max(_STAGING_BYTES // (level.row_bytes * level.rows), 1)
            for slice_ in range(0, level.slices, slices):
                count = min(slices, level.slices - slice_)
                layers, depths = ((0, 1), (slice_, count)) if resource.dimensions == 3 else ((slice_, count), (0, 1))
                for row in range(0, level.rows, rows):
                    top = row * block_height
                    region = vk.VkBufferImageCopy(
                        imageSubresource=vk.VkImageSubresourceLayers(_aspect(resource), number, *layers),
                        imageOffset=vk.VkOffset3D(0, top, depths[0]),
                        imageExtent=vk.VkExtent3D(
                            level.extent[0], min(rows * block_height, level.extent[1] - top), depths[1]
                        ),
                    )
                    start = level.offset + (slice_ * level.rows + row) * level.row_bytes
                    yield start, min(rows, level.rows - row) * count * level.row_bytes, region

    def _staged(self, size: int) -> Array:
        if not self._staging or self._staging.size < size:
            largest = max(each.size for each in self._allocations) + 2 * MARGIN
            self._staging = self._device.buffer(max(size, min(largest, _STAGING_BYTES)), mapped=True)
        assert self._staging.memory
        return np.frombuffer(self._staging.memory, np.uint8, size)

    def _transfer(self, resource: Resource, region: Any, *, writes: bool) -> None:
        assert self._staging
        staging, own = self._staging.handle, self._allocations[resource].handle
        with self._device.submission() as commands:
            commands.barrier()
            if resource.dimensions and writes:
                vk.vkCmdCopyBufferToImage(commands.handle, staging, own, _GENERAL, 1, [region])
            elif resource.dimensions:
                vk.vkCmdCopyImageToBuffer(commands.handle, own, _GENERAL, staging, 1, [region])
            elif writes:
                vk.vkCmdCopyBuffer(commands.handle, staging, own, 1, [vk.VkBufferCopy(0, *region)])
            else:
                vk.vkCmdCopyBuffer(commands.handle, own, staging, 1, [vk.VkBufferCopy(region[0], 0, region[1])])
            commands.barrier()


def _aspect(image: Resource) -> int:
    return enumerant("IMAGE_ASPECT", f"{aspects(image.format)[-1 if image.stencil else 0]}_BIT")

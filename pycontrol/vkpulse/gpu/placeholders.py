"""Resources for a shader that will never run. A lazy driver compiles for the formats that it finds bound."""

from typing import Any

from vkpulse.gpu.loader import vk
from vkpulse.gpu.plan import Descriptor, Image, Slot
from vkpulse.gpu.workshop import Workshop

SIDE = 4
_BUFFER_BYTES = 16384
_BUFFERS = (Descriptor.UNIFORM_BUFFER, Descriptor.STORAGE_BUFFER)
_TEXEL_BUFFERS = (Descriptor.UNIFORM_TEXEL_BUFFER, Descriptor.STORAGE_TEXEL_BUFFER)
_CUBE_FACES = 6


def format_of(name: str) -> int:
    return int(getattr(vk, f"VK_FORMAT_{name}"))


class Placeholders:
    def __init__(self, workshop: Workshop, commands: Any) -> None:
        self._workshop, self._commands = workshop, commands
        self.input_views: dict[int, Any] = {}  # by the index of the input attachment

    def buffer(self, usage: int) -> Any:
        return self._workshop.with_memory("Buffer", size=_BUFFER_BYTES, usage=usage)

    def view(self, image: Image, usage: int) -> Any:
        """Of a new image in the general layout."""
        shape = image.view.removesuffix("_ARRAY")
        is_cube = shape == "CUBE"
        layers = _CUBE_FACES if is_cube else 1
        handle = self._workshop.with_memory(
            "Image",
            flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT if is_cube else 0,
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{'2D' if is_cube else shape}"),
            format=format_of(image.format),
            extent=vk.VkExtent3D(SIDE, 1 if shape == "1D" else SIDE, SIDE if shape == "3D" else 1),
            mipLevels=1,
            arrayLayers=layers,
            samples=4 if image.multisampled else 1,
            usage=usage,
        )
        aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if image.format.startswith("D") else vk.VK_IMAGE_ASPECT_COLOR_BIT
        whole = vk.VkImageSubresourceRange(aspectMask=aspect, levelCount=1, layerCount=layers)
        barrier = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
            newLayout=vk.VK_IMAGE_LAYOUT_GENERAL,
            image=handle,
            subresourceRange=whole,
        )
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        vk.vkCmdPipelineBarrier(self._commands, stages, stages, 0, 0, None, 0, None, 1, [barrier])
        view_type = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{image.view}")
        return self._workshop.create(
            "ImageView", image=handle, viewType=view_type, format=format_of(image.format), subresourceRange=whole
        )

    def descriptor_sets(self, layouts: list[Any], slots: list[Slot]) -> list[Any]:
        device = self._workshop.handle
        sizes = [vk.VkDescriptorPoolSize(type=int(slot.descriptor), descriptorCount=slot.count) for slot in slots]
        pool = self._workshop.create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        sets = list(vk.vkAllocateDescriptorSets(device, allocation))
        for slot in slots:
            if slot.descriptor != Descriptor.ACCELERATION_STRUCTURE:
                field, content = self._content(slot)
                write = vk.VkWriteDescriptorSet(
                    dstSet=sets[slot.set],
                    dstBinding=slot.binding,
                    descriptorCount=slot.count,
                    descriptorType=int(slot.descriptor),
                    **{field: [content] * slot.count},
                )
                vk.vkUpdateDescriptorSets(device, 1, [write], 0, None)
        return sets

    def _content(self, slot: Slot) -> tuple[str, Any]:
        if slot.descriptor in _BUFFERS + _TEXEL_BUFFERS:
            buffer = self.buffer(getattr(vk, f"VK_BUFFER_USAGE_{slot.descriptor.name}_BIT"))
            if not slot.image:
                return "pBufferInfo", vk.VkDescriptorBufferInfo(buffer=buffer, range=_BUFFER_BYTES)
            texels = format_of(slot.image.format)
            return "pTexelBufferView", self._workshop.create(
                "BufferView", buffer=buffer, format=texels, range=_BUFFER_BYTES
            )
        view = None
        if slot.image and slot.descriptor == Descriptor.INPUT_ATTACHMENT:
            view = self.input_views[slot.attachment] = self.view(slot.image, vk.VK_IMAGE_USAGE_INPUT_ATTACHMENT_BIT)
        elif slot.image:
            stores = slot.descriptor == Descriptor.STORAGE_IMAGE
            view = self.view(slot.image, vk.VK_IMAGE_USAGE_STORAGE_BIT if stores else vk.VK_IMAGE_USAGE_SAMPLED_BIT)
        format_ = slot.image.format if slot.image else ""
        filter_ = vk.VK_FILTER_NEAREST if format_.endswith("INT") else vk.VK_FILTER_LINEAR
        sampler = self._workshop.create(
            "Sampler", magFilter=filter_, minFilter=filter_, compareEnable=format_.startswith("D")
        )
        info = vk.VkDescriptorImageInfo(sampler=sampler, imageView=view, imageLayout=vk.VK_IMAGE_LAYOUT_GENERAL)
        return "pImageInfo", info

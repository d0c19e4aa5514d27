"""A plan's resources on the device."""

from typing import Any

from vkpulse.benching.inputs import is_image
from vkpulse.benching.plan import Resource
from vkpulse.gpu.device import Device
from vkpulse.gpu.loader import vk
from vkpulse.gpu.recorder import Buffer, Recorder

_GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_TRANSFERS = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT


def vulkan_name(kind: str) -> str:
    return kind.upper().replace(" ", "_")


class StoredBuffer:
    def __init__(self, device: Device, resource: Resource) -> None:
        usage = getattr(vk, f"VK_BUFFER_USAGE_{vulkan_name(resource.binding.kind)}_BIT")
        self._buffer = device.buffer(resource.size, usage=usage)
        self._view = None
        if resource.format:
            format_ = getattr(vk, f"VK_FORMAT_{resource.format}")
            whole = resource.layout.size_for(resource.layout.elements_in(resource.size)) if resource.layout else 0
            self._view = device.create("BufferView", buffer=self._buffer.handle, format=format_, range=whole)

    def descriptors(self, count: int) -> dict[str, Any]:
        if self._view:
            return {"pTexelBufferView": [self._view] * count}
        return {"pBufferInfo": [vk.VkDescriptorBufferInfo(buffer=self._buffer.handle, range=self._buffer.size)] * count}

    def load(self, commands: Recorder, source: Buffer) -> None:
        commands.copy(source, self._buffer)

    def save(self, commands: Recorder, destination: Buffer) -> None:
        commands.copy(self._buffer, destination)


class StoredImage:
    """Or a sampler, or both. Sampling takes the nearest texel, which every format allows."""

    def __init__(self, device: Device, resource: Resource) -> None:
        self._sampler = device.create("Sampler") if "sampler" in resource.binding.kind else None
        self._view = None
        image = resource.binding.image
        if image is None:
            return
        axes = int(image.dimensions[0])
        layers = resource.extent[axes] if image.arrayed else 1
        extent = vk.VkExtent3D(*resource.extent[:axes], *[1] * (3 - axes))
        format_ = getattr(vk, f"VK_FORMAT_{resource.format}")
        is_storage = resource.binding.kind == "storage image"
        self._image = device.create(
            "Image",
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{image.dimensions}"),
            format=format_,
            extent=extent,
            mipLevels=1,
            arrayLayers=layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=_TRANSFERS | (vk.VK_IMAGE_USAGE_STORAGE_BIT if is_storage else vk.VK_IMAGE_USAGE_SAMPLED_BIT),
        )
        device.bind_memory("Image", self._image)
        colour = {"aspectMask": vk.VK_IMAGE_ASPECT_COLOR_BIT, "layerCount": layers}
        whole = vk.VkImageSubresourceRange(levelCount=1, **colour)
        view_type = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{image.dimensions}{'_ARRAY' * image.arrayed}")
        self._view = device.create(
            "ImageView", image=self._image, viewType=view_type, format=format_, subresourceRange=whole
        )
        self._region = vk.VkBufferImageCopy(imageSubresource=vk.VkImageSubresourceLayers(**colour), imageExtent=extent)
        transition = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT, newLayout=_GENERAL, image=self._image, subresourceRange=whole
        )
        stage = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        with device.submission() as commands:
            vk.vkCmdPipelineBarrier(commands.handle, stage, stage, 0, 0, None, 0, None, 1, [transition])

    def descriptors(self, count: int) -> dict[str, Any]:
        info = vk.VkDescriptorImageInfo(sampler=self._sampler, imageView=self._view, imageLayout=_GENERAL)
        return {"pImageInfo": [info] * count}

    def load(self, commands: Recorder, source: Buffer) -> None:
        vk.vkCmdCopyBufferToImage(commands.handle, source.handle, self._image, _GENERAL, 1, [self._region])

    def save(self, commands: Recorder, destination: Buffer) -> None:
        vk.vkCmdCopyImageToBuffer(commands.handle, self._image, _GENERAL, destination.handle, 1, [self._region])


def store(device: Device, resource: Resource) -> StoredBuffer | StoredImage:
    if is_image(resource.binding) or resource.binding.kind == "sampler":
        return StoredImage(device, resource)
    return StoredBuffer(device, resource)

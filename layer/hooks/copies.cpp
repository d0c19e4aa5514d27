// Copies, fills and clears. Their bytes are those written, tightly packed.
#include <cstdlib>

#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

template <typename Region>
uint64_t region_size(const Image& image, const Region& region) {
    if constexpr (requires { region.size; }) {
        return region.size;
    } else if constexpr (requires { region.imageExtent; }) {
        return image.bytes(region.imageSubresource, region.imageExtent);
    } else if constexpr (requires { region.extent; }) {
        // This extent is in the source's texels.
        return image.bytes(region.srcSubresource, region.extent);
    } else if constexpr (requires { region.dstOffsets; }) {
        const auto& [from, to] = region.dstOffsets;
        const auto length = [](int32_t a, int32_t b) { return static_cast<uint32_t>(std::abs(a - b)); };
        return image.bytes(region.dstSubresource, {length(from.x, to.x), length(from.y, to.y), length(from.z, to.z)});
    } else {
        return image.bytes(region);
    }
}

template <typename Command, typename... Arguments>
void transfer(VkCommandBuffer command_buffer, std::string_view title, uint64_t bytes, Command command,
              Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    const auto work = recording.command(title, schema::KernelKind::Copy, bytes);
    recording.forward(command, arguments...);
}

template <typename Region>
uint64_t size_of(VkCommandBuffer command_buffer, VkImage handle, uint32_t count, const Region* regions) {
    const Image image = Recording::of(command_buffer).device.resources.images.get(handle);
    uint64_t bytes = 0;
    for (const Region& region : std::span(regions, count)) bytes += region_size(image, region);
    return bytes;
}

uint64_t from_buffer(VkCommandBuffer command_buffer, VkBuffer source, uint64_t bytes) {
    Recording& recording = Recording::of(command_buffer);
    recording.device.features.tell(&DeviceFeature::buffer_copied, recording, source, bytes);
    return bytes;
}

void CmdCopyBuffer(VkCommandBuffer command_buffer, VkBuffer from, VkBuffer to, uint32_t count,
                   const VkBufferCopy* regions) {
    transfer(command_buffer, "copy buffer",
             from_buffer(command_buffer, from, size_of(command_buffer, {}, count, regions)),
             &DeviceTable::CmdCopyBuffer, from, to, count, regions);
}

void CmdCopyBuffer2(VkCommandBuffer command_buffer, const VkCopyBufferInfo2* info) {
    transfer(
        command_buffer, "copy buffer",
        from_buffer(command_buffer, info->srcBuffer, size_of(command_buffer, {}, info->regionCount, info->pRegions)),
        &DeviceTable::CmdCopyBuffer2, info);
}

void CmdCopyImage(VkCommandBuffer command_buffer, VkImage from, VkImageLayout from_layout, VkImage to,
                  VkImageLayout to_layout, uint32_t count, const VkImageCopy* regions) {
    transfer(command_buffer, "copy image", size_of(command_buffer, from, count, regions), &DeviceTable::CmdCopyImage,
             from, from_layout, to, to_layout, count, regions);
}

void CmdCopyImage2(VkCommandBuffer command_buffer, const VkCopyImageInfo2* info) {
    transfer(command_buffer, "copy image", size_of(command_buffer, info->srcImage, info->regionCount, info->pRegions),
             &DeviceTable::CmdCopyImage2, info);
}

void CmdCopyBufferToImage(VkCommandBuffer command_buffer, VkBuffer from, VkImage to, VkImageLayout layout,
                          uint32_t count, const VkBufferImageCopy* regions) {
    transfer(command_buffer, "copy buffer to image",
             from_buffer(command_buffer, from, size_of(command_buffer, to, count, regions)),
             &DeviceTable::CmdCopyBufferToImage, from, to, layout, count, regions);
}

void CmdCopyBufferToImage2(VkCommandBuffer command_buffer, const VkCopyBufferToImageInfo2* info) {
    transfer(command_buffer, "copy buffer to image",
             from_buffer(command_buffer, info->srcBuffer,
                         size_of(command_buffer, info->dstImage, info->regionCount, info->pRegions)),
             &DeviceTable::CmdCopyBufferToImage2, info);
}

void CmdCopyImageToBuffer(VkCommandBuffer command_buffer, VkImage from, VkImageLayout layout, VkBuffer to,
                          uint32_t count, const VkBufferImageCopy* regions) {
    transfer(command_buffer, "copy image to buffer", size_of(command_buffer, from, count, regions),
             &DeviceTable::CmdCopyImageToBuffer, from, layout, to, count, regions);
}

void CmdCopyImageToBuffer2(VkCommandBuffer command_buffer, const VkCopyImageToBufferInfo2* info) {
    transfer(command_buffer, "copy image to buffer",
             size_of(command_buffer, info->srcImage, info->regionCount, info->pRegions),
             &DeviceTable::CmdCopyImageToBuffer2, info);
}

void CmdBlitImage(VkCommandBuffer command_buffer, VkImage from, VkImageLayout from_layout, VkImage to,
                  VkImageLayout to_layout, uint32_t count, const VkImageBlit* regions, VkFilter filter) {
    transfer(command_buffer, "blit image", size_of(command_buffer, to, count, regions), &DeviceTable::CmdBlitImage,
             from, from_layout, to, to_layout, count, regions, filter);
}

void CmdBlitImage2(VkCommandBuffer command_buffer, const VkBlitImageInfo2* info) {
    transfer(command_buffer, "blit image", size_of(command_buffer, info->dstImage, info->regionCount, info->pRegions),
             &DeviceTable::CmdBlitImage2, info);
}

void CmdResolveImage(VkCommandBuffer command_buffer, VkImage from, VkImageLayout from_layout, VkImage to,
                     VkImageLayout to_layout, uint32_t count, const VkImageResolve* regions) {
    transfer(command_buffer, "resolve image", size_of(command_buffer, to, count, regions),
             &DeviceTable::CmdResolveImage, from, from_layout, to, to_layout, count, regions);
}

void CmdResolveImage2(VkCommandBuffer command_buffer, const VkResolveImageInfo2* info) {
    transfer(command_buffer, "resolve image",
             size_of(command_buffer, info->dstImage, info->regionCount, info->pRegions), &DeviceTable::CmdResolveImage2,
             info);
}

template <auto Command, typename Value>
void clear(VkCommandBuffer command_buffer, VkImage image, VkImageLayout layout, const Value* value, uint32_t count,
           const VkImageSubresourceRange* ranges) {
    transfer(command_buffer, "clear image", size_of(command_buffer, image, count, ranges), Command, image, layout,
             value, count, ranges);
}

void CmdUpdateBuffer(VkCommandBuffer command_buffer, VkBuffer to, VkDeviceSize offset, VkDeviceSize size,
                     const void* data) {
    from_buffer(command_buffer, VK_NULL_HANDLE, size);
    transfer(command_buffer, "update buffer", size, &DeviceTable::CmdUpdateBuffer, to, offset, size, data);
}

void CmdFillBuffer(VkCommandBuffer command_buffer, VkBuffer to, VkDeviceSize offset, VkDeviceSize size,
                   uint32_t value) {
    const VkDeviceSize rest =
        std::max(Recording::of(command_buffer).device.resources.buffer_sizes.get(to), offset) - offset;
    transfer(command_buffer, "fill buffer", size == VK_WHOLE_SIZE ? rest / 4 * 4 : size, &DeviceTable::CmdFillBuffer,
             to, offset, size, value);
}

}  // namespace

Hooks copy_hooks() {
    return {
        VKPULSE_HOOK(CmdCopyBuffer),
        VKPULSE_HOOK(CmdCopyBuffer2),
        VKPULSE_HOOK(CmdCopyImage),
        VKPULSE_HOOK(CmdCopyImage2),
        VKPULSE_HOOK(CmdCopyBufferToImage),
        VKPULSE_HOOK(CmdCopyBufferToImage2),
        VKPULSE_HOOK(CmdCopyImageToBuffer),
        VKPULSE_HOOK(CmdCopyImageToBuffer2),
        VKPULSE_HOOK(CmdBlitImage),
        VKPULSE_HOOK(CmdBlitImage2),
        VKPULSE_HOOK(CmdResolveImage),
        VKPULSE_HOOK(CmdResolveImage2),
        VKPULSE_HOOK_AS(CmdClearColorImage, clear<&DeviceTable::CmdClearColorImage>),
        VKPULSE_HOOK_AS(CmdClearDepthStencilImage, clear<&DeviceTable::CmdClearDepthStencilImage>),
        VKPULSE_HOOK(CmdUpdateBuffer),
        VKPULSE_HOOK(CmdFillBuffer),
    };
}

}  // namespace vkpulse

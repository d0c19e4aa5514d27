#pragma once

#include "common/worker.h"

// A square image of four bytes a texel, which stays in the general layout.
struct Image {
    static constexpr uint32_t side = 32;
    static constexpr VkExtent3D extent{side, side, 1};
    static constexpr VkDeviceSize layer_bytes = VkDeviceSize{side} * side * 4;
    static constexpr VkFormat colour = VK_FORMAT_R8G8B8A8_UNORM;
    static constexpr VkFormat depth = VK_FORMAT_D32_SFLOAT;
    static constexpr VkImageLayout layout = VK_IMAGE_LAYOUT_GENERAL;

    explicit Image(Device& device, uint32_t layers = 1, VkFormat format = colour,
                   VkSampleCountFlagBits samples = VK_SAMPLE_COUNT_1_BIT, uint32_t width = side)
        : aspect(format == depth ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT),
          range{aspect, 0, 1, 0, layers},
          all_layers{aspect, 0, 0, layers},
          size{width, width, 1} {
        const VkImageUsageFlags attachment = format == depth ? 0 : VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT;
        handle =
            device.create(vkCreateImage, vkDestroyImage,
                          {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                           .imageType = VK_IMAGE_TYPE_2D,
                           .format = format,
                           .extent = size,
                           .mipLevels = 1,
                           .arrayLayers = layers,
                           .samples = samples,
                           .usage = attachment | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT});
        VkMemoryRequirements requirements{};
        vkGetImageMemoryRequirements(device.handle, handle, &requirements);
        check(vkBindImageMemory(device.handle, handle,
                                device.allocate(requirements, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
    }

    void enter_layout(VkCommandBuffer buffer) const {
        const VkImageMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                           .newLayout = layout,
                                           .image = handle,
                                           .subresourceRange = range};
        vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                             nullptr, 0, nullptr, 1, &barrier);
    }

    void copy_to(VkCommandBuffer buffer, const Buffer& target, VkDeviceSize offset = 0) const {
        const VkBufferImageCopy whole{.bufferOffset = offset, .imageSubresource = all_layers, .imageExtent = size};
        vkCmdCopyImageToBuffer(buffer, handle, layout, target.handle, 1, &whole);
    }

    VkImageAspectFlags aspect;
    VkImageSubresourceRange range;
    VkImageSubresourceLayers all_layers;
    VkExtent3D size;
    VkImage handle{};
};

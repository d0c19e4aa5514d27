// The next layer's device commands, each under its newest name.
#pragma once

#include <registry.h>
#include <vulkan/vulkan_core.h>

namespace vkpulse {

struct DeviceTable {
#define VKPULSE_MEMBER(name) PFN_vk##name name = nullptr;
    VKPULSE_DEVICE_COMMANDS(VKPULSE_MEMBER)
#undef VKPULSE_MEMBER

    // For every object that the layer makes.
    const VkAllocationCallbacks* allocator;

    DeviceTable(VkDevice device, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                const VkAllocationCallbacks* callbacks = nullptr);

    // With nothing `written`, it only orders execution.
    void barrier(VkCommandBuffer buffer, VkPipelineStageFlags before, VkAccessFlags written, VkPipelineStageFlags after,
                 VkAccessFlags used) const {
        const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
        CmdPipelineBarrier(buffer, before, after, 0, written != 0 ? 1 : 0, &memory, 0, nullptr, 0, nullptr);
    }
};

}  // namespace vkpulse

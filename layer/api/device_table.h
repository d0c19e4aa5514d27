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

    void barrier(VkCommandBuffer command_buffer, VkPipelineStageFlags before, VkAccessFlags written,
                 VkPipelineStageFlags after, VkAccessFlags used) const {
        const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
        CmdPipelineBarrier(command_buffer, before, after, 0, 1, &memory, 0, nullptr, 0, nullptr);
    }

    // Holds later commands back until all earlier ones have ended. Stage masks alone should do that, but Mesa before
    // 25.0.4 drops a barrier that has no memory barrier, and older ANV waits only if it has caches to flush.
    void execution_barrier(VkCommandBuffer command_buffer, bool queue_runs_shaders = true) const {
        barrier(command_buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                queue_runs_shaders ? VK_ACCESS_SHADER_WRITE_BIT : VK_ACCESS_TRANSFER_WRITE_BIT,
                VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                queue_runs_shaders ? VK_ACCESS_SHADER_READ_BIT : VK_ACCESS_TRANSFER_READ_BIT);
    }
};

}  // namespace vkpulse

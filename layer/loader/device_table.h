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
};

}  // namespace vkpulse

// The loader's interface to layers, version 2. The registry does not describe it.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>

namespace vkpulse::loader {

inline constexpr uint32_t kInterfaceVersion = 2;
inline constexpr uint32_t kLinkInfo = 0;

struct Negotiation {
    uint32_t type;
    void* next;
    uint32_t interface_version;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    PFN_vkGetDeviceProcAddr get_device_proc_addr;
    PFN_vkGetInstanceProcAddr get_physical_device_proc_addr;
};

struct InstanceLink {
    InstanceLink* next;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    PFN_vkGetInstanceProcAddr get_physical_device_proc_addr;
};

struct DeviceLink {
    DeviceLink* next;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    PFN_vkGetDeviceProcAddr get_device_proc_addr;
};

// The loader's instance structure is longer; only this much of it is read.
struct InstanceCreateInfo {
    static constexpr VkStructureType kType = VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO;
    VkStructureType type;
    const void* next;
    uint32_t function;
    InstanceLink* link;
};

struct DeviceCreateInfo {
    static constexpr VkStructureType kType = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
    VkStructureType type;
    const void* next;
    uint32_t function;
    DeviceLink* link;
};

// These structures are the loader's, and it expects each layer to advance the link.
template <typename Info>
Info* find_info(const void* chain, uint32_t function) {
    auto* info = static_cast<Info*>(const_cast<void*>(chain));
    while (info != nullptr && (info->type != Info::kType || info->function != function)) {
        info = static_cast<Info*>(const_cast<void*>(info->next));
    }
    return info;
}

// The same for an instance and its physical devices, and for a device and its queues.
inline void* dispatch_key(const void* dispatchable) {
    return *static_cast<void* const*>(dispatchable);
}

}  // namespace vkpulse::loader

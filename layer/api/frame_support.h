// What a physical device offers for frames, memory and sensors, and the additions that switch it on.
#pragma once

#include <vulkan/vulkan_core.h>

#include <span>
#include <string>

#include "api/chain.h"
#include "api/instance.h"

namespace vkpulse {

struct FrameSupport {
    VkPhysicalDevice physical = VK_NULL_HANDLE;
    PFN_vkGetPhysicalDeviceMemoryProperties2 read_budget = nullptr;
    std::string pci_address;  // As sysfs spells it; empty if the driver does not say.
    bool boundaries = false;  // The program enabled VK_EXT_frame_boundary.
    bool statistics = false;  // The layer may use pipeline statistics.

    // For --draws.
    bool allows_queries_in_passes = false;
    bool occlusion = false;    // Precise ones.
    bool times_draws = false;  // A timestamp inside a pass comes between its draws.
};

bool draws_in_order(uint32_t vendor, uint32_t type);

// Both edit `info`, whose new parts go into the arena.
// The loader keeps the name VK_EXT_frame_boundary from a driver that lacks it, but not the feature.
void withdraw_boundary_feature(std::span<const VkExtensionProperties> offered, VkDeviceCreateInfo& info, Arena& arena);
FrameSupport request_frame_support(const Instance& instance, VkPhysicalDevice physical,
                                   std::span<const VkExtensionProperties> offered, VkDeviceCreateInfo& info,
                                   Arena& arena);

// Few drivers have VK_EXT_frame_boundary, since it is meant for tools. These offer it in their place.
VKAPI_ATTR VkResult VKAPI_CALL EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char* layer,
                                                                  uint32_t* count, VkExtensionProperties* extensions);
VKAPI_ATTR void VKAPI_CALL GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2* features);

}  // namespace vkpulse

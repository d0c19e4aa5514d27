#pragma once

#include <vulkan/vulkan_core.h>

#include <string_view>

namespace vkpulse {

// Without the VK_FORMAT_ prefix.
std::string_view format_name(VkFormat format);

// The tightly packed size of a region of these aspects; 0 for a format that the layer does not know.
uint64_t region_bytes(VkFormat format, VkImageAspectFlags aspects, VkExtent3D extent);

}  // namespace vkpulse

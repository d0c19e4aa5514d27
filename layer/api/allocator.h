#pragma once

#include <vulkan/vulkan_core.h>

namespace vkpulse {

// The C heap as allocation callbacks. An object made without any takes its device's or instance's, and the program's
// need not be ready for the layer's objects, nor for the threads on which those come and go.
const VkAllocationCallbacks* own_allocator();

}  // namespace vkpulse

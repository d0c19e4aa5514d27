// Memory that a substitute reaches by its address, and so without the program's descriptors or push constants.
#pragma once

#include <vulkan/vulkan_core.h>

#include <memory>

namespace vkpulse {

class Device;

class Counters {
  public:
    // Null if the driver has none to spare.
    static std::shared_ptr<const Counters> create(const Device& device, uint32_t bytes);

    Counters(const Device& device, uint32_t size) : bytes(size), device_(device) {}
    ~Counters();
    Counters(const Counters&) = delete;
    Counters& operator=(const Counters&) = delete;

    const uint32_t bytes;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceAddress address = 0;

  private:
    bool allocate();

    const Device& device_;
    VkDeviceMemory memory_ = VK_NULL_HANDLE;
};

}  // namespace vkpulse

// A storage buffer of the layer's, for a substitute's counters or for a copy of a kernel's output.
#pragma once

#include <vulkan/vulkan_core.h>

#include <initializer_list>
#include <memory>

namespace vkpulse {

class Device;

// Of the first kind that there is. Null if the driver has none to spare.
VkDeviceMemory allocate_memory(const Device& device, const VkMemoryRequirements& needs,
                               std::initializer_list<VkMemoryPropertyFlags> kinds, const void* chain = nullptr);
// The program must not run out of memory for the sake of copies.
VkDeviceSize room_for_copies(const Device& device);

class OwnBuffer {
  public:
    // Each is null if the driver has none to spare.
    static std::shared_ptr<const OwnBuffer> create(const Device& device, VkDeviceSize bytes,
                                                   VkMemoryPropertyFlags preferred);
    // A shader reaches it without the program's descriptors or push constants.
    static std::shared_ptr<const OwnBuffer> with_address(const Device& device, VkDeviceSize bytes);
    static std::shared_ptr<const OwnBuffer> mapped(const Device& device, VkDeviceSize bytes);

    OwnBuffer(const Device& device, VkDeviceSize size) : bytes(size), device_(device) {}
    ~OwnBuffer();
    OwnBuffer(const OwnBuffer&) = delete;
    OwnBuffer& operator=(const OwnBuffer&) = delete;

    const VkDeviceSize bytes;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceAddress address = 0;
    const char* contents = nullptr;  // Of a mapped one.

  private:
    bool allocate(std::initializer_list<VkMemoryPropertyFlags> kinds, bool addressed);

    const Device& device_;
    VkDeviceMemory memory_ = VK_NULL_HANDLE;
};

}  // namespace vkpulse

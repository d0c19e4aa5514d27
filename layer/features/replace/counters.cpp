#include "features/replace/counters.h"

#include "core/device.h"

namespace vkpulse {

std::shared_ptr<const Counters> Counters::create(const Device& device, uint32_t bytes) {
    auto counters = std::make_shared<Counters>(device, bytes);
    return counters->allocate() ? counters : nullptr;
}

Counters::~Counters() {
    device_.next.DestroyBuffer(device_.handle, buffer, device_.next.allocator);
    device_.next.FreeMemory(device_.handle, memory_, device_.next.allocator);
}

bool Counters::allocate() {
    const DeviceTable& next = device_.next;
    if ((device_.capabilities.shaders.abilities & protocol::ReplaceQuestion::kAddresses) == 0) return false;
    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = bytes,
                                  .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                           VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                           VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer created = VK_NULL_HANDLE;
    if (next.CreateBuffer(device_.handle, &info, next.allocator, &created) != VK_SUCCESS) return false;
    buffer = created;

    VkMemoryRequirements needs{};
    next.GetBufferMemoryRequirements(device_.handle, buffer, &needs);
    const auto type = memory_type(device_.capabilities.memory, needs.memoryTypeBits,
                                  {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, VkMemoryPropertyFlags{0}});
    if (!type) return false;
    const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                          VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, *type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    if (next.AllocateMemory(device_.handle, &allocation, next.allocator, &memory) != VK_SUCCESS) return false;
    memory_ = memory;
    if (next.BindBufferMemory(device_.handle, buffer, memory, 0) != VK_SUCCESS) return false;

    const VkBufferDeviceAddressInfo wanted{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer};
    address = next.GetBufferDeviceAddress(device_.handle, &wanted);
    return address != 0;
}

}  // namespace vkpulse

#include "features/replace/own_buffer.h"

#include "core/device.h"

namespace vkpulse {

std::shared_ptr<const OwnBuffer> OwnBuffer::create(const Device& device, VkDeviceSize bytes,
                                                   VkMemoryPropertyFlags preferred) {
    auto own = std::make_shared<OwnBuffer>(device, bytes);
    return own->allocate(preferred, false) ? own : nullptr;
}

std::shared_ptr<const OwnBuffer> OwnBuffer::with_address(const Device& device, VkDeviceSize bytes) {
    if ((device.capabilities.shaders.abilities & protocol::ReplaceQuestion::kAddresses) == 0) return nullptr;
    auto own = std::make_shared<OwnBuffer>(device, bytes);
    return own->allocate(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, true) ? own : nullptr;
}

OwnBuffer::~OwnBuffer() {
    device_.next.DestroyBuffer(device_.handle, buffer, device_.next.allocator);
    device_.next.FreeMemory(device_.handle, memory_, device_.next.allocator);
}

bool OwnBuffer::allocate(VkMemoryPropertyFlags preferred, bool addressed) {
    const DeviceTable& next = device_.next;
    VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = bytes,
                            .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    if (addressed) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    VkBuffer created = VK_NULL_HANDLE;
    if (next.CreateBuffer(device_.handle, &info, next.allocator, &created) != VK_SUCCESS) return false;
    buffer = created;

    VkMemoryRequirements needs{};
    next.GetBufferMemoryRequirements(device_.handle, buffer, &needs);
    const auto type =
        memory_type(device_.capabilities.memory, needs.memoryTypeBits, {preferred, VkMemoryPropertyFlags{0}});
    if (!type) return false;
    const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                          VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, addressed ? &flags : nullptr,
                                          needs.size, *type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    if (next.AllocateMemory(device_.handle, &allocation, next.allocator, &memory) != VK_SUCCESS) return false;
    memory_ = memory;
    if (next.BindBufferMemory(device_.handle, buffer, memory, 0) != VK_SUCCESS) return false;
    if (!addressed) return true;

    const VkBufferDeviceAddressInfo wanted{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer};
    address = next.GetBufferDeviceAddress(device_.handle, &wanted);
    return address != 0;
}

}  // namespace vkpulse

#include "features/replace/own_buffer.h"

#include <algorithm>

#include "core/device.h"

namespace vkpulse {

VkDeviceMemory allocate_memory(const Device& device, const VkMemoryRequirements& needs,
                               std::initializer_list<VkMemoryPropertyFlags> kinds, const void* chain) {
    const auto type = memory_type(device.capabilities.memory, needs.memoryTypeBits, kinds);
    if (!type) return VK_NULL_HANDLE;
    const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, chain, needs.size, *type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    const VkResult result = device.next.AllocateMemory(device.handle, &info, device.next.allocator, &memory);
    return result == VK_SUCCESS ? memory : VK_NULL_HANDLE;
}

VkDeviceSize room_for_copies(const Device& device) {
    const VkPhysicalDeviceMemoryProperties& memory = device.capabilities.memory;
    VkDeviceSize largest = 0;
    for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
        if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
    }
    return std::min<VkDeviceSize>(largest / 16, 256 << 20);
}

std::shared_ptr<const OwnBuffer> OwnBuffer::create(const Device& device, VkDeviceSize bytes,
                                                   VkMemoryPropertyFlags preferred) {
    auto own = std::make_shared<OwnBuffer>(device, bytes);
    return own->allocate({preferred, 0}, false) ? own : nullptr;
}

std::shared_ptr<const OwnBuffer> OwnBuffer::with_address(const Device& device, VkDeviceSize bytes) {
    if ((device.capabilities.shaders.abilities & protocol::ReplaceQuestion::kAddresses) == 0) return nullptr;
    auto own = std::make_shared<OwnBuffer>(device, bytes);
    return own->allocate({VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}, true) ? own : nullptr;
}

std::shared_ptr<const OwnBuffer> OwnBuffer::mapped(const Device& device, VkDeviceSize bytes) {
    constexpr VkMemoryPropertyFlags kVisible =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    auto own = std::make_shared<OwnBuffer>(device, bytes);
    void* contents = nullptr;
    if (!own->allocate({kVisible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kVisible}, false) ||
        device.next.MapMemory(device.handle, own->memory_, 0, VK_WHOLE_SIZE, 0, &contents) != VK_SUCCESS) {
        return nullptr;
    }
    own->contents = static_cast<const char*>(contents);
    return own;
}

OwnBuffer::~OwnBuffer() {
    device_.next.DestroyBuffer(device_.handle, buffer, device_.next.allocator);
    device_.next.FreeMemory(device_.handle, memory_, device_.next.allocator);
}

bool OwnBuffer::allocate(std::initializer_list<VkMemoryPropertyFlags> kinds, bool addressed) {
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
    const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                          VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    memory_ = allocate_memory(device_, needs, kinds, addressed ? &flags : nullptr);
    if (memory_ == VK_NULL_HANDLE || next.BindBufferMemory(device_.handle, buffer, memory_, 0) != VK_SUCCESS)
        return false;
    if (!addressed) return true;

    const VkBufferDeviceAddressInfo wanted{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer};
    address = next.GetBufferDeviceAddress(device_.handle, &wanted);
    return address != 0;
}

}  // namespace vkpulse

#include "timing/command_pool.h"

#include "timing/recording.h"
#include "tracking/device.h"

namespace vkpulse {

// Protected work allows no queries. What a chain asks of a pool, such as a foreign engine, a twin would lack.
CommandPool::CommandPool(Device& owner, VkCommandPool pool, const VkCommandPoolCreateInfo& info)
    : device(owner),
      handle(pool),
      family(owner.capabilities.families.at(info.queueFamilyIndex)),
      left_alone((info.flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT) != 0 || info.pNext != nullptr),
      readback(left_alone ? Readback::None : family.readback),
      twin_info_{info.sType, nullptr, info.flags | VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                 info.queueFamilyIndex} {}

CommandPool::~CommandPool() {
    device.next.DestroyCommandPool(device.handle, twins_, device.next.allocator);
}

VkCommandBuffer CommandPool::allocate_twin(VkCommandBufferLevel level) {
    if (VkCommandPool pool = VK_NULL_HANDLE; twins_ == VK_NULL_HANDLE) {
        if (device.next.CreateCommandPool(device.handle, &twin_info_, device.next.allocator, &pool) != VK_SUCCESS)
            return nullptr;
        twins_ = pool;
    }
    return device.allocate_command_buffer(twins_, level);
}

void CommandPool::free_twins(std::span<const VkCommandBuffer> twins) const {
    if (twins_ == VK_NULL_HANDLE || twins.empty()) return;
    device.next.FreeCommandBuffers(device.handle, twins_, static_cast<uint32_t>(twins.size()), twins.data());
}

// NVIDIA's driver 580 holds a vkCmdUpdateBuffer back until a memory barrier or the end, even across a reset or a free.
// An empty recording takes it, or the next twin would run it.
void CommandPool::free_unfinished_twin(VkCommandBuffer twin) const {
    const VkCommandBufferInheritanceInfo inheritance{VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, 0, &inheritance};
    const DeviceTable& next = device.next;
    if (next.ResetCommandBuffer(twin, 0) == VK_SUCCESS && next.BeginCommandBuffer(twin, &info) == VK_SUCCESS)
        next.EndCommandBuffer(twin);
    free_twins({&twin, 1});
}

VkResult CommandPool::reset(VkCommandPoolResetFlags flags) {
    if (twins_ != VK_NULL_HANDLE) {
        for (const auto& [buffer, recording] : recordings_) recording->drop_if_unfinished();
        if (device.next.ResetCommandPool(device.handle, twins_, flags) != VK_SUCCESS) {
            for (const auto& [buffer, recording] : recordings_) recording->free_twins();
        }
    }
    return device.next.ResetCommandPool(device.handle, handle, flags);
}

void CommandPool::trim(VkCommandPoolTrimFlags flags) const {
    if (twins_ != VK_NULL_HANDLE) device.next.TrimCommandPool(device.handle, twins_, flags);
    device.next.TrimCommandPool(device.handle, handle, flags);
}

void CommandPool::add(std::span<const VkCommandBuffer> buffers, VkCommandBufferLevel level) {
    for (VkCommandBuffer buffer : buffers) recordings_[buffer] = std::make_unique<Recording>(*this, buffer, level);
}

void CommandPool::remove(std::span<const VkCommandBuffer> buffers) {
    for (VkCommandBuffer buffer : buffers) {
        if (const auto found = recordings_.extract(buffer)) found.mapped()->free_twins();
    }
}

}  // namespace vkpulse

#include "core/command_pool.h"

#include "core/device.h"
#include "core/recording.h"

namespace vkpulse {

// Protected work allows no queries. What a chain asks of a pool, such as a foreign engine, a shadow would lack.
CommandPool::CommandPool(Device& owner, VkCommandPool pool, const VkCommandPoolCreateInfo& info)
    : device(owner),
      handle(pool),
      family(owner.capabilities.families.at(info.queueFamilyIndex)),
      is_protected((info.flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT) != 0),
      left_alone(is_protected || info.pNext != nullptr),
      readback(left_alone ? Readback::None : family.readback),
      shadows(owner.next, owner.handle, info) {}

CommandPool::~CommandPool() = default;

VkResult CommandPool::reset(VkCommandPoolResetFlags flags) {
    if (shadows.handle() != VK_NULL_HANDLE) {
        const Probe probe(device.upkeep);
        for (const auto& [command_buffer, recording] : recordings_) recording->drop_if_unfinished();
        if (device.next.ResetCommandPool(device.handle, shadows.handle(), flags) != VK_SUCCESS) {
            for (const auto& [command_buffer, recording] : recordings_) recording->free_shadows();
        }
    }
    return device.next.ResetCommandPool(device.handle, handle, flags);
}

void CommandPool::trim(VkCommandPoolTrimFlags flags) const {
    if (shadows.handle() != VK_NULL_HANDLE) device.next.TrimCommandPool(device.handle, shadows.handle(), flags);
    device.next.TrimCommandPool(device.handle, handle, flags);
}

void CommandPool::add(std::span<const VkCommandBuffer> command_buffers, VkCommandBufferLevel level) {
    const Probe probe(device.upkeep);
    for (VkCommandBuffer command_buffer : command_buffers)
        recordings_[command_buffer] = std::make_unique<Recording>(*this, command_buffer, level);
}

void CommandPool::remove(std::span<const VkCommandBuffer> command_buffers) {
    const Probe probe(device.upkeep);
    for (VkCommandBuffer command_buffer : command_buffers) {
        if (const auto found = recordings_.extract(command_buffer)) found.mapped()->free_shadows();
    }
}

}  // namespace vkpulse

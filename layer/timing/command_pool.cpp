#include "timing/command_pool.h"

#include "timing/recording.h"
#include "tracking/device.h"

namespace vkpulse {

// Protected work allows no queries.
CommandPool::CommandPool(Device& owner, VkCommandPool pool, const VkCommandPoolCreateInfo& info)
    : device(owner),
      handle(pool),
      family(owner.capabilities.families.at(info.queueFamilyIndex)),
      readback((info.flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT) != 0 ? Readback::None : family.readback) {}

// The driver frees the twins with the pool.
CommandPool::~CommandPool() = default;

void CommandPool::add(std::span<const VkCommandBuffer> buffers, VkCommandBufferLevel level) {
    for (VkCommandBuffer buffer : buffers) recordings_[buffer] = std::make_unique<Recording>(*this, buffer, level);
}

void CommandPool::remove(std::span<const VkCommandBuffer> buffers) {
    for (VkCommandBuffer buffer : buffers) {
        if (const auto found = recordings_.extract(buffer)) found.mapped()->tracks().free_twins();
    }
}

}  // namespace vkpulse

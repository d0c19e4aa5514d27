// One of the program's command pools. The program synchronises its use, so it needs no lock.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "loader/capabilities.h"

namespace vkpulse {

class Device;
class Recording;

class CommandPool {
  public:
    CommandPool(Device& owner, VkCommandPool pool, const VkCommandPoolCreateInfo& info);
    ~CommandPool();
    CommandPool(const CommandPool&) = delete;
    CommandPool& operator=(const CommandPool&) = delete;

    void add(std::span<const VkCommandBuffer> buffers, VkCommandBufferLevel level);
    void remove(std::span<const VkCommandBuffer> buffers);

    // Twins come from a pool of their own. Recorded side by side from one pool, the program's buffer would be left in
    // scattered pieces, which makes each submit of it slower. Null if the driver has none to give.
    VkCommandBuffer allocate_twin(VkCommandBufferLevel level);
    void free_twins(std::span<const VkCommandBuffer> twins) const;
    // For one that was given up or abandoned, perhaps in the middle of a pass, and so cannot be ended.
    void free_unfinished_twin(VkCommandBuffer twin) const;

    VkResult reset(VkCommandPoolResetFlags flags);
    void trim(VkCommandPoolTrimFlags flags) const;

    Device& device;
    const VkCommandPool handle;
    const Family& family;
    const bool left_alone;  // Its buffers get no twins and no timestamps.
    const Readback readback;

  private:
    VkCommandPoolCreateInfo twin_info_;
    VkCommandPool twins_ = VK_NULL_HANDLE;
    std::unordered_map<VkCommandBuffer, std::unique_ptr<Recording>> recordings_;
};

}  // namespace vkpulse

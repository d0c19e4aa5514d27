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

    Device& device;
    const VkCommandPool handle;
    const Family& family;
    const Readback readback;

  private:
    std::unordered_map<VkCommandBuffer, std::unique_ptr<Recording>> recordings_;
};

}  // namespace vkpulse

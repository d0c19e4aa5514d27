// One of the program's command pools. The program synchronises its use, so it needs no lock.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "api/capabilities.h"
#include "shadow/shadows.h"

namespace vkpulse {

class Device;
class Recording;

class CommandPool {
  public:
    CommandPool(Device& owner, VkCommandPool pool, const VkCommandPoolCreateInfo& info);
    ~CommandPool();
    CommandPool(const CommandPool&) = delete;
    CommandPool& operator=(const CommandPool&) = delete;

    void add(std::span<const VkCommandBuffer> command_buffers, VkCommandBufferLevel level);
    void remove(std::span<const VkCommandBuffer> command_buffers);

    VkResult reset(VkCommandPoolResetFlags flags);
    void trim(VkCommandPoolTrimFlags flags) const;

    Device& device;
    const VkCommandPool handle;
    const Family& family;
    const bool is_protected;
    const bool left_alone;  // Its command buffers get no shadows and no timestamps.
    const Readback readback;

  private:
    std::unordered_map<VkCommandBuffer, std::unique_ptr<Recording>> recordings_;

  public:
    ShadowPool shadows;  // Last, so that shadows are destroyed before what they use.
};

}  // namespace vkpulse

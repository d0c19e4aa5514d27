// Shadow command buffers: further recordings of what the program records, with additions of the layer's, that may be
// submitted in the original's place. The program synchronises the use of its pool, so none of this needs a lock.
#pragma once

#include <array>
#include <span>

#include "api/device_table.h"

namespace vkpulse {

// One of the command buffers that receive a recording: the program's own, or a shadow.
struct Version {
    VkCommandBuffer handle = VK_NULL_HANDLE;
    bool usable = true;     // False once it lacks a command of the program's. It then gets none of the layer's.
    bool budgeted = false;  // The timing budget pays for recording it.
};

// A command buffer for the layer's own use, or null.
VkCommandBuffer allocate_command_buffer(const DeviceTable& next, VkDevice device, VkCommandPool pool,
                                        VkCommandBufferLevel level);

// Shadows come from a pool of their own. Recorded side by side from one pool, the program's command buffer would be
// left in scattered pieces, which makes each submit of it slower.
class ShadowPool {
  public:
    ShadowPool(const DeviceTable& table, VkDevice device, const VkCommandPoolCreateInfo& programs);
    ~ShadowPool();
    ShadowPool(const ShadowPool&) = delete;
    ShadowPool& operator=(const ShadowPool&) = delete;

    // Null if the driver has none to give.
    VkCommandBuffer allocate(VkCommandBufferLevel level);
    void free(std::span<VkCommandBuffer> handles) const;

    // Null until the first shadow is allocated.
    [[nodiscard]] VkCommandPool handle() const { return handle_; }

    const DeviceTable& next;

  private:
    VkDevice device_;
    VkCommandPoolCreateInfo info_;
    VkCommandPool handle_ = VK_NULL_HANDLE;
};

// The shadows of one command buffer. Whoever begins one owns its Version, which must stay in place until `clear`,
// `reset` or `free`. The handles are kept for the next recording.
class Shadows {
  public:
    Shadows(ShadowPool& pool, VkCommandBufferLevel level) : pool_(pool), level_(level) {}

    // False if the driver has no resources for it.
    bool begin(Version& shadow, const VkCommandBufferBeginInfo& info);
    // Takes the latest `begin` back.
    void drop_last() { pool_.free({&handles_[--count_], 1}); }
    // One that is no longer usable is freed instead.
    VkResult end(Version& shadow);

    // After a command that they did not get.
    void abandon();
    // The program has given its recording up without ending it.
    void free_unfinished();

    void clear() { count_ = 0; }
    // False if the driver failed; they then have to be freed.
    bool reset(VkCommandBufferResetFlags flags);
    void free();

    [[nodiscard]] std::span<Version* const> all() const { return {begun_.data(), count_}; }

  private:
    static constexpr size_t kMost = 8;

    void free_unfinished(Version& shadow);

    size_t count_ = 0;
    std::array<Version*, kMost> begun_{};
    std::array<VkCommandBuffer, kMost> handles_{};
    ShadowPool& pool_;
    VkCommandBufferLevel level_;
};

}  // namespace vkpulse

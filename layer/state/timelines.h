// Tells whether a device's work can end without more help from the program. Until then, to wait for it is to deadlock.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "api/device_table.h"
#include "common/mutex.h"

namespace vkpulse {

class Timelines {
  public:
    void add(VkSemaphore semaphore, const VkSemaphoreCreateInfo& info);
    void remove(VkSemaphore semaphore);

    void submitted(VkQueue queue, const VkSubmitInfo& batch);
    void submitted(VkQueue queue, const VkSubmitInfo2& batch);

    // Whether some batch waits for a value that neither the host has set nor any batch that can run will.
    bool may_block(const DeviceTable& next, VkDevice device);

    // Whether it would, once these are submitted too.
    template <typename Info>
    bool would_block(const DeviceTable& next, VkDevice device, VkQueue queue, std::span<const Info> batches) {
        const std::scoped_lock lock(mutex_);
        Timelines later;
        later.assured_ = assured_;
        later.held_up_ = held_up_;
        for (const Info& batch : batches) later.submitted(queue, batch);
        return later.may_block(next, device);
    }

  private:
    using Values = std::map<VkSemaphore, uint64_t>;

    struct Step {
        Values waits;
        Values signals;
    };

    void push(VkQueue queue, Step step);
    void advance();

    Mutex mutex_;
    Values assured_;  // For each timeline semaphore, a value that it is sure to reach.
    std::map<VkQueue, std::deque<Step>> held_up_;
};

}  // namespace vkpulse

// Tells whether a device's work can end without more help from the program. Until then, to wait for it is to deadlock.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "api/device_table.h"
#include "common/mutex.h"

namespace vkpulse {

class Timelines {
  public:
    void add(VkSemaphore semaphore);
    void remove(VkSemaphore semaphore);

    void submitted(VkQueue queue, const VkSubmitInfo& batch);
    void submitted(VkQueue queue, const VkSubmitInfo2& batch);

    // Whether some batch waits for a value that neither the host has set nor any batch that can run will.
    bool may_block(const DeviceTable& next, VkDevice device);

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

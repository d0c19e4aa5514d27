// A device's part in swapping shaders: it decides which submits run stand-ins, and harvests their trials.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "swap/twins.h"

namespace vkpulse {

class Swaps {
  public:
    explicit Swaps(Device& device);

    // Counts a recording's submit. Returns the twin to run in its place, or null.
    VkCommandBuffer plan(SwapTwins& twins, uint32_t queue, uint32_t serial);

    // The driver refused the queue's batches after this one.
    void withdraw_after(uint32_t queue, uint32_t serial);

    // Never waits.
    void harvest();

    [[nodiscard]] bool has_pending() const { return pending_count_ > 0; }

    Recipes recipes;
    Cast cast;

  private:
    struct Pending {
        std::shared_ptr<Trial> trial;
        std::shared_ptr<SwapOrder> order;  // Null if nobody wants the result.
        uint64_t execution;
        uint32_t serial;
    };

    Device& device_;
    Mutex mutex_;
    std::deque<Pending> pending_;
    std::atomic<size_t> pending_count_ = 0;
    uint32_t queue_ = 0;  // Counters are shared, so trials are pending on only one queue at a time.
};

}  // namespace vkpulse

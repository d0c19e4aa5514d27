// Looks out for one of the chosen executions to take longer than a limit. Any thread that harvests may call it.
#pragma once

#include <compare>
#include <cstdint>
#include <mutex>
#include <set>

#include "common/mutex.h"

namespace vkpulse {

class Stopwatch {
  public:
    struct Execution {
        uint32_t queue;
        uint32_t serial;
        uint32_t step;  // Of its batch.

        auto operator<=>(const Execution&) const = default;
    };

    void restart(int64_t limit) {
        const std::scoped_lock lock(mutex_);
        expected_.clear();
        limit_ = limit;
        slow_ = 0;
    }

    void expect(Execution execution) {
        const std::scoped_lock lock(mutex_);
        // Some are never timed.
        if (expected_.size() == kMostExpected) expected_.erase(expected_.begin());
        expected_.insert(execution);
    }

    void timed(Execution execution, int64_t duration) {
        const std::scoped_lock lock(mutex_);
        if (expected_.erase(execution) > 0 && duration > limit_ && slow_ == 0) slow_ = duration;
    }

    // The time of the first that was too slow, or 0.
    int64_t slow() {
        const std::scoped_lock lock(mutex_);
        return slow_;
    }

  private:
    static constexpr size_t kMostExpected = 1 << 18;

    Mutex mutex_;
    std::set<Execution> expected_;
    int64_t limit_ = 0;
    int64_t slow_ = 0;
};

}  // namespace vkpulse

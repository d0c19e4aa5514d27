// The timestamps of one recorded command buffer. Executions share them until their results have been read.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "core/timing/stamps.h"
#include "state/kernel.h"
#include "state/slabs.h"

namespace vkpulse {

class Queue;

struct RecordedQueries {
    Stamps stamps;
    std::vector<Lease> leases;
    std::vector<std::shared_ptr<RecordedQueries>> secondaries;
    std::vector<std::pair<Variant*, uint32_t>> timed_alone;
    uint32_t overlappable = 0;      // Works timed alone that had no barrier before them.
    uint32_t work_end = 0;          // The position after its last work.
    uint64_t* delivered = nullptr;  // Where the command buffer itself leaves its results, if it does.

    // Two queues would race on the queries. Holds are taken under the device's planning lock.
    [[nodiscard]] bool free_for(const Queue* queue) const {  // NOLINT(misc-no-recursion): secondaries nest.
        return (holds_ == 0 || holder_ == queue) && std::ranges::all_of(secondaries, [queue](const auto& inner) {
                   return inner->free_for(queue);
               });  // NOLINT(misc-no-recursion)
    }

    void hold(const Queue* queue) {  // NOLINT(misc-no-recursion)
        holder_ = queue;
        ++holds_;
        for (const auto& inner : secondaries) inner->hold(queue);
    }

    void release() {  // NOLINT(misc-no-recursion)
        for (const auto& inner : secondaries) inner->release();
        --holds_;
    }

    // Keeps its memory for the next recording. False while an execution has yet to be read.
    bool clear_unless_held() {
        if (holds_ > 0) return false;
        stamps.clear();
        leases.clear();
        secondaries.clear();
        timed_alone.clear();
        overlappable = work_end = 0;
        delivered = nullptr;
        return true;
    }

  private:
    std::atomic<uint32_t> holds_ = 0;
    const Queue* holder_ = nullptr;
};

}  // namespace vkpulse

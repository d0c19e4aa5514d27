// What the layer believes that its own work costs on one device, in nanoseconds.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace vkpulse {

class Costs {
  public:
    // Rough prices from an H200; those of counting are from an H100's host.
    static constexpr int64_t kStamp = 1600;
    static constexpr int64_t kCountedBatch = 700;
    static constexpr int64_t kCountedStep = 20;
    static constexpr int64_t kShadowCommand = 300;

    explicit Costs(bool overlaps_work)
        : timed_batch(overlaps_work ? 25000 : 4000),
          lost_overlap_(overlaps_work ? kFirstGuessOfLostOverlap : 0),
          overlaps_work_(overlaps_work) {}

    [[nodiscard]] int64_t stamps(size_t count) const {
        return static_cast<int64_t>(count) * stamp_.load(std::memory_order_relaxed);
    }

    // For work that the program lets overlap with the work before it.
    [[nodiscard]] int64_t lost_overlap(size_t works) const {
        return static_cast<int64_t>(works) * lost_overlap_.load(std::memory_order_relaxed);
    }

    // From two timestamps with nothing between them. One preempted pair must not stop all sampling.
    void learn_stamp(int64_t gap) {
        stamp_.store(((7 * stamp_) + std::clamp<int64_t>(gap, kStamp, 4 * stamp_)) / 8, std::memory_order_relaxed);
    }

    // Returns what is to be charged.
    int64_t learn_lost_overlap(int64_t lost, size_t works) {
        if (!overlaps_work_ || works == 0) return 0;
        lost_overlap_ = (lost_overlap_ + (3 * lost / static_cast<int64_t>(works))) / 4;
        return lost;
    }

    void end_call() {
        const int64_t upkeep = std::exchange(upkeep_of_call, 0) + kCountedBatch;
        unpaid_upkeep += upkeep;
        unreported_upkeep += upkeep;
    }

    // The layer's own command buffers around a batch, and the copying of its results.
    const int64_t timed_batch;

    // What counting and shadows have cost. The first two belong to the device's planning lock.
    int64_t upkeep_of_call = 0;
    int64_t unpaid_upkeep = 0;
    std::atomic<int64_t> unreported_upkeep = 0;

  private:
    static constexpr int64_t kFirstGuessOfLostOverlap = 5000;

    std::atomic<int64_t> stamp_ = kStamp;
    std::atomic<int64_t> lost_overlap_;
    bool overlaps_work_;
};

}  // namespace vkpulse

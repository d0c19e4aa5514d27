// Learns what samples cost a program, by how much longer it waits for the same work with them than without.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/hash.h"
#include "core/timing/costs.h"

namespace vkpulse {

// Of hashes that are well mixed already.
constexpr uint64_t chained(uint64_t earlier, uint64_t later) {
    return (earlier * kGoldenRatio) + later;
}

// Submit calls, from one on an idle queue until the program has seen them all end.
struct Stretch {
    int64_t began = 0;
    uint64_t key = 0;  // Of their command lists.
    int64_t planning_time = 0;
    uint32_t serial = 0;  // Of the last batch.
    uint32_t samples = 0;
    uint32_t stamps = 0;
    bool comparable = false;  // Nothing but timestamps changes how long it takes.

    void append(const Stretch& later) {
        key = chained(key, later.key);
        planning_time += later.planning_time;
        serial = later.serial;
        samples += later.samples;
        stamps += later.stamps;
        comparable &= later.comparable;
    }
};

// Those of one queue.
class Turnarounds {
  public:
    void learn(const Stretch& stretch, int64_t ended, Costs& costs);

  private:
    // For the way in which this work is timed most often, which is mostly not at all. Votes find that way.
    struct Usual {
        uint64_t key = 0;
        int64_t mean = 0;
        int64_t deviation = 0;
        uint32_t samples = 0;
        uint32_t stamps = 0;
        int32_t count = 0;
        int32_t votes = 0;
    };

    std::array<Usual, 32> usual_;
};

// Where timestamps are CPU jobs, as on V3DV, their price shows in the time that one queue's submit calls take.
class SubmitTimes {
  public:
    // Returns what an earlier call has turned out to cost beyond its price.
    int64_t learn(const Stretch& call, int64_t returned, Costs& costs) {
        const int64_t took = returned - call.began - call.planning_time;
        if (call.samples > 0) return learn_timed(call, took, costs);
        // Some programs block in one call of each frame, so the slowest recent one is what counts as usual.
        usual_ = std::max(took, usual_ - (usual_ / kCallsRemembered));
        if (untimed_calls_ < kCallsRemembered) compare_again(costs);
        return 0;
    }

  private:
    static constexpr int64_t kCallsRemembered = 64;

    int64_t learn_timed(const Stretch& call, int64_t took, Costs& costs);
    void compare_again(Costs& costs);

    int64_t usual_ = 0;
    int64_t untimed_calls_ = 0;
    int64_t latest_ = 0;  // Of the latest timed call, less the price of its batches.
    uint32_t latest_stamps_ = 0;
    uint32_t large_calls_ = 0;  // Those with many timestamps, up to two.
};

}  // namespace vkpulse

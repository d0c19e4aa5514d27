// The CPU time that the layer takes of the program's threads, beside that of samples.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "common/system.h"

namespace vkpulse {

// That of one device.
class Upkeep {
  public:
    // Under the device's planning lock.
    void add_to_call(int64_t cost) { of_call_ += cost; }
    void end_call() {
        int64_t cost = std::exchange(of_call_, 0);
        if (probed_.load(std::memory_order_relaxed) != 0) cost += probed_.exchange(0);
        if (cost == 0) return;
        unpaid += cost;
        unreported += cost;
    }

    int64_t unpaid = 0;  // Under that lock too.
    std::atomic<int64_t> unreported = 0;

  private:
    friend class Probe;

    int64_t of_call_ = 0;
    std::atomic<int64_t> probed_ = 0;
};

// Adds the time of its scope to the upkeep. A rare call finds the caches cold and takes many times as long as a
// frequent one, so each is measured. Of frequent ones, which the clock would slow, a few stand for the others.
class Probe {
  public:
    // The clock is read in line: code that seldom runs is not in the caches, and fetching it would be measured too.
    explicit Probe(Upkeep& upkeep) {
        if (--thread.calls_until_probe != 0) return;
        upkeep_ = &upkeep;
        prepare();
        began_ = now_ns();
    }
    ~Probe() {
        if (upkeep_ != nullptr) add(now_ns());
    }
    Probe(const Probe&) = delete;
    Probe& operator=(const Probe&) = delete;

    // From this thread's probe: what a sample pays for, or the program would have spent anyway.
    static void leave_out(int64_t time) { thread.left_out += time; }

    template <typename Call>
    static auto leaving_out(const Call& call) {
        if (thread.calls_until_probe > 0) return call();
        const int64_t began = now_ns();
        const auto result = call();
        leave_out(now_ns() - began + thread.clock_time);
        return result;
    }

  private:
    struct Thread {
        int32_t calls_until_probe;  // Not above 0 during one, so that none begins inside it.
        int32_t stands_for;
        int64_t left_out;
        int64_t paid_until;
        int64_t clock_time;  // The shortest that reading it took.
    };

    static void prepare();
    void add(int64_t now);

    static constinit inline thread_local Thread thread{1, 1, 0, 0, INT64_MAX};
    Upkeep* upkeep_ = nullptr;
    int64_t began_ = 0;
};

}  // namespace vkpulse

// Follows a queue's batches from their submit until the program has seen them end, and harvests their samples.
// Submits, waits and the polling thread all use it; it never waits for the GPU.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "core/timing/sample.h"
#include "core/timing/turnarounds.h"

namespace vkpulse {

// A fence, or a timeline semaphore at a value.
struct Signal {
    VkObjectType type;
    uint64_t handle;
    uint64_t value = 0;
};

// The program's call that reported it.
struct Sighting {
    int64_t began;
    int64_t ended;
};

class InFlight {
  public:
    InFlight(Device& device, uint32_t queue) : device_(device), stream_(device.stream), queue_(queue) {}

    // All of a call's samples and signals are added before the driver gets it: a waiter may return at once.
    void add(std::unique_ptr<Sample> sample);
    void add(Signal signal, uint32_t serial);
    // The last of them. The fence may be null.
    void add(const Stretch& call, VkFence fence);

    // The driver refused the batches after this one.
    void withdraw_signals_after(uint32_t serial);
    void withdraw_samples_after(uint32_t serial);

    // A lost device may report success for work that never ran, and leave anything in memory.
    void stop_believing();

    void harvest() {
        if (unharvested_ > 0) lock_and_harvest();
    }

    void signalled(Signal signal, Sighting sighting);
    void seen(uint32_t serial, Sighting sighting);

    // The layer's own fence has passed this batch.
    void retire(uint32_t serial);

    // A sample whose command buffers the driver is done with, or null.
    std::unique_ptr<Sample> reusable();
    void give_back(std::unique_ptr<Sample> unused);

    [[nodiscard]] size_t unretired() const { return unretired_; }
    [[nodiscard]] size_t unharvested() const { return unharvested_; }

  private:
    struct PendingSignal {
        Signal signal;
        uint32_t serial;
    };

    void seen_locked(uint32_t serial, Sighting sighting);
    void add_locked(Signal signal, uint32_t serial);
    void lock_and_harvest();
    void harvest_locked();

    Device& device_;
    Stream& stream_;
    uint32_t queue_;

    Mutex mutex_;
    std::deque<std::unique_ptr<Sample>> samples_;  // The harvested ones, then the others.
    std::vector<std::unique_ptr<Sample>> reusable_;
    std::deque<PendingSignal> signals_;
    std::atomic<size_t> unretired_ = 0;
    std::atomic<size_t> unharvested_ = 0;
    uint32_t seen_ = 0;
    uint32_t ended_ = 0;
    bool believes_ = true;
    Stretch stretch_;
    Turnarounds turnarounds_;
    std::string scratch_;
};

}  // namespace vkpulse

// How many timestamps a new command buffer will get, for programs that take a new command buffer for every recording.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace vkpulse {

// A guess that is too high ties up queries for the command buffer's life, so it takes two like recordings, and stays
// small.
class StampForecast {
  public:
    // Zero if there is no telling.
    [[nodiscard]] uint32_t expected() const { return expected_.load(std::memory_order_relaxed); }

    void recorded(uint32_t stamps) {
        const bool again = latest_.load(std::memory_order_relaxed) == stamps;
        const uint32_t expected = again ? std::min(stamps, kMost) : 0;
        // Recording threads share this, so a steady program writes nothing.
        if (!again) latest_.store(stamps, std::memory_order_relaxed);
        if (expected != this->expected()) expected_.store(expected, std::memory_order_relaxed);
    }

  private:
    static constexpr uint32_t kMost = 128;

    std::atomic<uint32_t> latest_ = 0;
    std::atomic<uint32_t> expected_ = 0;
};

}  // namespace vkpulse

// Learns whether a program that does not say ONE_TIME_SUBMIT submits its recordings once all the same.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace vkpulse {

// What became of the recording that a command buffer held before.
enum class History : uint8_t { Fresh, UsedOnce, Reused };

class ReuseForecast {
  public:
    [[nodiscard]] bool expects_single_use(History history) const {
        return history != History::Reused && evidence(history).load(std::memory_order_relaxed) >= kConvinced;
    }

    // Uploads weigh little: programs make many of them before they record the command buffer that they keep.
    void used_once(History history, bool ran_shaders, uint32_t steps) {
        if (history == History::Reused || expects_single_use(history)) return;
        evidence(history) += ran_shaders ? kPerRecording + std::min(steps / 8, kConvinced / 2) : 1;
    }

    void reused_unexpectedly(History history) { evidence(history) = 0; }

    // A new kernel often comes with a new command buffer to keep.
    void doubt() {
        for (auto& each : evidence_) each = std::min<uint32_t>(each, kConvinced - (2 * kPerRecording));
    }

  private:
    static constexpr uint32_t kConvinced = 256;
    static constexpr uint32_t kPerRecording = 32;

    [[nodiscard]] std::atomic<uint32_t>& evidence(History history) const {
        return evidence_[history == History::Fresh ? 0 : 1];
    }

    mutable std::array<std::atomic<uint32_t>, 2> evidence_{};
};

}  // namespace vkpulse

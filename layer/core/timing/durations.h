// How long the batches took that were timed whole. Such a sample narrows the shares in proportion to the time that it
// stands for, so short batches get fewer where there are long ones too. Samples with timestamps inside keep an even
// chance, since the report pools them across batches. It takes no lock: a race only changes a chance.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace vkpulse {

class Durations {
  public:
    // For Budget. Batches of like length all get 1, and so does an unknown one.
    [[nodiscard]] float weight(uint64_t key) const {
        const Entry& entry = entries_[key % entries_.size()];
        if (entry.tag.load(std::memory_order_relaxed) != tag_of(key)) return 1;
        const float part = entry.mean.load(std::memory_order_relaxed) / longest_.load(std::memory_order_relaxed);
        return std::clamp(kAlike * part, kLeastWeight, 1.0F);
    }

    void learn(uint64_t key, int64_t duration) {
        Entry& entry = entries_[key % entries_.size()];
        float mean = std::max(static_cast<float>(duration), 1.0F);
        // One slow execution must not draw all samples to its batch.
        if (const float before = entry.mean; entry.tag.exchange(tag_of(key)) == tag_of(key))
            mean = ((3 * before) + std::min(mean, kAlike * before)) / 4;
        entry.mean = mean;
        longest_ = std::max(mean, kFading * longest_);
    }

  private:
    static constexpr float kAlike = 4;
    static constexpr float kLeastWeight = 1.0F / 64;
    static constexpr float kFading = 0.999F;

    static uint32_t tag_of(uint64_t key) { return static_cast<uint32_t>(key >> 32) | 1; }

    struct Entry {
        std::atomic<uint32_t> tag = 0;
        std::atomic<float> mean = 1;
    };

    std::array<Entry, 256> entries_;
    std::atomic<float> longest_ = 1;
};

}  // namespace vkpulse

// What the layer's own work costs on one device, in nanoseconds. Prices start at those of an H200 and an H100's host,
// and follow what is measured. Nothing here takes a lock: a race loses one measurement.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace vkpulse {

// It stays within bounds, and no single measurement moves it by more than 3/8.
class Price {
  public:
    static constexpr int64_t kLargestRise = 256;
    static constexpr float kGain = 1.0F / 8;
    static constexpr float kLargestError = 3;

    Price(int64_t start, int64_t least)
        : value_(static_cast<float>(start)),
          least_(static_cast<float>(least)),
          most_(static_cast<float>(kLargestRise * start)) {}

    operator int64_t() const { return static_cast<int64_t>(value_.load(std::memory_order_relaxed)); }

    void learn(int64_t measured);
    // `error` is relative to the price.
    void correct(float error);

  private:
    std::atomic<float> value_;
    float least_;
    float most_;
};

// For a price that shows plainly in each measurement, and has to be known soon: the lower median of the latest four.
// It is 0 before the first.
class RecentMedian {
  public:
    operator int64_t() const { return value_.load(std::memory_order_relaxed); }

    [[nodiscard]] uint32_t count() const { return count_.load(std::memory_order_relaxed); }

    void learn(int64_t measured);
    // It is known to be no more than this.
    void limit(int64_t most);

  private:
    std::array<std::atomic<int32_t>, 4> recent_{};
    std::atomic<uint32_t> count_ = 0;
    std::atomic<int32_t> value_ = 0;
};

class Costs {
  public:
    static constexpr int64_t kStamp = 1600;
    static constexpr size_t kStampsOfShortestRun = 64;
    // A command that is only counted, without its lookup. It is too short to be measured.
    static constexpr int64_t kCountedStep = 10;

    explicit Costs(bool is_gpu);

    [[nodiscard]] int64_t stamps(size_t count) const {
        return static_cast<int64_t>(count) * std::max<int64_t>(running_stamp(), stamp_in_recording);
    }

    // What the opening credit pays.
    [[nodiscard]] int64_t opening_stamps(size_t count) const {
        const size_t first = std::min(count, stamps_left_at_first_price());
        return (static_cast<int64_t>(first) * kStamp) + stamps(count - first);
    }
    [[nodiscard]] int64_t opening_batch() const {
        return stamps_left_at_first_price() > 0 ? first_batch_price() : timed_batch;
    }
    void note_opening_stamps(size_t count) { opening_stamps_ += count; }

    // For work that the program lets overlap with the work before it.
    [[nodiscard]] int64_t lost_overlap(size_t works) const {
        return static_cast<int64_t>(works) * lost_overlap_.load(std::memory_order_relaxed);
    }

    // What a sample costs beyond as many timestamps at their first price.
    [[nodiscard]] int64_t surcharge(size_t count, size_t overlappable) const {
        return (is_gpu_ ? stamps(count) - (static_cast<int64_t>(count) * kStamp) : 0) + lost_overlap(overlappable);
    }
    [[nodiscard]] bool has_measured_stamps() const { return stamp_in_submit.count() > 2; }

    // Work with this many more samples and timestamps took `extra` longer. `noise` is how much that varies anyway.
    void learn_from_like_work(int64_t extra, int64_t noise, int64_t samples, int64_t stamp_count);

    // Returns what is to be charged.
    int64_t learn_lost_overlap(int64_t lost, size_t works);

    // A timestamp's price is at least each of these: the shortest span of a sample that has two with nothing between
    // them, and the driver's CPU time for one.
    RecentMedian stamp_gap;
    RecentMedian stamp_in_recording;
    RecentMedian stamp_in_submit;

    // The layer's own command buffers around a batch, and the copying of its results.
    Price timed_batch;
    // Finding the variant of a dispatch that does not repeat the one before.
    Price lookup{15, 5};
    Price shadow_command{300, 50};

  private:
    static constexpr int64_t kBatchOnGpu = 25000;
    static constexpr int64_t kBatchOnCpu = 4000;
    static constexpr int64_t kFirstGuessOfLostOverlap = 20000;

    // A run of a few dispatches is timed in full whatever that costs. On a CPU driver, where timestamps are slow and
    // speed means little, so is one that would be on a GPU.
    [[nodiscard]] size_t stamps_left_at_first_price() const {
        return is_gpu_ ? kStampsOfShortestRun - std::min(opening_stamps_.load(), kStampsOfShortestRun) : SIZE_MAX;
    }
    [[nodiscard]] int64_t first_batch_price() const { return is_gpu_ ? kBatchOnGpu : kBatchOnCpu; }
    [[nodiscard]] int64_t running_stamp() const { return std::max<int64_t>({stamp_, stamp_gap, stamp_in_submit}); }

    Price stamp_{kStamp, kStamp / 2};
    std::atomic<size_t> opening_stamps_ = 0;
    std::atomic<int64_t> lost_overlap_;
    bool is_gpu_;
};

}  // namespace vkpulse

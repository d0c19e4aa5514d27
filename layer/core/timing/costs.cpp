#include "core/timing/costs.h"

#include <cmath>

namespace vkpulse {

void Price::learn(int64_t measured) {
    correct((static_cast<float>(measured) / value_.load(std::memory_order_relaxed)) - 1);
}

void Price::correct(float error) {
    const float factor = 1 + (kGain * std::clamp(error, -kLargestError, kLargestError));
    value_.store(std::clamp(value_.load(std::memory_order_relaxed) * factor, least_, most_), std::memory_order_relaxed);
}

void RecentMedian::learn(int64_t measured) {
    const uint32_t index = count_++;
    recent_[index % recent_.size()] =
        static_cast<int32_t>(std::clamp<int64_t>(measured, 0, Price::kLargestRise * Costs::kStamp));
    std::array<int32_t, 4> sorted{};
    const size_t known = std::min<size_t>(index, sorted.size() - 1) + 1;
    std::copy_n(recent_.begin(), known, sorted.begin());
    // Those not yet known are 0, and come first.
    std::ranges::sort(sorted);
    value_ = sorted[sorted.size() - known + ((known - 1) / 2)];
}

void RecentMedian::limit(int64_t most) {
    if (most >= value_) return;
    value_ = static_cast<int32_t>(std::max<int64_t>(most, 0));
    for (std::atomic<int32_t>& each : recent_) each = std::min<int32_t>(each, value_);
}

Costs::Costs(bool is_gpu)
    : timed_batch(is_gpu ? kBatchOnGpu : kBatchOnCpu, (is_gpu ? kBatchOnGpu : kBatchOnCpu) / 2),
      lost_overlap_(is_gpu ? kFirstGuessOfLostOverlap : 0),
      is_gpu_(is_gpu) {
    // A driver's first calls are slow, so these two need a second measurement.
    stamp_in_recording.learn(0);
    stamp_in_submit.learn(0);
}

// The error is divided between the two prices by their parts in the forecast, and counts for less the more noise there
// is. It is clipped alike on both sides, so that noise does not push the prices one way.
void Costs::learn_from_like_work(int64_t extra, int64_t noise, int64_t samples, int64_t stamp_count) {
    const auto of_stamps = static_cast<float>(running_stamp() * stamp_count);
    const float forecast = of_stamps + static_cast<float>(timed_batch * samples);
    const float spread = std::hypot(forecast, static_cast<float>(noise));
    const float deviations =
        std::clamp((static_cast<float>(extra) - forecast) / spread, -Price::kLargestError, Price::kLargestError);
    const float error = deviations * forecast / spread;
    stamp_.correct(error * of_stamps / forecast);
    timed_batch.correct(error * (1 - (of_stamps / forecast)));
}

int64_t Costs::learn_lost_overlap(int64_t lost, size_t works) {
    if (!is_gpu_ || works == 0) return 0;
    lost_overlap_ = (lost_overlap_ + (3 * lost / static_cast<int64_t>(works))) / 4;
    return lost;
}

}  // namespace vkpulse

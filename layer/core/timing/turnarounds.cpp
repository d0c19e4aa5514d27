#include "core/timing/turnarounds.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace vkpulse {
namespace {

constexpr int32_t kTurnaroundsRemembered = 8;
constexpr int64_t kMostDeviations = 4;

// With under half of them, the usual time is too old: a program that has changed would pass for a change of price.
constexpr int32_t kMostVotes = 8;

// With fewer, a call that is slow for another reason would make each look dear.
constexpr uint32_t kFewestStampsAlone = 32;

// With this many, a second measurement would cost more than doubting the first is worth.
constexpr uint32_t kStampsThatConvince = 512;

}  // namespace

void Turnarounds::learn(const Stretch& stretch, int64_t ended, Costs& costs) {
    if (!stretch.comparable) return;
    const int64_t took = ended - stretch.began - stretch.planning_time;
    Usual& usual = usual_[stretch.key % usual_.size()];
    if (usual.key != stretch.key || usual.votes == 0) {
        usual = {stretch.key, took, took / 4, stretch.samples, stretch.stamps, 1, kMostVotes / 2};
    } else if (usual.stamps == stretch.stamps) {
        const int64_t limit = kMostDeviations * (usual.deviation + 1);
        const int64_t error = std::clamp(took - usual.mean, -limit, limit);
        usual.mean += error / kTurnaroundsRemembered;
        usual.deviation += (std::abs(error) - usual.deviation) / kTurnaroundsRemembered;
        usual.count = std::min(usual.count + 1, kTurnaroundsRemembered);
        usual.votes = std::min(usual.votes + 2, kMostVotes);
    } else if (--usual.votes >= kMostVotes / 2 && usual.count == kTurnaroundsRemembered) {
        const int64_t sign = stretch.stamps > usual.stamps ? 1 : -1;
        const int64_t samples = sign * (int64_t{stretch.samples} - usual.samples);
        if (samples < 0) return;
        costs.learn_from_like_work(sign * (took - usual.mean), 2 * usual.deviation, samples,
                                   sign * (int64_t{stretch.stamps} - usual.stamps));
    }
}

int64_t SubmitTimes::learn_timed(const Stretch& call, int64_t took, Costs& costs) {
    if (call.stamps == 0) return 0;
    costs.stamp_in_submit.limit(took / call.stamps);
    // In a small call, an error in the price of its batches weighs too much to overrule large ones.
    const bool is_large = call.stamps >= kFewestStampsAlone * call.samples;
    if (!is_large && (untimed_calls_ < kCallsRemembered || large_calls_ == 2)) return 0;
    large_calls_ = std::min(large_calls_ + (is_large ? 1 : 0), 2U);

    const int64_t earlier = std::exchange(latest_, took - (call.samples * costs.timed_batch)) - usual_;
    const uint32_t earlier_stamps = std::exchange(latest_stamps_, call.stamps);
    const int64_t priced_at = costs.stamps(earlier_stamps);
    const int64_t price = (latest_ - usual_) / latest_stamps_;
    costs.stamp_in_submit.learn(price);
    if (earlier_stamps == 0 && call.stamps >= kStampsThatConvince) costs.stamp_in_submit.learn(price);
    // A rise takes two measurements, so the first of them was charged the old price.
    return std::max<int64_t>(std::min(earlier, costs.stamps(earlier_stamps)) - priced_at, 0);
}

// The first timed calls had nothing to be compared with.
void SubmitTimes::compare_again(Costs& costs) {
    ++untimed_calls_;
    if (latest_stamps_ > 0) costs.stamp_in_submit.limit((latest_ - usual_) / latest_stamps_);
}

}  // namespace vkpulse

#include "core/timing/upkeep.h"

#include <algorithm>

namespace vkpulse {
namespace {

// A probe takes about 0.2 µs. A thread earns one in this time, and can save a few.
constexpr int64_t kTimePerProbe = 500'000;
constexpr int64_t kProbesSaved = 32;
// Without savings, the next is up to this many calls away. Chance keeps it out of step with the program.
constexpr double kMostCallsPerProbe = 128;

// Beyond these, the thread was held up, or the call was unlike those that it stands for.
constexpr int64_t kLongestCall = 2'000'000;
constexpr int64_t kLongestFrequentCall = 20'000;

}  // namespace

void Probe::prepare() {
    const int64_t before = now_ns();
    thread.left_out = thread.clock_time = std::min(thread.clock_time, now_ns() - before);
}

void Probe::add(int64_t now) {
    const int64_t time = std::clamp<int64_t>(now - began_ - thread.left_out, 0, kLongestCall);
    upkeep_->probed_ += time + ((thread.stands_for - 1) * std::min(time, kLongestFrequentCall));

    thread.paid_until = std::max(thread.paid_until, now - (kProbesSaved * kTimePerProbe)) + kTimePerProbe;
    const int32_t skipped = thread.paid_until > now ? static_cast<int32_t>(random_fraction() * kMostCallsPerProbe) : 0;
    thread.calls_until_probe = thread.stands_for = 1 + skipped;
}

}  // namespace vkpulse

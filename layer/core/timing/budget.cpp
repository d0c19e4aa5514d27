#include "core/timing/budget.h"

#include <algorithm>

#include "common/system.h"

namespace vkpulse {
namespace {

constexpr int64_t kOpeningCredit = 10'000'000;
constexpr int64_t kSmallestSavings = 1'000'000;
constexpr int64_t kFirstGuess = 20'000;

// Counts must be exact whatever they cost, and times must still be sampled.
constexpr double kLargestShareOfCounting = 0.8;

// A busy phase must not thin out the samples of the calm one after it for long.
constexpr int64_t kLargestDebt = 1'000'000;

// A sample is certain only once the credit covers this many.
constexpr int64_t kSamplesSaved = 4;

// A gap can be measured only between two timed submits.
constexpr int kBurst = 4;

// Timing work alone keeps it from overlapping, so it stays rare even when it is cheap.
constexpr double kLargestShareOfEach = 0.125;

// Spending the moment that the credit suffices would always pick what follows the longest pause, and so lock on to
// a periodic program. A chance that rises with the credit treats every phase alike.
bool draw(int64_t credit, int64_t price) {
    return credit > 0 && random_fraction() * static_cast<double>(kSamplesSaved * price) < static_cast<double>(credit);
}

}  // namespace

// The shares leave a fifth for what the prices miss.
Budget::Budget(double rate) : rate_(rate), earned_until_(now_ns()) {
    account(SampleKind::Whole).share = 0.15;
    account(SampleKind::Barriers).share = 0.45;
    account(SampleKind::Each).share = 0.12;
    account(SampleKind::Rare).share = 0.08;
    for (Account& each : accounts_) each.price = kFirstGuess;
    account(SampleKind::Opening).spent = -kOpeningCredit;
}

void Budget::pay_out(int64_t now, int64_t& counting) {
    int64_t since = earned_until_;
    if (now <= since || !earned_until_.compare_exchange_strong(since, now)) return;
    const double income = rate_ * static_cast<double>(now - since);
    const int64_t paid = std::min(counting, static_cast<int64_t>(kLargestShareOfCounting * income));
    counting = std::min(counting - paid, kLargestDebt);
    earned_ += static_cast<int64_t>(income) - paid;
}

Choice Budget::choose() const {
    return choose({account(SampleKind::Barriers).price, account(SampleKind::Each).price});
}

Choice Budget::choose(Prices prices) const {
    if (!samples()) return {mode() == schema::TimingMode::Each ? Level::Each : Level::Barriers, SampleKind::Free};
    if (credit(SampleKind::Opening) > 0) return {Level::Each, SampleKind::Opening};
    // One such sample can cost as much as seconds of income, so it is saved for, never borrowed.
    if (draw(credit(SampleKind::Each) - prices.each, prices.each) && random_fraction() < kLargestShareOfEach) {
        return {Level::Each, SampleKind::Each};
    }
    if (draw(credit(SampleKind::Barriers), prices.barriers)) return {Level::Barriers, SampleKind::Barriers};
    return {};
}

bool Budget::time_whole(SampleKind& payer) {
    payer = SampleKind::Free;
    if (!samples()) return true;
    payer = SampleKind::Opening;
    if (credit(payer) > 0) return true;
    payer = SampleKind::Whole;
    if (burst_left_ > 0) {
        --burst_left_;
        return true;
    }
    if (!draw(credit(payer), kBurst * account(payer).price)) return false;
    burst_left_ = kBurst - 1;
    return true;
}

int64_t Budget::credit(SampleKind sample_kind) const {
    const Account& own = account(sample_kind);
    return static_cast<int64_t>(static_cast<double>(earned_.load(std::memory_order_relaxed)) * own.share) -
           own.spent.load(std::memory_order_relaxed);
}

void Budget::charge(SampleKind sample_kind, int64_t cost) {
    if (sample_kind == SampleKind::Free) return;
    Account& own = account(sample_kind);
    // What a long pause earned lapses: spent at once, it would be a stutter.
    const int64_t savings = std::max(kSmallestSavings, (kSamplesSaved + 1) * own.price);
    const int64_t lapsed = own.share > 0 ? std::max<int64_t>(credit(sample_kind) - savings, 0) : 0;
    own.spent += cost + lapsed;
}

// Prices rise at once and fall slowly, since a mix of small and large command buffers is limited by the large.
void Budget::learn_price(SampleKind sample_kind, int64_t cost) {
    if (sample_kind == SampleKind::Free) return;
    std::atomic<int64_t>& price = account(sample_kind == SampleKind::Opening ? SampleKind::Each : sample_kind).price;
    price = std::max(cost, ((3 * price) + cost) / 4);
}

}  // namespace vkpulse

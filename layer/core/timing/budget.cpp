#include "core/timing/budget.h"

#include <algorithm>

#include "common/system.h"

namespace vkpulse {
namespace {

// Only part of it is there from the start, which is 1% of a run of 0.3 s. Income refills that part with the rest, so
// a program that spends it slowly gets it all.
constexpr int64_t kOpeningCredit = 10'000'000;
constexpr int64_t kOpeningAtOnce = 3'000'000;

constexpr int64_t kPauseThatAlwaysEarns = 20'000'000;
constexpr int64_t kSmallestSavings = 250'000;
constexpr int64_t kFirstGuess = 20'000;

// Counts must be exact whatever they cost, and times must still be sampled.
constexpr double kLargestShareOfCounting = 0.8;

// The first samples narrow the intervals most. So counting takes only half at first, until that has given them the
// income of this much time.
constexpr double kAdvance = 300'000'000;

// A busy phase must not thin out the samples of the calm one after it for long.
constexpr int64_t kLargestDebt = 1'000'000;

// A sample is certain only once the credit covers this many.
constexpr int64_t kSamplesSaved = 4;

// A gap can be measured only between two timed submits.
constexpr int kBurst = 4;

// Timing work alone keeps it from overlapping, so it stays rare even when it is cheap.
constexpr double kLargestShareOfEach = 0.125;
// Below 1, or a frame's first command buffer would always get the sample.
constexpr double kHastenedShareOfEach = 0.5;

// Spending the moment that the credit suffices would always pick what follows the longest pause, and so lock on to
// a periodic program. A chance that rises with the credit treats every phase alike.
bool draw(int64_t credit, int64_t price, double weight = 1) {
    if (credit <= 0) return false;
    const double saved = static_cast<double>(credit) / static_cast<double>(kSamplesSaved * price);
    // The weight fades out as the credit fills up: what nothing else wants may as well be spent.
    return random_fraction() < saved * (weight + ((1 - weight) * saved * saved * saved));
}

}  // namespace

// The shares leave a fifth for what the prices miss.
Budget::Budget(double rate)
    : rate_(rate),
      opening_withheld_(kOpeningCredit - kOpeningAtOnce),
      advance_left_(static_cast<int64_t>(rate * kAdvance)) {
    account(SampleKind::Whole).share = 0.15;
    account(SampleKind::Barriers).share = 0.45;
    account(SampleKind::Each).share = 0.12;
    account(SampleKind::Rare).share = 0.08;
    for (Account& each : accounts_) each.price = kFirstGuess;
    account(SampleKind::Opening).credit = kOpeningAtOnce;
}

void Budget::release_opening() {
    account(SampleKind::Opening).credit += opening_withheld_.exchange(0);
}

// A pause earns only if the program makes such pauses all the time. What loading, compiling or waiting for a user
// earned would be spent on the work that follows, which is what the user watches.
int64_t Budget::earning_time(int64_t since, int64_t now) {
    const int64_t busy = std::clamp<int64_t>(busy_until_ - since, 0, now - since);
    const int64_t pause = std::min(now - since - busy, std::max(kPauseThatAlwaysEarns, 2 * usual_pause_));
    usual_pause_ = std::max(pause, 3 * usual_pause_ / 4);
    return busy + pause;
}

void Budget::pay_out(int64_t now, int64_t& counting) {
    int64_t since = earned_until_;
    if (now <= since || !earned_until_.compare_exchange_strong(since, now) || since == 0) return;
    const auto income = static_cast<int64_t>(rate_ * static_cast<double>(earning_time(since, now)));
    const int64_t paid =
        std::min(counting, static_cast<int64_t>(kLargestShareOfCounting * static_cast<double>(income)));
    counting = std::min(counting - paid, kLargestDebt);

    if (const int64_t left = credit(SampleKind::Opening); left > 0) {
        const int64_t refill =
            std::max<int64_t>(std::min({income - paid, opening_withheld_.load(), kOpeningAtOnce - left}), 0);
        opening_withheld_ -= refill;
        account(SampleKind::Opening).credit += refill;
    }
    const int64_t advance = std::max<int64_t>(std::min(paid - (income / 2), advance_left_.load()), 0);
    advance_left_ -= advance;
    for (Account& each : accounts_) {
        if (each.share > 0)
            each.credit += static_cast<int64_t>(each.share * static_cast<double>(income - paid + advance));
    }
}

Choice Budget::choose() const {
    return choose({account(SampleKind::Barriers).price, account(SampleKind::Each).price});
}

Choice Budget::choose(Prices prices) const {
    if (!samples()) return {mode() == schema::TimingMode::Each ? Level::Each : Level::Barriers, SampleKind::Free};
    if (is_opening()) return {Level::Each, SampleKind::Opening};
    // One such sample can cost as much as seconds of income, so it is saved for, and borrowed only when hastened.
    if (hastens_each_.load(std::memory_order_relaxed)
            ? credit(SampleKind::Each) > 0 && random_fraction() < kHastenedShareOfEach
            : draw(credit(SampleKind::Each) - prices.each, prices.each) && random_fraction() < kLargestShareOfEach) {
        return {Level::Each, SampleKind::Each};
    }
    if (draw(credit(SampleKind::Barriers), prices.barriers)) return {Level::Barriers, SampleKind::Barriers};
    return {};
}

bool Budget::time_whole(SampleKind& payer, float weight) {
    payer = SampleKind::Free;
    if (!samples()) return true;
    payer = SampleKind::Opening;
    if (is_opening()) return true;
    payer = SampleKind::Whole;
    if (burst_left_ > 0) {
        --burst_left_;
        return true;
    }
    if (!draw(credit(payer), kBurst * account(payer).price, weight)) return false;
    burst_left_ = kBurst - 1;
    return true;
}

void Budget::charge(SampleKind sample_kind, int64_t cost) {
    if (sample_kind == SampleKind::Free) return;
    Account& own = account(sample_kind);
    // What a calm phase left unspent lapses: spent at once, it would be a stutter.
    const int64_t price = own.price * (sample_kind == SampleKind::Whole ? kBurst : 1);
    const int64_t savings = std::max(kSmallestSavings, (kSamplesSaved + 1) * price);
    const int64_t lapsed = own.share > 0 ? std::max<int64_t>(own.credit - savings, 0) : 0;
    own.credit -= cost + lapsed;
}

// Prices rise at once and fall slowly, since a mix of small and large command buffers is limited by the large.
void Budget::learn_price(SampleKind sample_kind, int64_t cost) {
    if (sample_kind == SampleKind::Free) return;
    std::atomic<int64_t>& price = account(sample_kind == SampleKind::Opening ? SampleKind::Each : sample_kind).price;
    price = std::max(cost, ((3 * price) + cost) / 4);
}

}  // namespace vkpulse

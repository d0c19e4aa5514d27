// Decides what to time so that timing costs no more than its share of wall time. It takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "format/schema.h"

namespace vkpulse {

// Where a command buffer has timestamps.
enum class Level : uint8_t { None, Barriers, Each };

// Each kind of sample has its own budget, so that expensive kinds cannot use up the time for cheap ones.
enum class SampleKind : uint8_t {
    Opening,  // Spent first, and gone once it is empty: it times a short run in full.
    Whole,
    Barriers,
    Each,
    Rare,  // For kernels that chance has not sampled lately.
    Free,  // The user chose a fixed mode.
};

struct Choice {
    Level level = Level::None;
    SampleKind sample_kind = SampleKind::Rare;
};

struct Prices {
    int64_t barriers = 0;
    int64_t each = 0;
};

class Budget {
  public:
    explicit Budget(double rate);

    void set_mode(schema::TimingMode mode) { mode_ = mode; }
    [[nodiscard]] schema::TimingMode mode() const { return mode_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool samples() const { return mode() == schema::TimingMode::Auto; }
    [[nodiscard]] double rate() const { return rate_; }

    // Submits say how time passes, which spares recordings the clock. Counting is paid first: `counting` is what it
    // has cost, and is left at what is still owed.
    void earn(int64_t now, int64_t& counting) {
        if (now - earned_until_.load(std::memory_order_relaxed) >= kEarningPeriod) pay_out(now, counting);
    }

    // The program waited for work to end. If it had to, the GPU was not idle since the last submit.
    void note_wait(int64_t began, int64_t ended) {
        if (ended - began >= kEarningPeriod) busy_until_.store(ended, std::memory_order_relaxed);
    }

    // Makes all of the opening credit available at once.
    void release_opening();
    [[nodiscard]] bool is_opening() const { return credit(SampleKind::Opening) > 0; }

    // While something has had no sample, and only a whole command buffer at Level::Each can give it one.
    void hasten_each(bool hastens) { hastens_each_.store(hastens, std::memory_order_relaxed); }

    // For a command buffer that is yet to be recorded, earlier samples say what it may cost.
    [[nodiscard]] Choice choose() const;
    [[nodiscard]] Choice choose(Prices prices) const;

    // Whether to time a submit that has no timestamps inside; Level::None either way. One whose `weight` is below 1 is
    // timed that much less often while credit is short.
    bool time_whole(SampleKind& payer, float weight);

    [[nodiscard]] int64_t credit(SampleKind sample_kind) const {
        return account(sample_kind).credit.load(std::memory_order_relaxed);
    }
    void charge(SampleKind sample_kind, int64_t cost);
    void learn_price(SampleKind sample_kind, int64_t cost);

  private:
    static constexpr int64_t kEarningPeriod = 500'000;

    struct Account {
        double share = 0;  // Of the earnings.
        std::atomic<int64_t> credit = 0;
        std::atomic<int64_t> price = 0;
    };

    void pay_out(int64_t now, int64_t& counting);
    int64_t earning_time(int64_t since, int64_t now);
    Account& account(SampleKind sample_kind) { return accounts_[static_cast<size_t>(sample_kind)]; }
    [[nodiscard]] const Account& account(SampleKind sample_kind) const {
        return accounts_[static_cast<size_t>(sample_kind)];
    }

    std::atomic<schema::TimingMode> mode_ = schema::TimingMode::Auto;
    double rate_;
    std::atomic<int64_t> earned_until_ = 0;
    std::atomic<int64_t> busy_until_ = 0;
    std::atomic<int64_t> usual_pause_ = 0;
    std::atomic<int64_t> opening_withheld_;
    std::atomic<int64_t> advance_left_;
    std::array<Account, static_cast<size_t>(SampleKind::Free) + 1> accounts_;
    std::atomic<int> burst_left_ = 0;
    std::atomic<bool> hastens_each_ = false;
};

}  // namespace vkpulse

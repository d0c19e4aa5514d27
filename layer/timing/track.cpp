#include "timing/track.h"

#include <algorithm>

#include "common/system.h"
#include "tracking/device.h"

namespace vkpulse {
namespace {

// Most buffers are small. But each block takes a copy command, which costs as much as ten timestamps.
constexpr uint32_t kFirstBlock = 4;
constexpr uint32_t kSecondBlock = 32;
constexpr uint32_t kLargestBlock = 1024;

// Resetting costs by the query, so a large block is reset in parts.
constexpr uint32_t kLargestReset = 256;

// Under `auto`, one huge buffer must not cost many times the budget: past this size, timestamps thin out.
constexpr uint32_t kStampsInFull = 8192;
constexpr double kThinned = 1.0 / 128;

}  // namespace

void Track::start(Device& device, Readback readback, VkCommandBuffer buffer, Choice chosen) {
    const uint32_t expected = stamped_ > 0 ? stamped_ : expected_stamps_;
    std::shared_ptr<Probes> spare = std::move(spare_probes_);
    *this = {};
    expected_stamps_ = expected;
    spare_probes_ = std::move(spare);
    device_ = &device;
    readback_ = readback;
    handle = buffer;
    choice = chosen;
}

void Track::recycle_probes() {
    if (probes && probes->clear_unless_held()) spare_probes_ = std::move(probes);
}

StampForecast& Track::forecast() const {
    return device_->stamp_forecasts[static_cast<size_t>(choice.level)];
}

void Track::before_work(uint32_t position, Variant& variant, bool wanted, bool skippable) {
    const bool overlappable = !std::exchange(after_boundary_, false) && position > 0;
    unstamped_work_ = true;
    const bool in_a_row = choice.level == Level::Each && keeps_timing();
    if (!in_a_row && !wanted) {
        invocations_.note_other_work();
        if (choice.level == Level::Barriers) open_first_span(position);
        const bool begins_span = choice.level == Level::Barriers && timing_span_ && !overlappable;
        if (skippable && begins_span && prepare_invocation_query(position))
            invocations_.begin(*device_, handle, position);
        work_end_ = position + 1;
        return;
    }

    end_invocation_query();
    // Only the reset is to be taken out of the batch's time, not a wait before it.
    if (skippable && invocations_.needs_reset()) stamp(position);
    open_bracket(position, skippable && prepare_invocation_query(position));
    work_end_ = position + 1;
    last_in_a_row_ = !in_a_row || !keeps_timing();
    Probes& own = own_probes();
    own.overlappable += overlappable ? 1 : 0;
    if (own.timed_alone.empty() || own.timed_alone.back().first != &variant) own.timed_alone.emplace_back(&variant, 0);
    ++own.timed_alone.back().second;
}

void Track::open_bracket(uint32_t position, bool counts_invocations) {
    // The first two timestamps have only our barrier between them, and so show what a timestamp costs.
    if (!std::exchange(had_bracket_, true)) stamp(position);
    drain();
    if (counts_invocations) {
        // In a span of its own, or its cost would read as the wait at the program's barrier.
        stamp(position);
        invocations_.begin(*device_, handle, position);
        drain();
    }
    stamp(position);
    bracket_open_ = true;
}

// Otherwise the first reset would come between the first work and the timestamp that ends its span.
void Track::open_first_span(uint32_t position) {
    if (queries_ == nullptr && readback_ == Readback::Copy) stamp(position, Role::AfterReset);
}

// False if there is none to be had.
bool Track::prepare_invocation_query(uint32_t position) {
    if (!usable) return false;
    end_invocation_query();
    if (!invocations_.needs_reset()) return true;
    if (!invocations_.reset(*device_, handle, own_probes())) return false;
    stamp(position, Role::AfterReset);
    return true;
}

void Track::after_reset(uint32_t position) {
    if (choice.level == Level::Barriers && timing_span_) stamp(position, Role::AfterReset);
}

// A track that times nothing by itself is not told of all work.
uint32_t Track::work_end(uint32_t position) const {
    return choice.level == Level::None ? position : work_end_;
}

void Track::after_work(uint32_t position) {
    if (!std::exchange(bracket_open_, false)) return;
    stamp(position);
    if (invocations_.is_open()) {
        end_invocation_query();
        stamp(position, Role::AfterReset);
    }
    unstamped_work_ = false;
    // On some GPUs a timestamp does not hold back later work.
    if (std::exchange(last_in_a_row_, false)) drain();
}

void Track::boundary(uint32_t position) {
    after_boundary_ = true;
    if (choice.level == Level::Each && position == 0 && !probes) stamp(position);
    if (choice.level != Level::Barriers || !unstamped_work_) return;
    const bool timed_before = std::exchange(timing_span_, keeps_timing());
    if (timed_before || timing_span_) stamp(position);
    end_invocation_query();
    unstamped_work_ = false;
}

// The wait can be long, and must not count as the next work's time.
void Track::after_event_wait(uint32_t position) {
    if (choice.level == Level::Barriers && timing_span_) stamp(position);
}

void Track::after_resumed_pass(uint32_t position) {
    unstamped_work_ = true;
    bracket_open_ |= choice.level == Level::Each;
    after_work(position);
}

void Track::before_untimed_secondary(uint32_t position) {
    if (choice.level == Level::Each && keeps_timing()) open_bracket(position);
    if (choice.level == Level::Barriers) open_first_span(position);
}

void Track::after_secondary(uint32_t position, bool may_stamp) {
    unstamped_work_ = true;
    if (may_stamp) after_work(position);
}

void Track::adopt(const Track& secondary, uint32_t position, bool repeatable, bool may_copy) {
    const Probes& inner = *secondary.probes;
    Probes& own = own_probes();
    own.secondaries.push_back(secondary.probes);
    own.timed_alone.insert(own.timed_alone.end(), inner.timed_alone.begin(), inner.timed_alone.end());
    own.overlappable += inner.overlappable + (position > 0 && !after_boundary_ ? 1 : 0);
    after_boundary_ = secondary.after_boundary_;
    if (choice.level == Level::None && choice.purse == Purse::Rare) choice.purse = secondary.choice.purse;

    // Its next execution overwrites the queries, so their values are parked in memory of this recording's.
    if (repeatable) own.stamps.drop_overwritten_by(inner.stamps, 0);
    Stamps stamps = inner.stamps;
    if (repeatable && may_copy && park(stamps, Reader::LaterCopy) == nullptr) device_->note_no_resources();
    own.stamps.append(stamps, position, work_end(position));
    if (inner.work_end > 0) work_end_ = position + inner.work_end;
}

void Track::finish(uint32_t position, bool delivers) {
    end_invocation_query();
    if (!usable) return;
    delivers &= choice.level == Level::Each && readback_ == Readback::Copy && probes && !probes->stamps.empty();
    if (delivers && probes->stamps.timed_until < position) write_timestamp(position, Role::Time);
    // So that new buffers can lease their queries in one piece.
    if (choice.level != Level::None) forecast().recorded(stamped_);
    if (!probes) return;
    probes->work_end = work_end(position);
    probes->stamps.append(invocations_.ended(), 0);
    if (!delivers) return;
    if (const Range* range = park(probes->stamps, Reader::Host)) probes->delivered = range->slab->values + range->first;
}

const Range* Track::park(Stamps& stamps, Reader reader) {
    Lease parking = device_->results.lease(stamps.size());
    if (!parking) return nullptr;
    const Range& range = *probes->leases.emplace_back(std::move(parking));
    record_copies(device_->next, handle, stamps.sources, range, reader);
    for (Source& source : stamps.sources) source = {range.slab, range.first + source.stamp, source.count, source.stamp};
    return &range;
}

int64_t Track::price() const {
    if (!probes) return 0;
    // The opening credit buys the same number of timestamps on every device.
    const int64_t stamps = choice.purse == Purse::Opening ? probes->stamps.size() * Costs::kStamp
                                                          : device_->costs.stamps(probes->stamps.size());
    return stamps + device_->costs.lost_overlap(probes->overlappable);
}

Probes& Track::own_probes() {
    if (probes) return *probes;
    if (expected_stamps_ == 0) expected_stamps_ = forecast().expected();
    probes = spare_probes_ ? std::move(spare_probes_) : std::make_shared<Probes>();
    if (choice.level != Level::None) probes->stamps.uses.reserve(queries_expected());
    return *probes;
}

bool Track::keeps_timing() const {
    return !probes || probes->stamps.size() < kStampsInFull || !device_->session.budget.samples() ||
           random_fraction() < kThinned;
}

// A timestamp that uses the last query is followed by the next reset, so that no reset comes at the end of a span.
void Track::stamp(uint32_t position, Role role) {
    while (write_timestamp(position, role) && queries_used_ == queries_reset_ && readback_ == Readback::Copy) {
        role = Role::AfterReset;
    }
}

bool Track::write_timestamp(uint32_t position, Role role) {
    if (!usable) return false;
    if ((queries_ == nullptr || queries_used_ == queries_->size) && !lease_queries()) return false;
    if (queries_used_ == queries_reset_) reset_queries();
    const uint32_t query = queries_->first + queries_used_++;
    const bool ends_span = role == Role::Time;
    stamped_ += ends_span ? 1 : 0;
    const bool work_goes_on = !ends_span && work_end(position) > probes->stamps.timed_until;
    probes->stamps.add(QueryUse{position, work_goes_on ? Role::Unused : role}, queries_->slab, query);
    // At the top of the pipe it waits for no work, and so ends no overlap.
    const auto stage = ends_span ? VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT : VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT;
    device_->next.CmdWriteTimestamp(handle, stage, queries_->slab->queries, query);
    return true;
}

// With those that follow resets, and one to spare.
uint32_t Track::queries_expected() const {
    if (expected_stamps_ == 0) return 0;
    return expected_stamps_ + (expected_stamps_ / 64) + (choice.level == Level::Barriers ? 2 : 1);
}

bool Track::lease_queries() {
    Probes& own = own_probes();
    const uint32_t later = stamped_ < kSecondBlock ? kSecondBlock : kLargestBlock;
    Lease block = device_->queries.lease(
        queries_ != nullptr ? later : std::clamp(queries_expected(), kFirstBlock, kLargestBlock));
    if (!block) {
        device_->note_no_resources();
        return false;
    }
    queries_ = own.leases.emplace_back(std::move(block)).get();
    queries_used_ = queries_reset_ = 0;
    return true;
}

void Track::reset_queries() {
    const uint32_t likely = expected_stamps_ > stamped_ ? queries_expected() - stamped_ : 8 * stamped_;
    const uint32_t count = std::min(std::clamp(likely, kFirstBlock, kLargestReset), queries_->size - queries_reset_);
    if (readback_ == Readback::Copy) {
        device_->next.CmdResetQueryPool(handle, queries_->slab->queries, queries_->first + queries_reset_, count);
    }
    queries_reset_ += count;
}

void Track::drain() const {
    if (usable) device_->next.execution_barrier(handle, readback_ == Readback::Copy);
}

}  // namespace vkpulse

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

void Track::tell_stamps() const {
    if (choice.level != Level::None && usable) forecast().recorded(stamped_);
}

StampForecast& Track::forecast() const {
    return device_->stamp_forecasts[static_cast<size_t>(choice.level)];
}

void Track::before_work(uint32_t position, Variant& variant, bool wanted) {
    const bool overlappable = !std::exchange(after_boundary_, false) && position > 0;
    unstamped_work_ = true;
    const bool in_a_row = choice.level == Level::Each && keeps_timing();
    if (!in_a_row && !wanted) return;

    open_bracket(position);
    last_in_a_row_ = !in_a_row || !keeps_timing();
    Probes& own = own_probes();
    own.overlappable += overlappable ? 1 : 0;
    if (own.timed_alone.empty() || own.timed_alone.back().first != &variant) own.timed_alone.emplace_back(&variant, 0);
    ++own.timed_alone.back().second;
}

void Track::open_bracket(uint32_t position) {
    // The first two timestamps have only our barrier between them, and so show what a timestamp costs.
    if (!std::exchange(had_bracket_, true)) stamp(position);
    drain();
    stamp(position);
    bracket_open_ = true;
}

void Track::after_work(uint32_t position) {
    if (!std::exchange(bracket_open_, false)) return;
    stamp(position);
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
    own.stamps.append(stamps, position);
}

void Track::deliver_results(uint32_t position) {
    if (!usable || choice.level != Level::Each || readback_ != Readback::Copy) return;
    if (!probes || probes->stamps.empty()) return;
    if (probes->stamps.positions.back() < position) stamp(position);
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
    if (choice.level != Level::None) probes->stamps.positions.reserve(expected_stamps_);
    return *probes;
}

bool Track::keeps_timing() const {
    return !probes || probes->stamps.size() < kStampsInFull || !device_->session.budget.samples() ||
           random_fraction() < kThinned;
}

void Track::stamp(uint32_t position) {
    if (!usable) return;
    if ((queries_ == nullptr || queries_used_ == queries_->size) && !lease_queries()) return;
    if (queries_used_ == queries_reset_) reset_queries();
    const uint32_t query = queries_->first + queries_used_++;
    ++stamped_;
    probes->stamps.add(position, queries_->slab, query);
    device_->next.CmdWriteTimestamp(handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_->slab->queries, query);
}

bool Track::lease_queries() {
    Probes& own = own_probes();
    const uint32_t later = stamped_ < kSecondBlock ? kSecondBlock : kLargestBlock;
    Lease block =
        device_->queries.lease(stamped_ > 0 ? later : std::clamp(expected_stamps_, kFirstBlock, kLargestBlock));
    if (!block) {
        device_->note_no_resources();
        return false;
    }
    queries_ = own.leases.emplace_back(std::move(block)).get();
    queries_used_ = queries_reset_ = 0;
    return true;
}

void Track::reset_queries() {
    const uint32_t likely = expected_stamps_ > stamped_ ? expected_stamps_ - stamped_ : 8 * stamped_;
    const uint32_t count = std::min(std::clamp(likely, kFirstBlock, kLargestReset), queries_->size - queries_reset_);
    if (readback_ == Readback::Copy) {
        device_->next.CmdResetQueryPool(handle, queries_->slab->queries, queries_->first + queries_reset_, count);
    }
    queries_reset_ += count;
}

void Track::drain() const {
    if (!usable) return;
    device_->next.barrier(handle, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0);
}

}  // namespace vkpulse

#include "core/timing/timed_version.h"

#include <algorithm>

#include "common/system.h"
#include "core/device.h"

namespace vkpulse {
namespace {

// Most command buffers are small. But each block takes a copy command, which costs as much as ten timestamps.
constexpr uint32_t kFirstBlock = 4;
constexpr uint32_t kSecondBlock = 32;
constexpr uint32_t kLargestBlock = 1024;

// Resetting costs by the query, so a large block is reset in parts.
constexpr uint32_t kLargestReset = 256;

// Under `auto`, one command buffer must not cost many times the budget: past either of these, timestamps thin out.
constexpr uint32_t kMostStampsInFull = 8192;
constexpr int64_t kLargestSurcharge = 3'000'000;
constexpr double kThinned = 1.0 / 128;

constexpr uint32_t kStampsPerProbe = 64;

}  // namespace

void TimedVersion::start(Device& device, Readback readback, VkCommandBuffer command_buffer, Choice chosen) {
    const uint32_t expected = stamped_ > 0 ? stamped_ : expected_stamps_;
    std::shared_ptr<RecordedQueries> spare = std::move(spare_queries_);
    *this = {};
    expected_stamps_ = expected;
    spare_queries_ = std::move(spare);
    device_ = &device;
    readback_ = readback;
    handle = command_buffer;
    choice = chosen;
}

void TimedVersion::recycle_queries() {
    if (queries && queries->clear_unless_held()) spare_queries_ = std::move(queries);
}

StampForecast& TimedVersion::forecast() const {
    return device_->stamp_forecasts[static_cast<size_t>(choice.level)];
}

void TimedVersion::before_work(uint32_t position, Variant& variant, bool wanted, bool skippable) {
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
    RecordedQueries& own = own_queries();
    own.overlappable += overlappable ? 1 : 0;
    if (own.timed_alone.empty() || own.timed_alone.back().first != &variant) own.timed_alone.emplace_back(&variant, 0);
    ++own.timed_alone.back().second;
}

void TimedVersion::open_bracket(uint32_t position, bool counts_invocations) {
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
void TimedVersion::open_first_span(uint32_t position) {
    if (queries_ == nullptr && readback_ == Readback::Copy) stamp(position, Role::AfterReset);
}

// False if there is none to be had.
bool TimedVersion::prepare_invocation_query(uint32_t position) {
    if (!usable) return false;
    end_invocation_query();
    if (!invocations_.needs_reset()) return true;
    if (!invocations_.reset(*device_, handle, own_queries())) return false;
    stamp(position, Role::AfterReset);
    return true;
}

void TimedVersion::after_reset(uint32_t position) {
    if (choice.level == Level::Barriers && timing_span_) stamp(position, Role::AfterReset);
}

// A version that times nothing by itself is not told of all work.
uint32_t TimedVersion::work_end(uint32_t position) const {
    return choice.level == Level::None ? position : work_end_;
}

void TimedVersion::after_work(uint32_t position) {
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

void TimedVersion::boundary(uint32_t position) {
    after_boundary_ = true;
    if (choice.level == Level::Each && position == 0 && !queries) stamp(position);
    if (choice.level != Level::Barriers || !unstamped_work_) return;
    const bool timed_before = std::exchange(timing_span_, keeps_timing());
    if (timed_before || timing_span_) stamp(position);
    end_invocation_query();
    unstamped_work_ = false;
}

// The wait can be long, and must not count as the next work's time.
void TimedVersion::after_event_wait(uint32_t position) {
    if (choice.level == Level::Barriers && timing_span_) stamp(position);
}

void TimedVersion::after_resumed_pass(uint32_t position) {
    unstamped_work_ = true;
    bracket_open_ |= choice.level == Level::Each;
    after_work(position);
}

void TimedVersion::before_untimed_secondary(uint32_t position) {
    if (choice.level == Level::Each && keeps_timing()) open_bracket(position);
    if (choice.level == Level::Barriers) open_first_span(position);
}

void TimedVersion::after_secondary(uint32_t position, bool may_stamp) {
    unstamped_work_ = true;
    if (may_stamp) after_work(position);
}

void TimedVersion::adopt(const TimedVersion& secondary, uint32_t position, bool repeatable, bool may_copy) {
    const RecordedQueries& inner = *secondary.queries;
    RecordedQueries& own = own_queries();
    own.secondaries.push_back(secondary.queries);
    own.timed_alone.insert(own.timed_alone.end(), inner.timed_alone.begin(), inner.timed_alone.end());
    own.overlappable += inner.overlappable + (position > 0 && !after_boundary_ ? 1 : 0);
    after_boundary_ = secondary.after_boundary_;
    if (choice.level == Level::None && choice.sample_kind == SampleKind::Rare)
        choice.sample_kind = secondary.choice.sample_kind;

    // Its next execution overwrites the queries, so their values are parked in memory of this recording's.
    if (repeatable) own.stamps.drop_overwritten_by(inner.stamps, 0);
    Stamps stamps = inner.stamps;
    if (repeatable && may_copy && park(stamps, Reader::LaterCopy) == nullptr) device_->note_no_resources();
    own.stamps.append(stamps, position, work_end(position));
    if (inner.work_end > 0) work_end_ = position + inner.work_end;
}

void TimedVersion::finish(uint32_t position, bool delivers) {
    end_invocation_query();
    if (!usable) return;
    delivers &= choice.level == Level::Each && readback_ == Readback::Copy && queries && !queries->stamps.empty();
    if (delivers && queries->stamps.timed_until < position) write_timestamp(position, Role::Time);
    // So that new command buffers can lease their queries in one piece.
    if (choice.level != Level::None) forecast().recorded(stamped_);
    if (!queries) return;
    queries->work_end = work_end(position);
    queries->stamps.append(invocations_.ended(), 0);
    if (!delivers) return;
    if (const Range* range = park(queries->stamps, Reader::Host))
        queries->delivered = range->slab->values + range->first;
}

const Range* TimedVersion::park(Stamps& stamps, Reader reader) {
    Lease parking = device_->results.lease(stamps.size());
    if (!parking) return nullptr;
    const Range& range = *queries->leases.emplace_back(std::move(parking));
    record_copies(device_->next, handle, stamps.sources, range, reader);
    for (Source& source : stamps.sources) source = {range.slab, range.first + source.stamp, source.count, source.stamp};
    return &range;
}

int64_t TimedVersion::price() const {
    if (!queries) return 0;
    const Costs& costs = device_->costs;
    const uint32_t count = queries->stamps.size();
    return (choice.sample_kind == SampleKind::Opening ? costs.opening_stamps(count) : costs.stamps(count)) +
           costs.lost_overlap(queries->overlappable);
}

RecordedQueries& TimedVersion::own_queries() {
    if (queries) return *queries;
    if (expected_stamps_ == 0) expected_stamps_ = forecast().expected();
    queries = spare_queries_ ? std::move(spare_queries_) : std::make_shared<RecordedQueries>();
    if (choice.level != Level::None) queries->stamps.uses.reserve(queries_expected());
    return *queries;
}

bool TimedVersion::keeps_timing() const {
    if (!queries || queries->stamps.size() < Costs::kStampsOfShortestRun || !device_->session.budget.samples())
        return true;
    const Costs& costs = device_->costs;
    const uint32_t count = queries->stamps.size();
    // On a GPU that may render in tiles, a timestamp can be a flush or a CPU job.
    const bool may_be_dear = choice.sample_kind == SampleKind::Opening && !device_->capabilities.frames.times_draws &&
                             !costs.has_measured_stamps();
    const size_t serialised = choice.level == Level::Each ? queries->overlappable : 0;
    const bool is_cheap = count < kMostStampsInFull && costs.surcharge(count, serialised) < kLargestSurcharge;
    return (is_cheap && !may_be_dear) || random_fraction() < kThinned;
}

// A timestamp that uses the last query is followed by the next reset, so that no reset comes at the end of a span.
void TimedVersion::stamp(uint32_t position, Role role) {
    while (write_timestamp(position, role) && queries_used_ == queries_reset_ && readback_ == Readback::Copy) {
        role = Role::AfterReset;
    }
}

bool TimedVersion::write_timestamp(uint32_t position, Role role) {
    if (!usable) return false;
    if ((queries_ == nullptr || queries_used_ == queries_->size) && !lease_queries()) return false;
    if (queries_used_ == queries_reset_) reset_queries();
    const uint32_t query = queries_->first + queries_used_++;
    const bool ends_span = role == Role::Time;
    stamped_ += ends_span ? 1 : 0;
    const bool work_goes_on = !ends_span && work_end(position) > queries->stamps.timed_until;
    queries->stamps.add(QueryUse{position, work_goes_on ? Role::Unused : role}, queries_->slab, query);
    // At the top of the pipe it waits for no work, and so ends no overlap.
    const auto stage = ends_span ? VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT : VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT;
    const bool probed = ends_span && stamped_ % kStampsPerProbe == 2;
    const int64_t began = probed ? now_ns() : 0;
    device_->write_timestamp(handle, queries_->slab->queries, query, stage);
    if (probed) device_->costs.stamp_in_recording.learn(now_ns() - began);
    return true;
}

// With those that follow resets, and one to spare.
uint32_t TimedVersion::queries_expected() const {
    if (expected_stamps_ == 0) return 0;
    return expected_stamps_ + (expected_stamps_ / 64) + (choice.level == Level::Barriers ? 2 : 1);
}

bool TimedVersion::lease_queries() {
    const Probe probe(device_->upkeep);
    RecordedQueries& own = own_queries();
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

void TimedVersion::reset_queries() {
    const uint32_t likely = expected_stamps_ > stamped_ ? queries_expected() - stamped_ : 8 * stamped_;
    const uint32_t count = std::min(std::clamp(likely, kFirstBlock, kLargestReset), queries_->size - queries_reset_);
    if (readback_ == Readback::Copy) {
        device_->next.CmdResetQueryPool(handle, queries_->slab->queries, queries_->first + queries_reset_, count);
    }
    queries_reset_ += count;
}

void TimedVersion::drain() const {
    if (usable) device_->next.execution_barrier(handle, readback_ == Readback::Copy);
}

}  // namespace vkpulse

#include "core/timing/sample.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "common/system.h"

namespace vkpulse {
namespace {

// No clock reaches this value, so it marks a result that the GPU has yet to write.
constexpr uint64_t kUnwritten = 0xFFFF'FFFE'A5C3'96E1;

// With the time that its timestamps take, a bound on the layer's own work for a sample, in nanoseconds.
constexpr int64_t kLongestWorkForSample = 100'000;

// A GPU may write a value as two halves.
bool surely_written(uint64_t value) {
    const uint64_t changed = value ^ kUnwritten;
    return static_cast<uint32_t>(changed) != 0 && (changed >> 32) != 0;
}

bool starts_with_timestamp(const Stamps& stamps) {
    if (stamps.sources.empty()) return false;
    const QueryUse first = stamps.uses[stamps.sources.front().stamp];
    return first.position == 0 && first.role == Role::Time;
}

// What timing work alone cost at most: had it overlapped perfectly, only the longest of each group would count.
class LostOverlap {
  public:
    explicit LostOverlap(std::span<const uint32_t> boundaries) : boundaries_(boundaries) {}

    void add_span(uint32_t begin, uint32_t end, uint64_t span) {
        for (; !boundaries_.empty() && boundaries_.front() < end; boundaries_ = boundaries_.subspan(1)) longest_ = 0;
        const bool only_a_barrier = end == begin + 1 && !boundaries_.empty() && boundaries_.front() == end;
        if (end == begin || only_a_barrier) return;
        works += longest_ > 0 ? 1 : 0;
        ticks += std::min(span, longest_);
        longest_ = std::max(span, longest_);
    }

    uint64_t ticks = 0;
    size_t works = 0;

  private:
    std::span<const uint32_t> boundaries_;
    uint64_t longest_ = 0;
};

}  // namespace

bool Sample::plan(std::span<const Picked> command_buffers, const Queue* queue, std::vector<Planned>& planned) {
    stamps_.clear();
    boundaries_.clear();
    helpers_used_ = sources_copied_ = 0;

    uint32_t most = 2;
    for (const Picked& command_buffer : command_buffers)
        most += command_buffer.version->queries ? command_buffer.version->queries->stamps.size() : 0;
    // Only the budget has a use for it.
    weighs_overlap_ = most > 2 && device_.session.budget.samples();
    if (!ends_) ends_ = device_.queries.lease(2);
    if (!ends_) return false;
    const RecordedQueries* leading = command_buffers.front().version->queries.get();
    const bool needs_head = leading == nullptr || !starts_with_timestamp(leading->stamps);
    const bool self_contained = command_buffers.size() == 1 && !needs_head && leading->delivered != nullptr;
    if (self_contained) {
        values_ = leading->delivered;
        std::fill_n(values_, leading->stamps.size(), kUnwritten);
    } else if (family_.readback == Readback::Host) {
        host_results_.resize(most);
        values_ = host_results_.data();
        device_.next.ResetQueryPool(device_.handle, ends_->slab->queries, ends_->first, 2);
    } else {
        if (!results_ || results_->size < most || results_->size > 16 * most) results_ = device_.results.lease(most);
        if (!results_) return false;
        values_ = results_->slab->values + results_->first;
        std::fill_n(values_, most, kUnwritten);
    }

    if (needs_head) {
        stamps_.add(QueryUse{0, Role::Time}, ends_->slab, ends_->first);
        if (!add_helper({.resets = 2, .stamp = 0}, planned)) return false;
    }

    uint32_t steps = 0;
    uint32_t work_end = 0;
    bool suspended = false;
    for (uint32_t i = 0; i < command_buffers.size(); ++i) {
        const auto [recording, version] = command_buffers[i];
        if (version->queries) {
            const Stamps& next = version->queries->stamps;
            const bool may_repeat = recording->versions().repeatable() || !version->queries->secondaries.empty();
            if (may_repeat && stamps_.overwritten_by(next, sources_copied_)) {
                if (suspended) stamps_.drop_overwritten_by(next, sources_copied_);
                if (!suspended && !add_copies({}, planned)) return false;
            }
            stamps_.append(next, steps, work_end);
            held_.push_back(version->queries);
            version->queries->hold(queue);
        }
        planned.push_back({version->handle, i});
        if (weighs_overlap_) recording->command_list().list_boundaries(steps, boundaries_);
        const uint32_t own_work_end = version->queries ? version->queries->work_end : recording->command_list().steps();
        if (own_work_end > 0) work_end = steps + own_work_end;
        steps += recording->command_list().steps();
        suspended = recording->leaves_suspended(suspended);
    }

    if (self_contained) return true;
    Helper::Task tail;
    if (stamps_.timed_until < steps) {
        stamps_.add(QueryUse{steps, Role::Time}, ends_->slab, ends_->first + 1);
        tail = {.resets = needs_head ? 0U : 1U, .stamp = 1};
    }
    return add_copies(tail, planned);
}

bool Sample::add_copies(Helper::Task task, std::vector<Planned>& planned) {
    if (family_.readback == Readback::Copy) {
        task.copies.assign(stamps_.sources.begin() + static_cast<ptrdiff_t>(sources_copied_), stamps_.sources.end());
        task.destination = results_.get();
        sources_copied_ = stamps_.sources.size();
    }
    return task == Helper::Task{} || add_helper(std::move(task), planned);
}

bool Sample::add_helper(Helper::Task task, std::vector<Planned>& planned) {
    if (helpers_used_ == helpers_.size()) helpers_.emplace_back();
    Helper& helper = helpers_[helpers_used_++];
    if (helper.task != task) {
        helper.task.reset();
        if (helper.handle == VK_NULL_HANDLE)
            helper.handle =
                allocate_command_buffer(device_.next, device_.handle, pool_, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
        if (helper.handle == VK_NULL_HANDLE || !record(helper.handle, task)) return false;
        helper.task = std::move(task);
    }
    planned.push_back({helper.handle, std::nullopt});
    return true;
}

bool Sample::record(VkCommandBuffer command_buffer, const Helper::Task& task) const {
    const DeviceTable& next = device_.next;
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    if (next.BeginCommandBuffer(command_buffer, &info) != VK_SUCCESS) return false;
    VkQueryPool queries = ends_->slab->queries;
    if (task.resets > 0 && family_.readback == Readback::Copy) {
        next.CmdResetQueryPool(command_buffer, queries, ends_->first + 2 - task.resets, task.resets);
    }
    if (task.stamp) device_.write_timestamp(command_buffer, queries, ends_->first + *task.stamp);
    if (!task.copies.empty()) record_copies(next, command_buffer, task.copies, *task.destination, Reader::Host);
    return next.EndCommandBuffer(command_buffer) == VK_SUCCESS;
}

bool Sample::results_arrived(bool ended) {
    // The last to be written comes first, since most looks come too early.
    return std::all_of(stamps_.sources.rbegin(), stamps_.sources.rend(), [&](const Source& source) {
        const std::span own(values_ + source.stamp, source.count);
        if (family_.readback == Readback::Host) {
            return device_.next.GetQueryPoolResults(device_.handle, source.slab->queries, source.first, source.count,
                                                    own.size_bytes(), own.data(), sizeof(uint64_t),
                                                    VK_QUERY_RESULT_64_BIT) == VK_SUCCESS;
        }
        return std::ranges::all_of(own, [ended](uint64_t& result) {
            const uint64_t value = std::atomic_ref(result).load(std::memory_order_acquire);
            return ended ? value != kUnwritten : surely_written(value);
        });
    });
}

// Gives each timestamp's position, that of the one before, and the ticks between them. The first follows itself.
// The time that the layer's resets took is left out. Returns the first tick.
template <typename Visit>
uint64_t Sample::for_each_span(const Visit& visit) const {
    // In locals, since a visitor that writes bytes could change any member as far as the compiler knows.
    const uint64_t mask = tick_mask(family_.timestamp_bits);
    const uint64_t* const values = values_;
    const QueryUse* const uses = stamps_.uses.data();
    std::optional<uint64_t> first;
    uint64_t tick = 0;
    uint32_t position = 0;
    for (const Source& source : stamps_.sources) {
        for (size_t i = source.stamp, end = i + source.count; i < end; ++i) {
            const QueryUse use = uses[i];
            // A timestamp at the top of the pipe can be earlier than the one before it.
            if (use.role == Role::AfterReset && ((values[i] - tick) & mask) < mask / 2) tick = values[i];
            if (use.role != Role::Time) continue;
            if (!first) first = tick = values[i];
            const uint64_t before = std::exchange(tick, values[i]);
            const uint32_t begin = std::exchange(position, uint32_t{use.position});
            visit(begin, position, (tick - before) & mask);
        }
    }
    return first.value_or(0) & mask;
}

void Sample::report_outcomes(uint32_t queue, std::string& scratch) const {
    char* written = scratch.data();
    for (const Source& source : stamps_.sources) {
        for (size_t i = source.stamp, end = i + source.count; i < end; ++i) {
            const QueryUse use = stamps_.uses[i];
            if (use.role == Role::Invocations)
                write_leb128(written, (2 * uint64_t{use.position}) + (values_[i] != 0 ? 1 : 0));
        }
    }
    if (written != scratch.data()) device_.stream.write(schema::Outcomes{queue, serial}, {scratch.data(), written});
}

int64_t Sample::learn_lost_overlap() const {
    if (!weighs_overlap_) return 0;
    LostOverlap lost(boundaries_);
    for_each_span([&](uint32_t begin, uint32_t end, uint64_t span) { lost.add_span(begin, end, span); });
    return device_.costs.learn_lost_overlap(device_.capabilities.nanoseconds(lost.ticks), lost.works);
}

void Sample::report_work_times(uint32_t queue) const {
    for_each_span([&](uint32_t begin, uint32_t end, uint64_t span) {
        if (end == begin + 1)
            device_.features.tell(&DeviceFeature::work_timed, queue, serial, begin,
                                  device_.capabilities.nanoseconds(span));
    });
}

void Sample::report(uint32_t queue, int64_t now, std::string& scratch) {
    scratch.resize(std::max(scratch.size(), 2 * kLongestLeb128 * stamps_.size()));
    report_outcomes(queue, scratch);
    char* const start = scratch.data();
    char* written = start;
    uint64_t shortest = std::numeric_limits<uint64_t>::max();
    uint64_t ticks = 0;
    bool has_empty_span = false;
    const uint64_t first_tick = for_each_span([&](uint32_t begin, uint32_t end, uint64_t span) {
        if (written != start) {
            shortest = std::min(shortest, span);
            has_empty_span |= end == begin;
        }
        ticks += span;
        write_leb128(written, end - begin);
        write_leb128(written, span);
    });
    if (device_.reports_work_times) report_work_times(queue);

    Costs& costs = device_.costs;
    if (shortest != std::numeric_limits<uint64_t>::max()) {
        const int64_t gap = device_.capabilities.nanoseconds(shortest);
        has_empty_span ? costs.stamp_gap.learn(gap) : costs.stamp_gap.limit(gap);
    }
    const int64_t overlap = learn_lost_overlap();
    // A batch keeps its full weight until it has been timed whole. Other samples only show that there are long ones.
    device_.durations.learn(sample_kind == SampleKind::Whole ? key : ~key, device_.capabilities.nanoseconds(ticks));
    const int64_t on_device = costs.stamps(stamps_.size()) + costs.timed_batch;
    const int64_t reporting_time = now_ns() - now;
    Probe::leave_out(reporting_time);
    const int64_t in_layer = planning_time + reporting_time;
    device_.stream.write(schema::Times{now, first_tick, queue, serial, on_device + in_layer}, {start, written});

    // That is wall time, and a thread that was held up must not put off the next samples.
    const int64_t cost = on_device + std::min(in_layer, on_device + kLongestWorkForSample);
    const int64_t charged =
        sample_kind == SampleKind::Opening ? costs.opening_stamps(stamps_.size()) + costs.opening_batch() : cost;
    if (sample_kind == SampleKind::Opening) costs.note_opening_stamps(stamps_.size());
    Budget& budget = device_.session.budget;
    budget.charge(sample_kind, charged + overlap - prepaid);
    budget.learn_price(sample_kind, cost + overlap);
}

// Results arrive before their batch ends. For Vulkan, only its end orders what comes next: the host's reset of the
// queries, or another queue's use of the memory in which a secondary's values were parked.
bool Sample::holds_until_ended() const {
    return family_.readback == Readback::Host ||
           std::ranges::any_of(held_, [](const auto& queries) { return !queries->secondaries.empty(); });
}

void Sample::let_go() {
    for (const auto& queries : held_) queries->release();
    held_.clear();
}

}  // namespace vkpulse

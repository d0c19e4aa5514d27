#include "decoder/spans.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "decoder/plausible.h"
#include "format/chunk.h"

namespace vkpulse {
namespace {

using namespace decoded;

// Days at a nanosecond a tick: only a clock that ran backwards reads so much.
constexpr uint64_t kLongestBatch = uint64_t{1} << 48;

bool is_work(const Step& step) {
    return step.site != kNone;
}

// From the first piece of work to the last. By search, since a short record can cover millions of barriers.
std::span<const Step> works_in(std::span<const Step> steps) {
    if (steps.size() == 1) return steps.first(is_work(steps.front()) ? 1 : 0);
    const auto works_after = [](const Step& step) { return uint32_t{step.works_before} + (is_work(step) ? 1 : 0); };
    const auto first = std::ranges::upper_bound(steps, uint32_t{steps.front().works_before}, {}, works_after);
    if (first == steps.end()) return {};
    return {first, std::ranges::lower_bound(first, steps.end(), works_after(steps.back()), {}, works_after) + 1};
}

}  // namespace

bool Spans::read_stamps(std::string_view times, size_t steps) {
    stamps_.clear();
    Stamp stamp{};
    while (!times.empty()) {
        const auto advance = take_leb128(times);
        const auto ticks = take_leb128(times);
        if (!advance || !ticks || *advance > steps - stamp.position || *ticks > kLongestBatch - stamp.offset)
            return false;
        stamp.position += static_cast<uint32_t>(*advance);
        stamp.offset += static_cast<int64_t>(*ticks);
        stamps_.push_back(stamp);
    }
    return stamps_.size() >= 2;
}

void Spans::read_outcomes(std::string_view outcomes) {
    outcomes_.clear();
    while (const auto outcome = take_leb128(outcomes)) outcomes_.push_back(*outcome);
    std::ranges::sort(outcomes_);
}

// Of work that has a span to itself. A kernel stays cold until it really runs.
uint8_t Spans::flags_alone(const Step& work, size_t position, bool cold) {
    const Listed<schema::Variant>& variants = tables_.list<schema::Variant>();
    const int32_t variant = tables_.sites[work.site].variant;
    const uint32_t kernel = variants.records[variant].kernel;
    const auto found = std::ranges::lower_bound(outcomes_, 2 * position);
    const bool known = found != outcomes_.end() && *found / 2 == position;
    if (known && *found % 2 == 0) {
        if (cold) cold_kernels_.insert(kernel);
        return kAlone | kSkipped;
    }
    const auto flags = read_as<uint32_t>(variants.tails[variant].substr((schema::kGridWords - 1) * sizeof(uint32_t)));
    const uint8_t unknown = (flags & schema::Variant::kConditional) != 0 ? kMaybeSkipped : 0;
    cold |= !cold_kernels_.empty() && cold_kernels_.erase(kernel) > 0;
    return kAlone | (cold ? kCold : 0) | (known ? uint8_t{kRan} : unknown);
}

void Spans::add(int32_t batch, std::span<const Step> steps, std::span<const uint32_t> first_executions,
                std::string_view times, std::string_view outcomes) {
    Batch& row = tables_.batches[batch];
    if (row.span != kNone || !read_stamps(times, steps.size())) return;
    read_outcomes(outcomes);
    row.stamps = static_cast<uint32_t>(stamps_.size());
    row.span = stamps_.back().offset;
    cell_of_site_.resize(tables_.sites.size(), kNone);

    int64_t barrier_gap = kNone;
    for (size_t i = 1; i < stamps_.size(); ++i) {
        const Stamp from = stamps_[i - 1];
        const Stamp to = stamps_[i];
        const int64_t duration = to.offset - from.offset;
        const std::span inside = steps.subspan(from.position, to.position - from.position);
        if (to.position < steps.size() && is_work(steps[to.position]) && !steps[to.position].starts_group) {
            row.flags |= Batch::kSerialised;
        }
        if (inside.empty()) {
            row.stamp_gap = row.stamp_gap == kNone ? duration : std::min(row.stamp_gap, duration);
            continue;
        }
        const std::span works = works_in(inside);
        if (works.empty()) {
            barrier_gap = std::max<int64_t>(barrier_gap, 0) + duration;
            continue;
        }

        // A span measures something only if it holds one piece of work, or exactly one group.
        const Step* first = works.data();
        const auto group_size = static_cast<size_t>(tables_.sites[first->site].group_size);
        const int64_t gap = std::exchange(barrier_gap, kNone);
        if (works.size() > 1 && !(first->starts_group && works.size() == group_size)) {
            row.open_span += duration;
            continue;
        }
        if (gap != kNone) {
            tables_.barrier_gaps.execution.push_back(std::ssize(tables_.executions.batch));
            tables_.barrier_gaps.duration.push_back(gap);
        }
        const auto first_execution = std::ranges::lower_bound(first_executions, from.position);
        const bool cold = first_execution != first_executions.end() && *first_execution < to.position;
        uint8_t flags = cold ? kCold : 0;
        if (works.size() == 1) flags = flags_alone(*first, first - steps.data(), cold);
        add_executions(batch, works, from.offset, duration, flags | (works.size() < group_size ? kSerialised : 0));
        row.timed += static_cast<uint32_t>(works.size());
    }
}

void Spans::add_executions(int32_t batch, std::span<const Step> works, int64_t offset, int64_t duration,
                           uint8_t flags) {
    if (!tables_.take_executions(works.size())) return;
    Executions& executions = tables_.executions;
    for (const Step& work : works) {
        executions.batch.push_back(batch);
        executions.site.push_back(work.site);
        executions.offset.push_back(offset);
        executions.duration.push_back(duration);
        executions.flags.push_back(flags | (&work == works.data() ? kFirstOfSpan : 0));

        int64_t& cell = cell_of_site_[work.site];
        if (cell == kNone || tables_.cells[cell].batch != batch || tables_.cells[cell].flags != flags) {
            cell = std::ssize(tables_.cells);
            tables_.cells.push_back({0, batch, work.site, 0, flags});
        }
        tables_.cells[cell].time = std::min(tables_.cells[cell].time + duration, kLatestTime);
        ++tables_.cells[cell].count;
    }
}

}  // namespace vkpulse

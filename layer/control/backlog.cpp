#include "control/backlog.h"

#include <algorithm>
#include <utility>

#include "common/system.h"

namespace vkpulse {
namespace {

constexpr int64_t kSegmentTime = 200'000'000;
constexpr size_t kSegmentBytes = 512 << 10;
constexpr size_t kMostBytes = 8 << 20;

}  // namespace

void Backlog::cut(bool attached) {
    std::optional<std::string> records;
    int64_t now = 0;
    Census census = target_.cut([&] {
        now = now_ns();
        records = stream_.outbox.take();
        stream_.set_attached(attached);
    });
    // A segment that lacks some of its records becomes an instant, and so leaves a hole before it.
    Segment segment{now, now, census.batches, census.batches};
    if (std::exchange(attached_, attached) && records) {
        segment = {cut_at_, now, batches_, census.batches, std::move(*records)};
        segment.records.shrink_to_fit();
    }
    if (census.counts != counts_) segment.counts = counts_ = census.counts;
    cut_at_ = now;
    batches_ = census.batches;
    bytes_ += segments_.emplace_back(std::move(segment)).size();
    while (bytes_ > kMostBytes && segments_.size() > 1) drop_oldest();
}

bool Backlog::due(int64_t now) const {
    return now - cut_at_ >= kSegmentTime || stream_.outbox.appended() >= kSegmentBytes;
}

void Backlog::forget_before(uint64_t segment) {
    while (first_ < segment && !segments_.empty()) drop_oldest();
}

void Backlog::drop_oldest() {
    Segment& oldest = segments_.front();
    bytes_ -= oldest.size();
    if (!oldest.counts.empty()) dropped_counts_ = std::move(oldest.counts);
    segments_.pop_front();
    ++first_;
}

void Backlog::read(protocol::Update& update, size_t most, std::string& records, std::string& counts) const {
    uint64_t number = std::max(update.segment, first_);
    if (number >= next()) return;
    std::string_view latest_counts = update.segment < first_ ? dropped_counts_ : std::string_view();
    update.flags |= protocol::Update::kHasStretch;
    update.begin = update.end = segments_[number - first_].begin;
    update.batches_before = segments_[number - first_].batches_before;
    for (; number < next() && records.size() < most && segments_[number - first_].begin == update.end; ++number) {
        const Segment& segment = segments_[number - first_];
        records += segment.records;
        if (!segment.counts.empty()) latest_counts = segment.counts;
        update.end = segment.end;
        update.batches_after = segment.batches_after;
    }
    update.next_segment = number;
    counts = latest_counts;
}

}  // namespace vkpulse

// Copies one stream's records, but puts sums in the place of most stretches. The layer does so when its file nears the
// size limit, and the decoder when a trace would not fit into memory.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "format/work_sums.h"

namespace vkpulse {

struct ThinningPlan {
    // Every stretch whose number this divides is kept. With powers of two, a later plan keeps a part of the same.
    uint64_t stride = 1;
    uint64_t room_for_type = UINT64_MAX;  // Beyond this many bytes, definitions such as modules count as detail.
    size_t room_for_lists = 0;
    // The time that is wanted, and a margin on both sides for work that reaches into it. No sum spans one of these.
    std::array<int64_t, 4> edges{INT64_MIN, INT64_MIN, INT64_MAX, INT64_MAX};
};

class Thinner {
  public:
    using Sink = std::function<void(const RecordView&)>;

    Thinner(const ThinningPlan& plan, Sink sink) : plan_(plan), sink_(std::move(sink)), sums_(plan.room_for_lists) {}

    void add(const RecordView& record) {
        switch (record.type) {
            case schema::Submit::kType:
                return add(read_as<schema::Submit>(record.fixed), record);
            case schema::Returned::kType:
                return add(read_as<schema::Returned>(record.fixed), record);
            case schema::Seen::kType:
                return add(read_as<schema::Seen>(record.fixed), record);
            case schema::Times::kType:
                return add(read_as<schema::Times>(record.fixed), record);
            case schema::Outcomes::kType:
                if (is_awaited(read_as<schema::Outcomes>(record.fixed))) sink_(record);
                return;
            case schema::Mark::kType:
                return add(read_as<schema::Mark>(record.fixed), record);
            case schema::Thinned::kType:
                return add(read_as<schema::Thinned>(record.fixed), record);
            case schema::QueueLabel::kType:
                return add(read_as<schema::QueueLabel>(record.fixed), record);
            case schema::CommandList::kType:
                return sums_.define(read_as<schema::CommandList>(record.fixed).id, record.tail);
            case schema::Counts::kType:
                counts_[read_as<schema::Counts>(record.fixed).device] = {std::string(record.fixed),
                                                                         std::string(record.tail)};
                return;
            case schema::Variant::kType:
                sums_.define(read_as<schema::Variant>(record.fixed));
                return sink_(record);
            case schema::Gap::kType:
                forget_labels();
                [[fallthrough]];
            default:
                if (lasts(record) || keeps_) sink_(record);
        }
    }

    // For a stream that has no marks of its own.
    void begin_stretch(uint64_t number) { decide(number, now_); }

    // From the next stretch on. The end of a run tells why it ended.
    void keep_the_rest() { keeps_the_rest_ = true; }

    // For a reader that skips records, which may have ended them.
    void forget_labels() { labels_.clear(); }

    // Command lists are then copied anew where they are needed.
    void forget_copied_lists() { ++generation_; }

    // Where the time that is wanted lies: 1 if it is still to come, -1 if it is over, and 0 while records are needed.
    [[nodiscard]] int wanted_time() const {
        constexpr int64_t kLongestWait = 60'000'000'000;
        if (keeps_ || is_wanted()) return 0;
        if (zone_ == 0) return 1;
        const bool awaits = std::ranges::any_of(queues_, [](const auto& queue) { return queue.second.is_unseen; });
        return awaits && now_ - plan_.edges.back() < kLongestWait ? 0 : -1;
    }

    void finish() {
        close_gap(now_);
        for (const auto& [device, counts] : counts_) sink_({schema::Counts::kType, counts.first, counts.second});
    }

  private:
    static constexpr uint64_t kStartUpStretches = 4;

    struct Queue {
        bool keeps_call = true;
        bool has_kept = false;
        bool is_unseen = false;
        uint32_t last_kept = 0;
    };

    void add(const schema::QueueLabel& label, const RecordView& record) {
        constexpr size_t kDeepest = 256;
        constexpr size_t kLongestText = 1024;
        std::vector<std::string>& open = labels_[label.queue];
        if (!open.empty() && (label.begins == 0 || open.size() == kDeepest)) open.pop_back();
        if (label.begins != 0) open.emplace_back(record.tail.substr(0, kLongestText));
        if (open.empty()) labels_.erase(label.queue);
        if (!gap_begin_) sink_(record);
    }

    [[nodiscard]] bool is_wanted() const { return zone_ > 0 && zone_ < plan_.edges.size(); }

    // Whether it is about a batch that may have been kept.
    bool is_awaited(const auto& record) {
        const Queue& queue = queues_[record.queue];
        return queue.has_kept && static_cast<int32_t>(record.serial - queue.last_kept) <= 0;
    }

    void add(const schema::Mark& mark, const RecordView& record) {
        decide(mark.number, mark.time);
        if (keeps_) sink_(record);
    }

    void decide(uint64_t number, int64_t time) {
        start_up_ += std::exchange(has_submits_, false) ? 1 : 0;
        is_chosen_ = keeps_the_rest_ || number % plan_.stride == 0;
        advance(time);
        update(now_);
    }

    void update(int64_t time) {
        const bool keeps = start_up_ < kStartUpStretches || (is_chosen_ && is_wanted());
        if (keeps && gap_begin_) close_gap(time);
        if (!keeps && !gap_begin_) gap_begin_ = time;
        keeps_ = keeps;
    }

    void advance(int64_t time) {
        while (zone_ < plan_.edges.size() && time >= plan_.edges[zone_]) {
            const int64_t edge = std::max(plan_.edges[zone_], now_);
            if (gap_begin_) close_gap(edge);
            ++zone_;
            update(edge);
        }
        now_ = std::max(now_, time);
    }

    // Times that come after their batch's gap was closed go into the next, which may have no length.
    void close_gap(int64_t end) {
        schema::Thinned gap{gap_begin_.value_or(end), end};
        const std::string tail = sums_.take(gap);
        gap.is_unread = gap_begin_ && !is_wanted() ? 1 : 0;
        if (gap.begin < gap.end || !tail.empty()) sink_(RecordView::of(gap, tail));
        gap_begin_.reset();
        if (gap.begin >= gap.end) return;
        // A reader takes a gap to close all labels.
        for (const auto& [queue, open] : labels_) {
            for (const std::string& text : open) sink_(RecordView::of(schema::QueueLabel{queue, 1}, text));
        }
    }

    void add(const schema::Thinned& earlier, const RecordView& record) {
        advance(earlier.begin);
        if (earlier.begin < earlier.end) forget_labels();
        const bool spans_an_edge = zone_ < plan_.edges.size() && earlier.end > plan_.edges[zone_];
        if (spans_an_edge) {
            if (gap_begin_) close_gap(now_);
            sink_(record);
        } else {
            gap_begin_ = gap_begin_.value_or(earlier.begin);
            if (is_wanted()) sums_.add(earlier, record.tail);
        }
        now_ = std::max(now_, earlier.end);
        if (spans_an_edge) advance(now_);
    }

    // A call is kept or dropped as a whole.
    void add(const schema::Submit& submit, const RecordView& record) {
        has_submits_ = true;
        Queue& queue = queues_[submit.queue];
        if ((submit.flags & schema::Submit::kFirstOfCall) != 0) {
            if (keeps_ && gap_begin_) close_gap(now_);
            advance(submit.time);
            queue.keeps_call = keeps_;
        }
        if (queue.keeps_call) {
            queue = {true, true, true, submit.serial};
            WorkSums::for_each<uint32_t>(record.tail, [this](uint32_t id) { copy_list(id); });
            sink_(record);
        } else if (is_wanted() && !sums_.add(submit, record.tail)) {
            notice_once(record.type, true, "The content of some batches was missing when they were thinned.");
        }
    }

    void copy_list(uint32_t id) {
        WorkSums::List* const list = sums_.find(id);
        if (list != nullptr && std::exchange(list->copied_in, generation_) != generation_)
            sink_(RecordView::of(schema::CommandList{id}, list->ops));
    }

    void add(const schema::Returned& returned, const RecordView& record) {
        constexpr int32_t kDeviceLost = -4;
        if (queues_[returned.queue].keeps_call) return sink_(record);
        // The call that first tells of a lost device may have run its work.
        const bool may_have_run = returned.result == kDeviceLost && !used_.contains(schema::Lost::kType);
        if (returned.result < 0 && !may_have_run && is_wanted()) sums_.withdraw(returned.queue);
    }

    void add(const schema::Seen& seen, const RecordView& record) {
        Queue& queue = queues_[seen.queue];
        if (queue.is_unseen) sink_(record);
        queue.is_unseen &= static_cast<int32_t>(seen.serial - queue.last_kept) < 0;
    }

    void add(const schema::Times& times, const RecordView& record) {
        if (!sums_.add(times, record.tail) && is_awaited(times)) sink_(record);
    }

    // Whether it is kept even in a stretch that is dropped.
    bool lasts(const RecordView& record) {
        if (schema::is_detail(record.type)) return false;
        const bool has_room = (used_[record.type] += record.size()) <= plan_.room_for_type;
        if (has_room || record.type == schema::Kernel::kType || record.type == schema::Queue::kType ||
            record.type == schema::Device::kType || record.type == schema::Notice::kType) {
            return true;
        }
        if (!keeps_)
            notice_once(0, false,
                        "Thinning dropped some shaders, names, compile times or other records that have no sums, "
                        "since they had outgrown their room.");
        return false;
    }

    void notice_once(uint16_t about, bool data_lost, std::string_view sentence) {
        if (!std::exchange(noticed_[about], true)) sink_(RecordView::of(schema::Notice{data_lost}, sentence));
    }

    const ThinningPlan plan_;
    const Sink sink_;
    WorkSums sums_;
    std::map<uint32_t, Queue> queues_;
    std::map<uint32_t, std::pair<std::string, std::string>> counts_;  // The latest of each device.
    std::map<uint32_t, std::vector<std::string>> labels_;             // Those open on each queue.
    std::map<uint16_t, uint64_t> used_;
    std::map<uint16_t, bool> noticed_;
    std::optional<int64_t> gap_begin_;
    int64_t now_ = 0;
    size_t zone_ = 0;  // How many edges have passed.
    uint64_t generation_ = 1;
    uint64_t start_up_ = 0;  // Stretches with submits so far.
    bool has_submits_ = false;
    bool is_chosen_ = true;
    bool keeps_ = true;
    bool keeps_the_rest_ = false;
};

}  // namespace vkpulse

// Short records: two or three bytes for a Submit, Returned or Seen that is like an earlier one of its chunk.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "format/chunk.h"
#include "format/thinning_schema.h"

namespace vkpulse {

struct RecordView {
    uint16_t type;
    std::string_view fixed;
    std::string_view tail;

    template <schema::Packed Record>
    static RecordView of(const Record& record, std::string_view tail = {}) {
        return {Record::kType, bytes_of(record), tail};
    }

    // Takes a record in its full form from the front.
    static std::optional<RecordView> take(std::string_view& records) {
        schema::RecordHeader header{};
        if (records.size() < sizeof header) return std::nullopt;
        std::memcpy(&header, records.data(), sizeof header);
        if (uint64_t{header.fixed_size} + header.tail_size > records.size() - sizeof header) return std::nullopt;
        const char* const fixed = records.data() + sizeof header;
        records.remove_prefix(sizeof header + header.fixed_size + header.tail_size);
        return RecordView{header.type, {fixed, header.fixed_size}, {fixed + header.fixed_size, header.tail_size}};
    }

    [[nodiscard]] size_t size() const { return sizeof(schema::RecordHeader) + fixed.size() + tail.size(); }

    [[nodiscard]] schema::RecordHeader header() const {
        return {type, static_cast<uint16_t>(fixed.size()), static_cast<uint32_t>(tail.size())};
    }
};

// What a chunk's short records refer to. The writer and the reader keep it alike.
class RecentCalls {
  public:
    static constexpr char kPadding = '\xFF';

  protected:
    enum Kind : uint8_t { kSubmit, kReturned, kSeen, kSelect };
    static constexpr uint8_t kShort = 0x80;
    static constexpr int kKindShift = 5;
    static constexpr uint8_t kGoesOn = 0x10;
    static constexpr int kFirstBits = 4;
    static constexpr int kTimeShift = 7;  // Times advance in steps of 128 ns.
    static constexpr size_t kMostCalls = 31;

    struct Queue {
        uint32_t id;
        uint32_t serial;
        uint32_t lag;  // Of its latest Seen behind its latest Submit.
    };

    struct Call {
        uint32_t queue;  // An index.
        uint32_t thread;
        uint32_t flags;
        uint32_t size;
        std::array<char, 64> tail;

        [[nodiscard]] std::string_view command_lists() const { return {tail.data(), size}; }
    };

    // Of a record in its full form.
    void note(const RecordView& record) {
        if (record.type == schema::Submit::kType) {
            note(read_as<schema::Submit>(record.fixed), record.tail);
        } else if (record.type == schema::Returned::kType) {
            time_ = read_as<schema::Returned>(record.fixed).time;
        } else if (record.type == schema::Seen::kType) {
            const auto seen = read_as<schema::Seen>(record.fixed);
            time_ = seen.time;
            if (const size_t at = find_queue(seen.queue); at < queue_count_)
                queues_[at].lag = queues_[at].serial - seen.serial;
        }
    }

    int64_t advance(uint64_t steps) { return static_cast<int64_t>(time_ += steps << kTimeShift); }

    std::array<Call, kMostCalls> calls_{};
    std::array<Queue, kMostCalls> queues_{};
    size_t call_count_ = 0;
    size_t queue_count_ = 0;
    size_t current_ = 0;
    uint64_t time_ = 0;

  private:
    [[nodiscard]] size_t find_queue(uint32_t id) const {
        size_t at = 0;
        while (at < queue_count_ && queues_[at].id != id) ++at;
        return at;
    }

    void note(const schema::Submit& submit, std::string_view tail) {
        time_ = submit.time;
        const size_t queue = find_queue(submit.queue);
        if (call_count_ < kMostCalls && tail.size() <= sizeof Call::tail) {
            if (queue == queue_count_) queues_[queue_count_++] = {submit.queue};
            Call& call = calls_[current_ = call_count_++];
            call = {static_cast<uint32_t>(queue), submit.thread, submit.flags, static_cast<uint32_t>(tail.size())};
            std::ranges::copy(tail, call.tail.begin());
        }
        if (queue < queue_count_) queues_[queue].serial = submit.serial;
    }
};

// It allocates nothing, and never writes more than the record's full form.
class Packer : public RecentCalls {
  public:
    static constexpr size_t kChunkBytes = 16 << 10;  // A chunk ends past this, which is what a damaged byte costs.

    void begin_chunk() {
        call_count_ = queue_count_ = 0;
        shortens_ = true;
    }

    // So that the next chunk's header is aligned.
    static size_t padding_for(size_t chunk_bytes) { return -chunk_bytes % sizeof(schema::ChunkHeader); }

    // Some of what it wrote got lost.
    void stop_until_next_chunk() { shortens_ = false; }

    void pack(const RecordView& record, char*& at) {
        if (shortens_ && call_count_ > 0 && shorten(record, at)) return;
        const schema::RecordHeader header = record.header();
        for (const std::string_view part : {bytes_of(header), record.fixed, record.tail})
            at = std::ranges::copy(part, at).out;
        note(record);
        if (record.type == schema::Frame::kType) frame_began_ = read_as<schema::Frame>(record.fixed).time;
    }

  private:
    static constexpr uint64_t kLongestStep = uint64_t{1} << 48;

    bool shorten(const RecordView& record, char*& at) {
        switch (record.type) {
            case schema::Submit::kType:
                return shorten_as<schema::Submit>(record, at);
            case schema::Returned::kType:
                return shorten_as<schema::Returned>(record, at);
            case schema::Seen::kType:
                return shorten_as<schema::Seen>(record, at);
            default:
                return false;
        }
    }

    template <typename Record>
    bool shorten_as(const RecordView& view, char*& at) {
        return view.fixed.size() == sizeof(Record) && shorten(read_as<Record>(view.fixed), view.tail, at);
    }

    bool shorten(const schema::Submit& submit, std::string_view tail, char*& at) {
        const uint64_t since = submit.time - time_;
        const auto fits = [&](const Call& call, const Queue& queue) {
            return queue.id == submit.queue && queue.serial + 1 == submit.serial && call.thread == submit.thread &&
                   call.flags == submit.flags && call.command_lists() == tail;
        };
        // Rounding must not move it into the frame before.
        const bool is_near_mark = static_cast<uint64_t>(submit.time) - frame_began_ < (1U << kTimeShift);
        if (since >= kLongestStep || is_near_mark || !select(fits, at)) return false;
        ++queues_[calls_[current_].queue].serial;
        write_step(kSubmit, since, at);
        return true;
    }

    bool shorten(const schema::Returned& returned, std::string_view /*tail*/, char*& at) {
        const uint64_t since = returned.time - time_;
        const auto fits = [&](const Call&, const Queue& queue) { return queue.id == returned.queue; };
        if (returned.result != 0 || since >= kLongestStep || !select(fits, at)) return false;
        write_step(kReturned, since, at);
        return true;
    }

    // Another thread's wait may have begun before the latest call.
    bool shorten(const schema::Seen& seen, std::string_view /*tail*/, char*& at) {
        const uint64_t since = seen.wait_began - time_;
        const auto fits = [&](const Call&, const Queue& queue) {
            return queue.id == seen.queue && queue.serial - queue.lag == seen.serial;
        };
        if (since + kLongestStep >= 2 * kLongestStep || seen.time < seen.wait_began || !select(fits, at)) return false;
        const int64_t steps = static_cast<int64_t>(since) >> kTimeShift;
        write_head(kSeen, (steps << 1) ^ (steps >> 63), at);
        const uint64_t waited = static_cast<uint64_t>(seen.time - advance(steps)) >> kTimeShift;
        write_leb128(at, waited);
        advance(waited);
        return true;
    }

    template <typename Fits>
    bool select(const Fits& fits, char*& at) {
        if (fits(calls_[current_], queues_[calls_[current_].queue])) return true;
        for (size_t call = 0; call < call_count_; ++call) {
            if (!fits(calls_[call], queues_[calls_[call].queue])) continue;
            *at++ = static_cast<char>(kShort | (kSelect << kKindShift) | (current_ = call));
            return true;
        }
        return false;
    }

    void write_step(Kind kind, uint64_t since, char*& at) {
        write_head(kind, since >> kTimeShift, at);
        advance(since >> kTimeShift);
    }

    static void write_head(Kind kind, uint64_t number, char*& at) {
        const uint64_t rest = number >> kFirstBits;
        *at++ = static_cast<char>(kShort | (kind << kKindShift) | (rest != 0 ? kGoesOn : 0) | (number % kGoesOn));
        if (rest != 0) write_leb128(at, rest);
    }

    uint64_t frame_began_ = 0;
    bool shortens_ = true;
};

class Unpacker : RecentCalls {
  public:
    // Gives each record of a chunk in its full form. False if some bytes are left that make no sense.
    // The views last as long as the chunk, but for those of Submit, Returned and Seen.
    template <typename Take>
    bool unpack(std::string_view chunk, bool is_packed, const Take& take) {
        call_count_ = queue_count_ = 0;
        while (!chunk.empty()) {
            const bool is_short = is_packed && (chunk.front() & kShort) != 0;
            if (is_short && (static_cast<uint8_t>(chunk.front()) >> kKindShift) % 4 == kSelect) {
                if (!select(chunk)) return false;
                continue;
            }
            const std::optional<RecordView> record = is_short ? expand(chunk) : RecordView::take(chunk);
            if (!record) return false;
            if (is_packed && !is_short) note(*record);
            take(*record);
        }
        return true;
    }

  private:
    bool select(std::string_view& chunk) {
        const auto first = static_cast<uint8_t>(chunk.front());
        chunk.remove_prefix(1);
        if (first == static_cast<uint8_t>(kPadding)) return true;
        current_ = first % (1U << kKindShift);
        return current_ < call_count_;
    }

    std::optional<RecordView> expand(std::string_view& chunk) {
        const auto first = static_cast<uint8_t>(chunk.front());
        chunk.remove_prefix(1);
        const std::optional<uint64_t> rest = (first & kGoesOn) != 0 ? take_leb128(chunk) : 0;
        if (!rest || call_count_ == 0) return std::nullopt;
        const uint64_t number = (*rest << kFirstBits) | (first % kGoesOn);
        const Call& call = calls_[current_];
        Queue& queue = queues_[call.queue];
        switch ((first >> kKindShift) % 4) {
            case kSubmit:
                submit_ = {advance(number), queue.id, ++queue.serial, call.thread, call.flags};
                return RecordView::of(submit_, call.command_lists());
            case kReturned:
                returned_ = {advance(number), queue.id, 0};
                return RecordView::of(returned_);
            default:
                const int64_t began = advance((number >> 1) ^ -(number & 1));
                const std::optional<uint64_t> waited = take_leb128(chunk);
                if (!waited) return std::nullopt;
                seen_ = {advance(*waited), began, queue.id, queue.serial - queue.lag};
                return RecordView::of(seen_);
        }
    }

    schema::Submit submit_{};
    schema::Returned returned_{};
    schema::Seen seen_{};
};

}  // namespace vkpulse

#include "decoder/container.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "decoder/plausible.h"
#include "format/chunk_reader.h"
#include "format/thinner.h"

namespace vkpulse {
namespace {

using schema::kCommandListSpan;
using schema::kStretchBytes;

template <typename Record>
std::optional<Record> find_next(ChunkReader& reader) {
    std::optional<Record> found;
    Unpacker unpacker;
    while (!found) {
        const auto chunk = reader.next_chunk();
        if (!chunk) break;
        unpacker.unpack(*chunk, reader.is_packed(), [&](const RecordView& record) {
            if (record.type == Record::kType && !found) found = read_as<Record>(record.fixed);
        });
    }
    return found;
}

int64_t find_origin(TraceBytes& bytes) {
    int64_t origin = kLatestTime;
    for (ChunkReader reader(bytes); reader.next_stream();) {
        if (const auto process = find_next<schema::Process>(reader)) origin = std::min(origin, process->time);
        reader.jump_to(std::max(reader.offset(), reader.stream_end()));
        while (reader.next_chunk()) continue;
    }
    return origin > 0 && origin < kLatestTime ? origin : 0;
}

// How far a reader can jump without passing a definition, or a mark from `until` on. It looks at a few marks only.
uint64_t farthest_jump(const ChunkReader& from, const schema::Mark& latest, int64_t until) {
    uint64_t good = from.offset();
    for (uint64_t bad = from.stream_end(); bad > good + kStretchBytes;) {
        const uint64_t middle = good + ((bad - good) / 2);
        ChunkReader probe = from;
        probe.jump_to(middle);
        const auto mark = find_next<schema::Mark>(probe);
        (mark && mark->definitions == latest.definitions && mark->time < until ? good : bad) = middle;
    }
    return good;
}

bool continues_call(const RecordView& record) {
    return record.type == schema::Returned::kType ||
           (record.type == schema::Submit::kType &&
            (read_as<schema::Submit>(record.fixed).flags & schema::Submit::kFirstOfCall) == 0);
}

constexpr uint64_t kForExecution = 70;  // Bytes of a report's peak memory.

// Executions that differ in variant or label also have a cell each.
uint64_t memory_if_timed(std::string_view ops) {
    constexpr uint64_t kForCell = 170;
    std::vector<uint32_t> works;
    uint64_t labels = 0;
    WorkSums::for_each<uint32_t>(ops, [&](uint32_t op) {
        if (schema::op_code(op) <= schema::Op::Pass) works.push_back(op);
        labels += op == schema::make_op(schema::Op::LabelEnd) ? 1 : 0;
    });
    std::ranges::sort(works);
    const uint64_t variants = works.size() - std::ranges::unique(works).size();
    return (kForExecution * works.size()) + (kForCell * std::min<uint64_t>(variants * (labels + 1), works.size()));
}

// One pass over a file with one plan.
class Pass {
  public:
    // Past `memory`, it only adds up what would be needed; or it stops, where the rest can be extrapolated.
    Pass(TraceBytes& bytes, const ThinningPlan& plan, uint64_t memory, bool extrapolates, void (*meanwhile)())
        : bytes_(bytes),
          reader_(bytes),
          plan_(plan),
          memory_(memory),
          extrapolates_(extrapolates),
          meanwhile_(meanwhile) {
        while (!gives_up() && reader_.next_stream()) read_stream();
        found.cut_off = reader_.cut_off;
        found.damaged |= reader_.damaged;
    }

    [[nodiscard]] bool fits() const { return needed_ <= memory_; }
    [[nodiscard]] double needed() const {
        const double part = gives_up() ? static_cast<double>(reader_.offset()) / static_cast<double>(bytes_.size) : 1;
        return static_cast<double>(needed_) / part;
    }

    Container found;

  private:
    static constexpr uint64_t kEnding = 4 * kStretchBytes;

    [[nodiscard]] bool gives_up() const { return extrapolates_ && !fits(); }

    void read_stream() {
        found.streams.emplace_back();
        found.held.emplace_back();
        if_timed_ = {};
        Thinner thinner(plan_, [this](const RecordView& record) { keep(record); });
        const bool keeps_all = plan_.stride == 1 && plan_.edges == ThinningPlan().edges;
        Unpacker unpacker;
        std::optional<schema::Mark> mark;
        uint64_t stretches = 0;
        int64_t stretch_left = 0;
        uint64_t next_jump = 0;
        while (!gives_up()) {
            const uint64_t at = reader_.offset();
            if (at + kEnding >= reader_.stream_end()) thinner.keep_the_rest();
            if (!keeps_all && at >= next_jump && thinner.wanted_time() != 0)
                next_jump = jump(thinner, mark) + kCommandListSpan;
            const auto chunk = reader_.next_chunk();
            if (!chunk) break;
            if (at / kCommandListSpan != reader_.offset() / kCommandListSpan) meanwhile_();
            // Stretches go by the file's bytes, but a long chunk holds many of them.
            const bool is_long = chunk->size() > kStretchBytes;
            found.damaged |= !unpacker.unpack(*chunk, reader_.is_packed(), [&](const RecordView& record) {
                if (record.type == schema::Mark::kType) mark = read_as<schema::Mark>(record.fixed);
                if (!keeps_all && !mark && stretch_left <= 0 && !continues_call(record)) {
                    thinner.begin_stretch(stretches++);
                    stretch_left = kStretchBytes;
                }
                if (is_long) stretch_left -= static_cast<int64_t>(record.size());
                keeps_all ? keep(record) : thinner.add(record);
            });
            if (!is_long) stretch_left -= static_cast<int64_t>(reader_.offset() - at);
        }
        thinner.finish();
        end_block();
    }

    // Returns up to where no other jump is possible. Without marks, definitions may be anywhere: those before the
    // window are needed, and of the later ones only how the program ended.
    uint64_t jump(Thinner& thinner, const std::optional<schema::Mark>& mark) {
        const bool is_over = thinner.wanted_time() < 0;
        uint64_t limit = is_over ? reader_.stream_end() : 0;
        if (mark) limit = farthest_jump(reader_, *mark, is_over ? INT64_MAX : plan_.edges.front());
        // The window's command lists were written within a span before it.
        const uint64_t before = is_over ? kEnding : 2 * kCommandListSpan;
        if (limit > reader_.offset() + before) {
            reader_.jump_to(limit - before);
            thinner.forget_labels();
        }
        return std::max(limit, reader_.offset());
    }

    void keep(const RecordView& record) {
        constexpr size_t kBlock = 1 << 20;
        needed_ += memory_for(record);
        if (!fits()) return;
        const schema::RecordHeader header = record.header();
        if (found.held.back().size() + record.size() > kBlock) {
            end_block();
            found.held.emplace_back().reserve(kBlock);
        }
        found.held.back().append(bytes_of(header)).append(record.fixed).append(record.tail);
    }

    void end_block() {
        found.streams.back().chunks.emplace_back(found.held.back());
        found.size += found.held.back().size();
    }

    // What a report takes for it at its peak, roughly.
    uint64_t memory_for(const RecordView& record) {
        constexpr uint64_t kForBatch = 500;
        constexpr uint64_t kForWord = 40;
        constexpr size_t kBytesOfTwoStamps = 12;
        switch (record.type) {
            case schema::CommandList::kType:
                if (!fits()) if_timed_.clear();
                if_timed_[read_as<schema::CommandList>(record.fixed).id] = memory_if_timed(record.tail);
                return kForBatch + (kForWord * record.tail.size() / sizeof(uint32_t));
            case schema::Submit::kType:
                if_batch_is_timed_ = 0;
                WorkSums::for_each<uint32_t>(record.tail, [&](uint32_t id) {
                    const auto known = if_timed_.find(id);
                    if (known != if_timed_.end()) if_batch_is_timed_ += known->second;
                });
                return kForBatch;
            case schema::Times::kType:
                // Those between two barriers share a span. The latest batch stands for the one that was timed.
                if (record.tail.size() <= kBytesOfTwoStamps) return 2 * kForExecution;
                return std::max<uint64_t>(if_batch_is_timed_, kForExecution * (record.tail.size() / 8));
            case schema::Returned::kType:
            case schema::Seen::kType:
                return record.size();
            default:
                return 4 * record.size();
        }
    }

    TraceBytes& bytes_;
    ChunkReader reader_;
    const ThinningPlan plan_;
    const uint64_t memory_;
    const bool extrapolates_;
    void (*const meanwhile_)();
    uint64_t needed_ = 0;
    std::unordered_map<uint32_t, uint64_t> if_timed_;  // Memory, by command list.
    uint64_t if_batch_is_timed_ = 0;
};

}  // namespace

Container read_container(std::string_view bytes) {
    TraceBytes trace(bytes);
    ChunkReader reader(trace);
    Container found{.size = bytes.size()};
    while (reader.next_stream()) {
        Container::Stream& stream = found.streams.emplace_back();
        stream.is_packed = reader.is_packed();
        while (const auto chunk = reader.next_chunk()) stream.chunks.push_back(*chunk);
    }
    found.cut_off = reader.cut_off;
    found.damaged = reader.damaged;
    return found;
}

Container read_container(int file, uint64_t size, const Window& window, uint64_t memory, void (*meanwhile)()) {
    constexpr int64_t kWideMargin = 10'000'000'000;
    constexpr int64_t kNarrowMargin = 100'000'000;
    constexpr int kMostPasses = 5;
    constexpr double kPartForSample = 0.25;  // A sample need not be as large as a trace that is read whole.
    constexpr double kLargestStride = 1e15;
    // The chunk that is being written may pass the end before it is read, and its checksum covers all of it.
    constexpr uint64_t kGrowth = 1 << 20;

    TraceBytes bytes(file, size);
    const bool is_whole = window.begin == 0 && !window.end;
    const int64_t origin = is_whole ? 0 : find_origin(bytes);
    ThinningPlan plan{.room_for_type = memory / 16, .room_for_lists = 32 << 20};
    for (int passes = 1;; ++passes) {
        const int64_t margin = passes == 1 ? kWideMargin : kNarrowMargin;
        if (window.begin > 0) {
            plan.edges[1] = origin + std::min(window.begin, kLongestTrace);
            plan.edges[0] = plan.edges[1] - margin;
        }
        if (window.end) {
            plan.edges[2] = origin + std::min(*window.end, kLongestTrace);
            plan.edges[3] = plan.edges[2] + margin;
        }
        bytes.size = size + kGrowth;
        // What is still too large in the end consists of definitions.
        Pass pass(bytes, plan, passes < kMostPasses ? memory : UINT64_MAX, is_whole || passes == 1, meanwhile);
        pass.found.is_sampled = plan.stride > 1;
        if (pass.fits()) return std::move(pass.found);
        if (!is_whole && passes == 1) continue;
        const double excess = pass.needed() / (kPartForSample * static_cast<double>(memory));
        plan.stride =
            std::bit_ceil(static_cast<uint64_t>(std::min(static_cast<double>(plan.stride) * excess, kLargestStride)));
    }
}

}  // namespace vkpulse

#include "decoder/decoder.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "common/kernel_identity.h"
#include "format/work_sums.h"

namespace vkpulse {
namespace {

using decoded::kNone;

constexpr int32_t kDeviceLost = -4;

// Steps and executions each. Only the small room is taken before all has been counted.
constexpr uint64_t kSmallRoom = uint64_t{1} << 21;
constexpr uint64_t kRoomForAnyTrace = uint64_t{1} << 24;
constexpr uint64_t kRoomForEachByte = 1024;
constexpr uint64_t kMostRoom = uint64_t{1} << 30;

bool resolve(uint32_t& id, const RowsById& rows) {
    const auto found = rows.find(id);
    if (found != rows.end()) id = found->second;
    return found != rows.end();
}

// Faults on small pages would take longer than filling them does. NumPy asks the same for its arrays.
template <typename T>
void reserve_column(std::vector<T>& column, size_t rows) {
    constexpr size_t kHugePage = 2 << 20;
    column.reserve(rows);
    void* begin = column.data();
    size_t size = rows * sizeof(T);
    if (std::align(kHugePage, kHugePage, begin, size) != nullptr) madvise(begin, size, MADV_HUGEPAGE);
}

// Reserved pages that stay untouched cost only address space, and growing would copy the largest tables many times.
void reserve(decoded::Tables& tables, size_t trace_bytes) {
    if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) return;
    const size_t rows = trace_bytes / 6;
    decoded::Executions& executions = tables.executions;
    const auto reserve_all = [rows](auto&... columns) { (reserve_column(columns, rows), ...); };
    reserve_all(executions.batch, executions.site, executions.offset, executions.duration, executions.flags,
                tables.barrier_gaps.execution, tables.barrier_gaps.duration);
    reserve_column(tables.batches, trace_bytes / 64);
}

// False if the room was enough already.
bool widen(uint64_t& room, uint64_t needed, uint64_t most, const char* what) {
    if (needed > most) {
        throw std::invalid_argument("it unfolds to more than " + std::to_string(most) + " " + what +
                                    ", the limit for its size. Record a shorter run");
    }
    return needed > room && std::exchange(room, most) != most;
}

}  // namespace

decoded::Tables decode_trace(const Container& container) {
    const uint64_t most = std::min(kRoomForAnyTrace + (kRoomForEachByte * container.size), kMostRoom);
    const uint64_t small = std::min(kSmallRoom + container.size, most);
    for (decoded::Size room{small, small};;) {
        decoded::Tables tables{.cut_off = container.cut_off, .damaged = container.damaged, .room = room};
        reserve(tables, container.size);
        Decoder decoder(tables);
        for (const Container::Stream& stream : container.streams) decoder.read_stream(stream);
        const bool more_steps = widen(room.steps, tables.needed.steps, most, "steps");
        if (!widen(room.executions, tables.needed.executions, most, "timed executions") && !more_steps) return tables;
    }
}

void Decoder::read_stream(const Container::Stream& stream) {
    ++stream_;
    // Clearing would keep the buckets, and go through them again for every stream.
    const auto renew = []<typename... Maps>(Maps&... maps) { ((maps = Maps()), ...); };
    renew(devices_, kernels_, variants_, substitutes_, queues_, command_lists_);
    Unpacker unpacker;
    for (const std::string_view chunk : stream.chunks) {
        tables_.damaged |= !unpacker.unpack(chunk, stream.is_packed, [this](const RecordView& record) {
            using namespace schema;
            dispatch<Submit, Returned, Seen, Times, Outcomes, CommandList, QueueLabel, Process, Device, schema::Queue,
                     Module, Kernel, Name, Variant, Compile, Clock, Notice, Timing, Upkeep, Counts, FirstUse, Gap,
                     Substitute, Trial, Obstacle, Check, Applied, Executable, Lost, ProcessState, Thinned>(
                record.type, record.fixed, record.tail);
            dispatch<Frame, Blocked, ThreadTime, Geometry, DrawCount, DrawSample, Memory, HeapBudget, Reading,
                     AccessList, SyncEvent, BarrierTrial, CounterSamples, FinalCount>(record.type, record.fixed,
                                                                                      record.tail);
        });
    }
}

template <typename... Records>
void Decoder::dispatch(uint16_t type, std::string_view fixed, std::string_view tail) {
    std::ignore = ((type == Records::kType && (admit(read_as<Records>(fixed), tail), true)) || ...);
}

template <typename Record>
void Decoder::admit(Record record, std::string_view tail) {
    if (plausibility_.admit(record)) {
        read(std::as_const(record), tail);
    } else {
        ++tables_.impossible_records;
    }
}

template <typename Record>
int32_t Decoder::list(const Record& record, std::string_view tail) {
    decoded::Listed<Record>& listed = tables_.list<Record>();
    listed.records.push_back(record);
    listed.streams.push_back(stream_);
    listed.tails.push_back(tail);
    return static_cast<int32_t>(listed.records.size() - 1);
}

template <typename Record>
void Decoder::read_of_device(Record record, std::string_view tail) {
    if constexpr (requires { record.device; }) {
        if (!resolve(record.device, devices_)) return;
    }
    if constexpr (requires { record.pass; }) {
        if (!resolve(record.pass, kernels_)) return;
    }
    if constexpr (requires { record.kernel; }) {
        if (!resolve(record.kernel, kernels_)) return;
    }
    list(record, tail);
}

void Decoder::read(const schema::Device& record, std::string_view tail) {
    if (devices_.contains(record.id)) return;
    devices_[record.id] = list(record, tail);
    tables_.counts.emplace_back();
}

void Decoder::read(schema::Queue record, std::string_view tail) {
    if (!queues_.contains(record.id) && resolve(record.device, devices_)) queues_[record.id].row = list(record, tail);
}

void Decoder::read(schema::Kernel record, std::string_view tail) {
    if (kernels_.contains(record.id) || !resolve(record.device, devices_)) return;
    kernels_[record.id] = list(record, tail);
    tables_.first_batches.push_back(kNone);
    tables_.executed.push_back(0);
}

void Decoder::read(schema::Name record, std::string_view tail) {
    if (record.kernel == 0) {
        record.kernel = UINT32_MAX;
    } else if (record.source < 2 && resolve(record.kernel, kernels_)) {
        names_[record.kernel][record.source] = tail.substr(0, kLongestKernelName);
    } else {
        return;
    }
    list(record, tail);
}

uint64_t Decoder::identity_of(uint32_t kernel) {
    const schema::Kernel& record = tables_.list<schema::Kernel>().records[kernel];
    const auto& [name, module_name] = names_[kernel];
    return combine(kernel_identity(record.hash, name, module_name), record.device);
}

void Decoder::read(schema::Variant record, std::string_view tail) {
    const bool whole = tail.size() >= uint64_t{record.words} * 5;
    if (whole && !variants_.contains(record.id) && resolve(record.kernel, kernels_))
        variants_[record.id] = list(record, tail);
}

void Decoder::read(schema::Compile record, std::string_view tail) {
    if (!resolve(record.kernel, kernels_)) record.kernel = UINT32_MAX;
    if (resolve(record.device, devices_)) list(record, tail);
}

void Decoder::read(schema::Clock record, std::string_view tail) {
    if (resolve(record.device, devices_)) list(record, tail);
}

void Decoder::read(schema::Lost record, std::string_view tail) {
    if (resolve(record.device, devices_) && lost_at_.emplace(record.device, record.time).second) list(record, tail);
}

void Decoder::read(const schema::CommandList& record, std::string_view tail) {
    command_lists_[record.id] = {combine(stream_, hash_text(tail)), tail};
}

Decoder::Queue* Decoder::queue(uint32_t id) {
    const auto found = queues_.find(id);
    if (found == queues_.end()) return nullptr;
    // What follows a gap says nothing of when the earlier batches ended, and their labels may have been closed.
    Queue& on = found->second;
    if (std::exchange(on.gaps_seen, gaps_) != gaps_) {
        on.first_of_call = on.first_unseen = on.batches.size();
        on.labels = {};
    }
    return &on;
}

std::optional<int32_t> Decoder::layout_of(std::string_view command_list_ids, Queue& queue) {
    batch_command_lists_.clear();
    for (; command_list_ids.size() >= 4; command_list_ids.remove_prefix(4)) {
        const auto command_list = command_lists_.find(read_as<uint32_t>(command_list_ids));
        if (command_list == command_lists_.end()) return std::nullopt;
        batch_command_lists_.push_back(command_list->second);
    }
    return layouts_.intern(batch_command_lists_, variants_, queue.labels);
}

void Decoder::read(const schema::Submit& record, std::string_view tail) {
    Queue* on = queue(record.queue);
    const std::optional<int32_t> layout = on != nullptr ? layout_of(tail, *on) : std::nullopt;
    if (!layout) ++tables_.unreadable_submits;
    if (on == nullptr) return;

    const auto row = static_cast<int32_t>(tables_.batches.size());
    // Serials are searched in order, and wrap within days.
    if (!on->batches.empty() && record.serial < on->batches.back().first) {
        on->batches.clear();
        on->first_of_call = on->first_unseen = 0;
    }
    if ((record.flags & schema::Submit::kFirstOfCall) != 0) on->first_of_call = on->batches.size();
    on->batches.emplace_back(record.serial, row);
    tables_.batches.push_back({.submitted = record.time,
                               .queue = on->row,
                               .layout = layout.value_or(Layouts::kEmpty),
                               .thread = record.thread,
                               .flags = record.flags & UINT8_MAX});
    find_first_executions(row, record);
}

// Only a layout that is new can hold a kernel that has not run before.
void Decoder::find_first_executions(int32_t batch, const schema::Submit& record) {
    decoded::Batch& row = tables_.batches[batch];
    if (row.layout <= layouts_searched_) return;
    layouts_searched_ = row.layout;
    const std::span steps = layouts_.steps(row.layout);
    for (uint32_t position = 0; position < steps.size(); ++position) {
        if (steps[position].site == kNone) continue;
        const uint32_t kernel =
            tables_.list<schema::Variant>().records[tables_.sites[steps[position].site].variant].kernel;
        if (tables_.first_batches[kernel] != kNone) continue;
        tables_.first_batches[kernel] = batch;
        const uint64_t identity = identity_of(kernel);
        if (!identities_run_.insert(identity).second || kernel < kernels_before_thinning_) continue;
        // Its true first execution may have been before the recording began.
        const auto first = first_uses_.find(identity);
        if (first != first_uses_.end() &&
            (first->second.queue != record.queue || first->second.serial != record.serial))
            continue;
        first_executions_[batch].push_back(position);
        row.flags |= decoded::Batch::kHasFirstExecution;
    }
}

void Decoder::read(const schema::Returned& record, std::string_view /*tail*/) {
    Queue* on = queue(record.queue);
    if (on == nullptr) return;
    // The call that first tells of a lost device may have run its work.
    const auto lost = lost_at_.find(tables_.list<schema::Queue>().records[on->row].device);
    const bool known_lost = lost != lost_at_.end() && lost->second < record.time;
    const bool refused = record.result < 0 && (record.result != kDeviceLost || known_lost);
    for (const auto& [serial, row] : std::span(on->batches).subspan(on->first_of_call)) {
        tables_.batches[row].returned = record.time;
        // A batch with times did run, and its executions belong to its layout.
        if (refused && tables_.batches[row].span == kNone) tables_.batches[row].layout = Layouts::kEmpty;
    }
    on->first_of_call = on->batches.size();
}

void Decoder::read(const schema::Outcomes& record, std::string_view tail) {
    if (Queue* on = queue(record.queue)) on->outcomes = {record.serial, tail};
}

void Decoder::read(const schema::Times& record, std::string_view tail) {
    const Queue* on = queue(record.queue);
    if (on == nullptr) return;
    const auto found = std::ranges::lower_bound(on->batches, record.serial, {}, &std::pair<uint32_t, int32_t>::first);
    if (found == on->batches.end() || found->first != record.serial) return;

    decoded::Batch& row = tables_.batches[found->second];
    row.harvested = record.time;
    row.first_tick = record.first_tick;
    row.cost = record.cost;
    std::span<const uint32_t> first_executions;
    if ((row.flags & decoded::Batch::kHasFirstExecution) != 0) first_executions = first_executions_[found->second];
    const std::string_view outcomes = on->outcomes.first == record.serial ? on->outcomes.second : std::string_view();
    spans_.add(found->second, layouts_.steps(row.layout), first_executions, tail, outcomes);
}

void Decoder::read(const schema::Seen& record, std::string_view /*tail*/) {
    Queue* on = queue(record.queue);
    if (on == nullptr) return;
    for (; on->first_unseen < on->batches.size() && on->batches[on->first_unseen].first <= record.serial;
         ++on->first_unseen) {
        decoded::Batch& row = tables_.batches[on->batches[on->first_unseen].second];
        row.seen = record.time;
        row.wait_began = record.wait_began;
    }
}

void Decoder::read(const schema::QueueLabel& record, std::string_view tail) {
    if (Queue* on = queue(record.queue))
        record.begins != 0 ? on->labels.of_queue.push(tail) : on->labels.of_queue.pop();
}

void Decoder::read(schema::Counts record, std::string_view tail) {
    constexpr size_t kEntry = sizeof(uint32_t) + sizeof(uint64_t);
    if (!resolve(record.device, devices_) || record.batches < tables_.counts[record.device].batches) return;
    tables_.counts[record.device] = record;
    for (; tail.size() >= kEntry; tail.remove_prefix(kEntry)) {
        auto kernel = read_as<uint32_t>(tail);
        const auto count = read_as<uint64_t>(tail.substr(sizeof kernel));
        if (count >= kLargestCount) {
            ++tables_.impossible_records;
        } else if (resolve(kernel, kernels_) && !finally_counted_.contains(kernel)) {
            tables_.executed[kernel] = count;
        }
    }
}

void Decoder::read(const schema::Gap& record, std::string_view tail) {
    list(record, tail);
    ++gaps_;
}

void Decoder::read(const schema::Thinned& record, std::string_view tail) {
    const int32_t gap = list(record, {});
    if (record.end > record.begin) {
        ++gaps_;
        kernels_before_thinning_ = tables_.executed.size();
    }
    const auto add = [&](uint64_t id, const auto& rows, auto& sums, auto... values) {
        const auto found = rows.find(static_cast<uint32_t>(id));
        if (((values >= kLatestTime) || ...)) {
            ++tables_.impossible_records;
        } else if (found != rows.end()) {
            sums.push_back({gap, row_of(found->second), static_cast<int64_t>(values)...});
        }
    };
    WorkSums::for_each<schema::QueueSum>(take_field(tail), [&](const schema::QueueSum& sum) {
        add(sum.queue, queues_, tables_.thinned_submits, sum.submits);
    });
    WorkSums::for_each<schema::KernelSum>(take_field(tail), [&](const schema::KernelSum& sum) {
        add(sum.kernel, kernels_, tables_.thinned_work, sum.count, sum.amount, sum.timed, sum.ticks);
    });
}

void Decoder::read(schema::FirstUse record, std::string_view /*tail*/) {
    if (resolve(record.kernel, kernels_)) first_uses_.emplace(identity_of(record.kernel), record);
}

// It is a definition, and so can arrive before older Counts.
void Decoder::read(schema::FinalCount record, std::string_view /*tail*/) {
    if (resolve(record.kernel, kernels_) && finally_counted_.insert(record.kernel).second)
        tables_.executed[record.kernel] = record.executions;
}

void Decoder::read(schema::Substitute record, std::string_view tail) {
    if (resolve(record.kernel, kernels_)) substitutes_[record.id] = list(record, tail);
}

void Decoder::read(schema::Trial record, std::string_view tail) {
    if (resolve(record.substitute, substitutes_) && resolve(record.variant, variants_)) list(record, tail);
}

void Decoder::read(schema::Obstacle record, std::string_view tail) {
    if (resolve(record.kernel, kernels_)) list(record, tail);
}

void Decoder::read(schema::Check record, std::string_view tail) {
    if (resolve(record.variant, variants_)) list(record, tail);
}

void Decoder::read(schema::Applied record, std::string_view tail) {
    if (resolve(record.variant, variants_)) list(record, tail);
}

void Decoder::read(schema::Executable record, std::string_view tail) {
    if (resolve(record.kernel, kernels_)) list(record, tail);
}

}  // namespace vkpulse

// Reads streams of records into tables. It trusts nothing: a record that refers to something unknown is left out.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "decoder/container.h"
#include "decoder/layouts.h"
#include "decoder/plausible.h"
#include "decoder/spans.h"

namespace vkpulse {

// The tables point into the chunks. Throws std::invalid_argument, with the cause, for what it refuses.
decoded::Tables decode_trace(const Container& container);

class Decoder {
  public:
    // The tables point into the chunks' bytes.
    explicit Decoder(decoded::Tables& tables) : tables_(tables), layouts_(tables), spans_(tables) {}

    void read_stream(const Container::Stream& stream);

  private:
    struct Queue {
        int32_t row = 0;
        QueueLabels labels;
        std::vector<std::pair<uint32_t, int32_t>> batches;  // Serial and row.
        size_t first_of_call = 0;
        size_t first_unseen = 0;
        size_t gaps_seen = 0;
        std::pair<uint32_t, std::string_view> outcomes;  // The latest: serial and tail.
    };

    template <typename... Records>
    void dispatch(uint16_t type, std::string_view fixed, std::string_view tail);

    template <typename Record>
    void admit(Record record, std::string_view tail);

    template <typename Record>
    int32_t list(const Record& record, std::string_view tail);

    template <typename Record>
    void read(const Record& record, std::string_view tail) {
        if constexpr (schema::OfFrames<Record> || schema::OfBarriers<Record> || requires { record.pass; }) {
            read_of_device(record, tail);
        } else {
            list(record, tail);
        }
    }
    template <typename Record>
    void read_of_device(Record record, std::string_view tail);
    void read(const schema::Device& record, std::string_view tail);
    void read(schema::Queue record, std::string_view tail);
    void read(schema::Kernel record, std::string_view tail);
    void read(schema::Name record, std::string_view tail);
    void read(schema::Variant record, std::string_view tail);
    void read(schema::Compile record, std::string_view tail);
    void read(schema::Clock record, std::string_view tail);
    void read(schema::Lost record, std::string_view tail);
    void read(const schema::CommandList& record, std::string_view tail);
    void read(const schema::Submit& record, std::string_view tail);
    void read(const schema::Returned& record, std::string_view tail);
    void read(const schema::Outcomes& record, std::string_view tail);
    void read(const schema::Times& record, std::string_view tail);
    void read(const schema::Seen& record, std::string_view tail);
    void read(const schema::QueueLabel& record, std::string_view tail);
    void read(schema::Counts record, std::string_view tail);
    void read(const schema::Gap& record, std::string_view tail);
    void read(const schema::Thinned& record, std::string_view tail);
    void read(schema::FirstUse record, std::string_view tail);
    void read(schema::FinalCount record, std::string_view tail);
    void read(schema::Substitute record, std::string_view tail);
    void read(schema::Trial record, std::string_view tail);
    void read(schema::Obstacle record, std::string_view tail);
    void read(schema::Check record, std::string_view tail);
    void read(schema::Applied record, std::string_view tail);
    void read(schema::Executable record, std::string_view tail);

    static int32_t row_of(const Queue& queue) { return queue.row; }
    static int32_t row_of(uint32_t row) { return static_cast<int32_t>(row); }
    Queue* queue(uint32_t id);
    uint64_t identity_of(uint32_t kernel);
    std::optional<int32_t> layout_of(std::string_view command_list_ids, Queue& queue);
    void find_first_executions(int32_t batch, const schema::Submit& record);

    decoded::Tables& tables_;
    Layouts layouts_;
    Spans spans_;
    Plausibility plausibility_;
    int32_t stream_ = -1;
    int32_t layouts_searched_ = 0;
    size_t gaps_ = 0;
    size_t kernels_before_thinning_ = 0;  // These may have run in what was dropped.
    std::unordered_map<int32_t, std::vector<uint32_t>> first_executions_;
    std::unordered_map<uint32_t, int64_t> lost_at_;  // By the device's row.

    // Each pipeline has a kernel record, but of those with one identity only the first to run has a first execution.
    std::unordered_map<uint32_t, std::array<std::string_view, 2>> names_;  // By the kernel's row and NameSource.
    std::unordered_map<uint64_t, schema::FirstUse> first_uses_;            // By identity.
    std::unordered_set<uint64_t> identities_run_;
    std::unordered_set<uint32_t> finally_counted_;  // Rows of kernels.

    // Ids belong to one stream.
    RowsById devices_;
    RowsById kernels_;
    RowsById variants_;
    RowsById substitutes_;
    std::unordered_map<uint32_t, Queue> queues_;
    std::unordered_map<uint32_t, CommandListOps> command_lists_;
    std::vector<CommandListOps> batch_command_lists_;
};

}  // namespace vkpulse

// The trace decoder. An input is decoded as it is, and again with right checksums, or libFuzzer would reach nothing.
#include "decoder/decoder.h"

#include <stdexcept>
#include <vector>

#include "format/chunk.h"
#include "fuzz/harness.h"

namespace {

using namespace vkpulse;

void mend_checksums(std::vector<char>& trace) {
    for (std::string_view rest = bytes_in(trace); rest.size() >= sizeof(schema::StreamHeader);) {
        if (rest.starts_with(bytes_in(schema::kMagic))) {
            rest.remove_prefix(sizeof(schema::StreamHeader));
            continue;
        }
        const std::string_view records = rest.substr(sizeof(schema::ChunkHeader), read_as<uint32_t>(rest));
        const schema::ChunkHeader header{static_cast<uint32_t>(records.size()), crc32(records)};
        std::memcpy(trace.data() + (trace.size() - rest.size()), &header, sizeof header);
        rest.remove_prefix(sizeof header + records.size());
    }
}

// Python indexes with these without looking.
void check_rows(decoded::Tables& tables) {
    const auto in = [](int64_t row, const auto& table) { return row >= 0 && row < std::ssize(table); };
    const auto& variants = tables.list<schema::Variant>().records;
    for (const auto& batch : tables.batches) {
        require(in(batch.layout, tables.layouts) && in(batch.queue, tables.list<schema::Queue>().records),
                "a batch has a layout and a queue");
    }
    for (const auto& site : tables.sites) {
        require(in(site.variant, variants) && (site.label == decoded::kNone || in(site.label, tables.label_texts)),
                "a site has a variant and a label");
    }
    for (const auto& variant : variants) require(in(variant.kernel, tables.executed), "a variant has a kernel");
    for (const auto& tally : tables.tallies) require(in(tally.site, tables.sites), "a tally has a site");
    for (const int32_t site : tables.executions.site) require(in(site, tables.sites), "an execution has a site");
    for (const int64_t row : tables.barrier_gaps.execution)
        require(in(row, tables.executions.site), "a gap has an execution");
}

std::string decode(std::string_view trace) {
    try {
        decoded::Tables tables = decode_trace(read_container(trace));
        check_rows(tables);
        return std::to_string(tables.batches.size()) + " batches";
    } catch (const std::invalid_argument& error) {
        return error.what();
    }
}

}  // namespace

std::string exercise(std::string_view input) {
    std::string outcome = decode(input);
    std::vector mended(input.begin(), input.end());
    mend_checksums(mended);
    if (bytes_in(mended) != input) decode(bytes_in(mended));
    return outcome;
}

// What a render pass draws, or the part of it that one command buffer holds.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "features/geometry/queries.h"
#include "format/chunk.h"
#include "format/draw_schema.h"

namespace vkpulse {

struct Capabilities;
class Kernel;

// A bit for each of a command buffer's timed versions.
using VersionMask = uint8_t;

// One pipeline under one label.
struct DrawSite {
    schema::DrawCount count{};
    std::string labels;        // As in the record's tail.
    Kernel* kernel = nullptr;  // Valid only until its command buffer's submit call returns.
};

// Consecutive draws with one pipeline, between queries.
struct DrawRun {
    static constexpr uint32_t kNoValue = UINT32_MAX;
    uint32_t site = 0;
    uint32_t draws = 0;
    uint32_t views = 1;  // In multiview, a query takes a slot for each.
    uint32_t samples = 1;
    bool several_labels = false;
    // Where its results are among those of their kind. A run's timestamp is the one that ends it.
    std::array<uint32_t, kQueryKinds> values{kNoValue, kNoValue, kNoValue};
    uint32_t began = kNoValue;
};

// Those of one command buffer in one pass. Executions share them until their results have been read.
struct DrawRuns {
    // A result that the GPU did not write.
    static constexpr uint64_t kMissing = UINT64_MAX;

    std::vector<DrawSite> sites;  // Without their counts.
    std::vector<DrawRun> runs;
    std::array<QueryBlocks, kQueryKinds> blocks;
    uint64_t tick_mask = 0;
    bool in_original = false;  // Its queries may run in any shadow that executes their secondary.
    std::atomic<bool> is_reset = false;
};

struct PassGeometry {
    struct Sampled {
        std::shared_ptr<DrawRuns> runs;
        VersionMask versions = 0;  // Those of the holder's that have the queries.
        std::string outer_labels;
    };

    schema::Geometry record{};
    uint32_t views = 1;
    QueryBlocks blocks;  // Around the whole of it, under --geometry alone.
    std::vector<DrawSite> sites;
    std::vector<Sampled> sampled;
    bool continues = false;  // It is the rest of a pass that began in another command buffer.

    void absorb(const PassGeometry& piece);

    void add_counts(Chunk& chunk) const;
    // Reads the results of `sampled` from `values` on, and returns their end. Their statistics go into `record` too.
    const uint64_t* add_samples(const uint64_t* values, const Capabilities& device, Chunk& chunk);
};

}  // namespace vkpulse

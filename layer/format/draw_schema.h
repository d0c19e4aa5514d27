// The records of --draws. Each can be read alone. The tail of both is the labels that were opened inside the pass, as
// fields from the outermost in.
#pragma once

#include "format/schema.h"

namespace vkpulse::schema {

// What one pipeline drew under one label, in one execution of a pass. It comes from the recorded commands.
struct DrawCount {
    static constexpr uint16_t kType = 85;
    int64_t time;  // Just before its submit call.
    uint64_t vertices;
    uint64_t vertex_bytes;
    uint64_t buffered_vertices;  // As in Geometry.
    uint64_t pixels;             // Of the pass, in all its views.
    uint32_t draws;              // Commands.
    uint32_t uncounted_draws;    // Those whose vertices only the GPU knows.
    uint32_t blended_draws;
    uint32_t offscreen;
    uint32_t pass;
    uint32_t kernel;
};

// What queries found around runs of like draws, in one execution of a pass. One with no draws is of an empty run, and
// shows what the queries themselves take.
struct DrawSample {
    static constexpr uint16_t kType = 86;
    static constexpr uint32_t kTimed = 1;
    static constexpr uint32_t kStatistics = 2;
    static constexpr uint32_t kOcclusion = 4;
    static constexpr uint32_t kSeveralLabels = 8;
    int64_t time;  // As in DrawCount.
    int64_t duration;
    uint64_t assembled_vertices;
    uint64_t vertex_invocations;
    uint64_t fragment_invocations;
    uint64_t passed;  // Samples that passed all tests, divided by the samples of a pixel.
    uint32_t draws;
    uint32_t runs;
    uint32_t pass;
    uint32_t kernel;
    uint32_t flags;
    uint32_t reserved;
};

}  // namespace vkpulse::schema

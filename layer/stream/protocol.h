// What the layer and its controllers say to each other. docs/protocol.md explains it.
// Fields are only ever appended to a message, and numbers are never reused.
#pragma once

#include <array>
#include <cstdint>

#include "stream/schema.h"

namespace vkpulse::protocol {

inline constexpr std::array<char, 4> kMagic{'V', 'K', 'P', 'L'};
inline constexpr uint16_t kVersion = 1;
inline constexpr uint32_t kLargestRequest = 64 << 10;
inline constexpr uint32_t kLargestReply = 32 << 20;

// A message is one frame: this, the fixed part, then the tail. It has this layout in every version.
struct Head {
    std::array<char, 4> magic = kMagic;
    uint16_t version = kVersion;
    uint16_t format = schema::kFormatVersion;
    uint16_t type = 0;
    uint16_t fixed_size = 0;
};

// From a controller. It says how far it has come, and gets one Update as soon as there is more.
struct Fetch {
    static constexpr uint16_t kType = 1;
    uint64_t session;      // Any other than the program's starts afresh.
    uint64_t definitions;  // Bytes.
    uint64_t segment;      // The first that it lacks.
};

struct Leave {
    static constexpr uint16_t kType = 2;
    uint64_t session;
};

struct SetTiming {
    static constexpr uint16_t kType = 3;
    uint32_t mode;
};

// From the layer. Tail: a sentence for the user.
struct Refusal {
    static constexpr uint16_t kType = 128;
    uint32_t request;  // Its type.
};

// Tail: the fields definitions, records and counts. Records come only once the definitions are complete.
struct Update {
    static constexpr uint16_t kType = 129;
    static constexpr uint32_t kHasStretch = 1;
    static constexpr uint32_t kMore = 2;  // The next Fetch will be answered at once.
    uint64_t session;
    uint64_t definitions;  // Where those in the tail begin.
    uint64_t segment;      // The first that was asked for, which may be gone.
    uint64_t next_segment;
    int64_t started;  // The time of the Process record.
    int64_t begin;
    int64_t end;
    uint64_t batches_before;
    uint64_t batches_after;
    uint32_t mode;
    uint32_t flags;
};

// The program exits. It goes ahead of the last records, for which time may run out. Tail: the final counts.
struct Farewell {
    static constexpr uint16_t kType = 130;
    uint64_t session;
    int64_t end;
    uint64_t batches;
};

}  // namespace vkpulse::protocol

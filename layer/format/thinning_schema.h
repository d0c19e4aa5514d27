// The records that keep a long trace small: types 110 to 119, under the same rules as schema.h.
#pragma once

#include "format/barrier_schema.h"
#include "format/draw_schema.h"
#include "format/frame_schema.h"

namespace vkpulse::schema {

// A stream with this version may hold short records and the two below. The layer's files have it.
inline constexpr uint32_t kPackedVersion = 2;

inline constexpr uint64_t kStretchBytes = 32 << 10;
// About this often, command lists are written anew, so that a reader need not look back any further.
inline constexpr uint64_t kCommandListSpan = 4 << 20;

// Begins a stretch, which thinning keeps or drops as a whole.
struct Mark {
    static constexpr uint16_t kType = 110;
    int64_t time;
    uint64_t number;       // Counts the stream's stretches, the dropped ones too.
    uint64_t definitions;  // Between two marks that agree in it, there is only detail.
};

// A time of which the detail was dropped, and the work that was submitted in it.
// Tail: two fields, the arrays of QueueSum and KernelSum.
struct Thinned {
    static constexpr uint16_t kType = 111;
    int64_t begin;
    int64_t end;
    uint64_t draws;
    uint32_t is_unread;  // 1 outside the time that a reader asked for. It has no sums then.
    uint32_t reserved;
};

struct QueueSum {
    uint64_t queue;
    uint64_t submits;
};

struct KernelSum {
    uint64_t kernel;
    uint64_t count;
    uint64_t amount;  // A copy's bytes, or a pass's draws.
    uint64_t timed;   // Those that had a span to themselves,
    uint64_t ticks;   // and the sum of these spans.
};

// What comes without end, and no other stretch needs. Thinning keeps all else, types that it does not know included.
constexpr bool is_detail(uint16_t type) {
    switch (type) {
        case Submit::kType:
        case Returned::kType:
        case Seen::kType:
        case Times::kType:
        case Outcomes::kType:
        case CommandList::kType:
        case QueueLabel::kType:
        case Clock::kType:
        case Upkeep::kType:
        case SyncEvent::kType:
        case BarrierTrial::kType:
        case DrawCount::kType:
        case DrawSample::kType:
        case Mark::kType:
            return true;
        default:
            return type >= Frame::kType && type < 50;  // As in OfFrames.
    }
}

}  // namespace vkpulse::schema

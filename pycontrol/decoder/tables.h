// What the decoder makes of a trace. pycontrol/vkpulse/trace/tables.py says what each column means.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "format/barrier_schema.h"
#include "format/counter_schema.h"
#include "format/draw_schema.h"
#include "format/frame_schema.h"
#include "format/shader_schema.h"
#include "format/thinning_schema.h"

namespace vkpulse::decoded {

inline constexpr int32_t kNone = -1;

struct Batch {
    static constexpr uint32_t kSerialised = 1U << 8;
    static constexpr uint32_t kHasFirstExecution = 1U << 9;
    int64_t submitted;
    int64_t returned = kNone;
    int64_t seen = kNone;
    int64_t wait_began = kNone;
    int64_t harvested = kNone;
    uint64_t first_tick = 0;
    int64_t span = kNone;
    int64_t open_span = 0;
    int64_t stamp_gap = kNone;
    int64_t cost = 0;
    int32_t queue;
    int32_t layout;
    uint32_t thread;
    uint32_t flags;
    uint32_t stamps = 0;
    uint32_t timed = 0;
};

struct Layout {
    int64_t first_tally;
    int64_t draws = 0;
    int32_t tallies = 0;
    int32_t works = 0;
    int32_t barriers = 0;
    int32_t groups = 0;
    int32_t first_site = kNone;
    int32_t last_site = kNone;
};

struct Site {
    int64_t amount;
    int32_t variant;
    int32_t label;
    int32_t group;
    int32_t group_size;
};

struct Tally {
    int32_t site;
    int32_t count;
};

struct Member {
    int32_t group;
    int32_t variant;
    int32_t count;
};

enum Measure : uint8_t {
    kAlone = 1,
    kSerialised = 2,
    kCold = 4,
    kFirstOfSpan = 8,
    kRan = 16,
    kSkipped = 32,
    kMaybeSkipped = 64,
};

struct Executions {
    std::vector<int32_t> batch;
    std::vector<int32_t> site;
    std::vector<int64_t> offset;
    std::vector<int64_t> duration;
    std::vector<uint8_t> flags;
};

struct Cell {
    int64_t time;
    int32_t batch;
    int32_t site;
    int32_t count;
    uint32_t flags;
};

struct BarrierGaps {
    std::vector<int64_t> execution;
    std::vector<int64_t> duration;
};

// The sums of a Thinned record, whose row is `gap`.
struct ThinnedSubmits {
    int32_t gap;
    int32_t queue;
    int64_t count;
};

struct ThinnedWork {
    int32_t gap;
    int32_t kernel;
    int64_t count;
    int64_t amount;
    int64_t timed;
    int64_t ticks;
};

// Records that pass through as they are, with their ids turned into row numbers.
template <typename Record>
struct Listed {
    std::vector<Record> records;
    std::vector<int32_t> streams;
    std::vector<std::string_view> tails;
};

// What a trace unfolds to. A few bytes can name a long command list, so this may be far more than its size.
struct Size {
    uint64_t steps = 0;  // In distinct batches. A label or a site counts as the steps that take as much memory.
    uint64_t executions = 0;
};

struct Tables {
    std::tuple<Listed<schema::Frame>, Listed<schema::Blocked>, Listed<schema::ThreadTime>, Listed<schema::Geometry>,
               Listed<schema::Memory>, Listed<schema::HeapBudget>, Listed<schema::Reading>>
        of_frames;
    std::tuple<Listed<schema::Process>, Listed<schema::Device>, Listed<schema::Queue>, Listed<schema::Module>,
               Listed<schema::Kernel>, Listed<schema::Name>, Listed<schema::Variant>, Listed<schema::Compile>,
               Listed<schema::Clock>, Listed<schema::Notice>, Listed<schema::Timing>, Listed<schema::Upkeep>,
               Listed<schema::Gap>, Listed<schema::Substitute>, Listed<schema::Trial>, Listed<schema::Obstacle>,
               Listed<schema::Check>, Listed<schema::Applied>, Listed<schema::Executable>, Listed<schema::Lost>,
               Listed<schema::ProcessState>, Listed<schema::AccessList>, Listed<schema::SyncEvent>,
               Listed<schema::BarrierTrial>, Listed<schema::CounterSamples>, Listed<schema::DrawCount>,
               Listed<schema::DrawSample>, Listed<schema::Thinned>>
        listed;

    std::vector<Batch> batches;
    std::vector<Layout> layouts;
    std::vector<Site> sites;
    std::vector<Tally> tallies;
    std::vector<int32_t> sequence;
    std::vector<Member> members;
    Executions executions;
    std::vector<Cell> cells;
    BarrierGaps barrier_gaps;
    std::vector<int32_t> label_parents;
    std::vector<std::string_view> label_texts;
    std::vector<int32_t> first_batches;  // Of each kernel.
    std::vector<uint64_t> executed;      // Of each kernel, by its device's latest counts; 0 without any.
    std::vector<schema::Counts> counts;  // The latest of each device.
    std::vector<ThinnedSubmits> thinned_submits;
    std::vector<ThinnedWork> thinned_work;
    int64_t unreadable_submits = 0;
    int64_t impossible_records = 0;
    bool cut_off = false;
    bool damaged = false;

    // Once the need is beyond the room, it is only counted, and the tables are of no use.
    Size room;
    Size needed;

    bool take_steps(uint64_t steps) { return (needed.steps += steps) <= room.steps; }
    bool take_executions(uint64_t executions) { return (needed.executions += executions) <= room.executions; }

    template <typename Record>
    Listed<Record>& list() {
        if constexpr (schema::OfFrames<Record>) {
            return std::get<Listed<Record>>(of_frames);
        } else {
            return std::get<Listed<Record>>(listed);
        }
    }
};

}  // namespace vkpulse::decoded

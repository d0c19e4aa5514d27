// Tells values that a layer can have written from those that would only overflow the analysis.
#pragma once

#include <algorithm>
#include <optional>

#include "format/barrier_schema.h"
#include "format/draw_schema.h"
#include "format/frame_schema.h"
#include "format/shader_schema.h"
#include "format/thinning_schema.h"

namespace vkpulse {

inline constexpr int64_t kLatestTime = int64_t{1} << 62;
inline constexpr int64_t kLongestTrace = int64_t{1} << 58;     // Nine years.
inline constexpr int64_t kLongestDuration = int64_t{1} << 52;  // Seven weeks.
inline constexpr uint64_t kLargestCount = uint64_t{1} << 53;
inline constexpr uint32_t kMostVariantWords = 4096;

class Plausibility {
  public:
    // False for a record that is to be left out. A driver may say anything, so its figures are only bounded.
    template <typename Record>
    bool admit(Record& record) {
        if constexpr (requires { record.time; }) {
            if (!are_times(record.time)) return false;
        }
        if constexpr (requires { record.begin; }) {
            if (!are_times(record.begin, record.end) || record.begin > record.end) return false;
        }
        if constexpr (requires { record.cost; }) {
            if (!are_durations(record.cost)) return false;
        }
        return admit_rest(record);
    }

  private:
    bool are_times(auto... times) { return (is_time(times) && ...); }
    static bool are_durations(auto... lengths) {
        return ((lengths > -kLongestDuration && lengths < kLongestDuration) && ...);
    }
    static bool are_counts(auto... counts) { return ((static_cast<uint64_t>(counts) < kLargestCount) && ...); }
    static void bound(auto&... counts) { ((counts = std::min(counts, kLargestCount)), ...); }

    bool is_time(int64_t time) {
        if (time < 0 || time >= kLatestTime) return false;
        if (!first_time_) first_time_ = time;
        return time > *first_time_ - kLongestTrace && time < *first_time_ + kLongestTrace;
    }

    static bool admit_rest(const auto& /*record*/) { return true; }
    static bool admit_rest(schema::Variant& record) {
        return record.words >= schema::kGridWords && record.words <= kMostVariantWords;
    }
    static bool admit_rest(schema::Compile& record) {
        if (!are_durations(record.own_duration)) record.own_duration = 0;
        return record.duration >= 0 && are_durations(record.duration);
    }
    bool admit_rest(schema::Seen& record) { return are_times(record.wait_began); }
    static bool admit_rest(schema::Counts& record) { return are_counts(record.submits, record.batches, record.draws); }
    static bool admit_rest(schema::Gap& record) { return are_counts(record.dropped); }
    static bool admit_rest(schema::FinalCount& record) { return are_counts(record.executions); }
    static bool admit_rest(schema::Thinned& record) { return are_counts(record.draws); }
    static bool admit_rest(schema::Applied& record) { return are_counts(record.count); }
    static bool admit_rest(schema::Trial& record) {
        if (!are_durations(record.duration)) record.duration = -1;
        return true;
    }
    static bool admit_rest(schema::BarrierTrial& record) {
        return record.duration >= 0 && are_durations(record.duration);
    }
    static bool admit_rest(schema::Frame& record) {
        return record.process_cpu >= 0 && record.process_cpu < kLatestTime && record.thread_cpu >= 0 &&
               record.thread_cpu < kLatestTime && record.uploaded < kLatestTime && are_counts(record.offscreen);
    }
    static bool admit_rest(schema::Blocked& record) { return are_durations(record.duration, record.cpu); }
    static bool admit_rest(schema::ThreadTime& record) { return are_durations(record.cpu, record.runnable); }
    static bool admit_rest(schema::Geometry& record) {
        bound(record.pixels, record.vertices, record.primitives, record.vertex_bytes, record.buffered_vertices,
              record.assembled_vertices, record.assembled_primitives, record.vertex_invocations, record.before_clipping,
              record.after_clipping, record.fragments);
        return are_counts(record.draws, record.uncounted_draws);
    }
    static bool admit_rest(schema::DrawCount& record) {
        bound(record.pixels, record.vertices, record.vertex_bytes, record.buffered_vertices);
        return true;
    }
    static bool admit_rest(schema::DrawSample& record) {
        bound(record.assembled_vertices, record.vertex_invocations, record.fragment_invocations, record.passed);
        return record.duration >= 0 && are_durations(record.duration);
    }
    static bool admit_rest(schema::Memory& record) {
        bound(record.heap_size);
        return are_counts(record.used, record.peak, record.storage_peak, record.heap_used, record.heap_peak);
    }
    static bool admit_rest(schema::HeapBudget& record) {
        bound(record.budget, record.usage);
        return true;
    }

    std::optional<int64_t> first_time_;
};

}  // namespace vkpulse

// The latest segments of the stream, kept until every controller has them or the room runs out.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "control/target.h"
#include "format/protocol.h"
#include "output/stream.h"

namespace vkpulse {

class Backlog {
  public:
    Backlog(Stream& stream, Target& target) : stream_(stream), target_(target) {}

    // Ends a segment. Records are gathered for the next one only if `attached`.
    void cut(bool attached);
    [[nodiscard]] bool due(int64_t now) const;
    void forget_before(uint64_t segment);

    // Joins segments from `update.segment` on, up to a hole or about `most` bytes, and describes them in the update.
    // The counts are left out if they are older than these.
    void read(protocol::Update& update, size_t most, std::string& records, std::string& counts) const;

    [[nodiscard]] uint64_t next() const { return first_ + segments_.size(); }
    [[nodiscard]] int64_t cut_at() const { return cut_at_; }
    [[nodiscard]] uint64_t batches() const { return batches_; }
    [[nodiscard]] const std::string& counts() const { return counts_; }

    // For a controller that has none.
    void repeat_counts() { counts_.clear(); }

  private:
    struct Segment {
        int64_t begin;
        int64_t end;
        uint64_t batches_before;
        uint64_t batches_after;
        std::string records;
        std::string counts;  // Empty if they did not change.

        [[nodiscard]] size_t size() const { return sizeof *this + records.size() + counts.size(); }
    };

    void drop_oldest();

    Stream& stream_;
    Target& target_;
    std::deque<Segment> segments_;
    uint64_t first_ = 1;
    size_t bytes_ = 0;
    bool attached_ = false;
    int64_t cut_at_ = 0;
    uint64_t batches_ = 0;
    std::string counts_;
    std::string dropped_counts_;  // The latest of a segment that is gone.
};

}  // namespace vkpulse

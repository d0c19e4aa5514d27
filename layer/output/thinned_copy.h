// A thinned copy of the trace file, which is to take its name. Until then the trace stays as it is, so it does not
// matter when the program ends, and readers are not disturbed.
#pragma once

#include <optional>
#include <string>

#include "common/held_file.h"
#include "common/mutex.h"
#include "format/chunk_reader.h"
#include "format/thinner.h"

namespace vkpulse {

// Its functions throw where a file fails.
class ThinnedCopy {
  public:
    // Of the file's first `length` bytes, it thins all but the last `recent`.
    ThinnedCopy(int trace, const ThinningPlan& plan, uint64_t length, uint64_t recent);
    ~ThinnedCopy() { discard(); }
    ThinnedCopy(const ThinnedCopy&) = delete;
    ThinnedCopy& operator=(const ThinnedCopy&) = delete;

    // Copies about `most` bytes more, of the `length` that the trace has by now. True if none are left.
    bool advance(uint64_t length, uint64_t most);

    // Copies the rest, and takes the trace's name. Returns a descriptor, which is the caller's.
    int finish(uint64_t length);
    [[nodiscard]] uint64_t length() const { return length_; }

    void discard();
    void close_in_child();

  private:
    bool copy(uint64_t length, uint64_t most);
    void add(const RecordView& record);
    void end_chunk();
    void write(std::string_view bytes, uint64_t offset) const;
    [[nodiscard]] std::string present_path() const;

    Mutex mutex_;
    HeldFile trace_;  // Closing a large file that has lost its name is slow, and is left to the destructor.
    HeldFile draft_;
    std::string draft_path_;
    TraceBytes bytes_;
    ChunkReader reader_;
    Unpacker unpacker_;
    Thinner thinner_;
    Packer packer_;
    std::string chunk_;
    const uint64_t recent_from_;
    uint64_t length_ = sizeof(schema::StreamHeader);
    uint64_t lists_forgotten_at_ = 0;
};

}  // namespace vkpulse

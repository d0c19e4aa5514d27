// Keeps the trace file in order while it grows: marks its stretches, thins it near its size limit, and takes it up
// again after a truncation. It is used under the stream's lock.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "output/file_sink.h"
#include "output/outbox.h"
#include "output/size_limit.h"
#include "output/thinned_copy.h"

namespace vkpulse {

class TraceWriter {
  public:
    TraceWriter(std::unique_ptr<FileSink> sink, uint64_t size_limit, const Outbox& outbox,
                std::atomic<uint32_t>& list_generation, int64_t now);

    // These three return false, after a warning, once the file takes no more.
    bool append(std::string_view records, int64_t now) {
        if (sink_->length() >= stretch_end_ && !begin_stretch(now)) return false;
        return sink_->append(records, now) && (!sink_->truncated_to() || (recover() && sink_->append(records, now)));
    }
    // For the polling thread. It releases the stream's lock during slow work.
    bool prepare(std::unique_lock<Mutex>& lock);
    bool finish();

    FileSink& sink() { return *sink_; }
    void abandon();

  private:
    // A place between two chunks, from which a truncated file can go on.
    struct Checkpoint {
        uint64_t length;
        uint64_t definitions;  // The outbox's, in bytes.
        int64_t time;
    };

    bool begin_stretch(int64_t now);
    bool recover();
    bool thin(std::unique_lock<Mutex>* to_release);
    bool replace_file();

    const std::unique_ptr<FileSink> sink_;
    const Outbox& outbox_;
    std::atomic<uint32_t>& list_generation_;
    std::vector<Checkpoint> checkpoints_;
    bool was_truncated_ = false;

    uint64_t stretches_ = 0;
    uint64_t stretch_begin_ = 0;
    uint64_t stretch_end_ = schema::kStretchBytes;
    uint64_t written_ = 0;  // What the file would hold without thinning.
    uint64_t lists_forgotten_at_ = 0;

    SizeLimit limit_;
    std::shared_ptr<ThinnedCopy> copy_;
    uint64_t failed_at_ = 0;  // Of `written_`, when thinning last failed.
    int obstacle_ = 0;        // Why it did.
    bool has_finished_ = false;
};

}  // namespace vkpulse

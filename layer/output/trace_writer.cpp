#include "output/trace_writer.h"

#include <cstring>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"

namespace vkpulse {

TraceWriter::TraceWriter(std::unique_ptr<FileSink> sink, uint64_t size_limit, const Outbox& outbox,
                         std::atomic<uint32_t>& list_generation, int64_t now)
    : sink_(std::move(sink)), outbox_(outbox), list_generation_(list_generation), limit_(size_limit) {
    constexpr size_t kMostCheckpoints = 1024;  // Enough for 1 TB.
    checkpoints_.reserve(kMostCheckpoints);
    checkpoints_.push_back({sink_->length(), 0, now});
}

// It must not depend on memory: the next record may be the one that tells of a lack of it.
bool TraceWriter::begin_stretch(int64_t now) {
    constexpr uint64_t kSpacingDivisor = 64;  // Keeps the checkpoints few in a long run.
    constexpr uint64_t kStretchesPerDiskCheck = 8;
    const struct {
        schema::RecordHeader header{schema::Mark::kType, sizeof(schema::Mark), 0};
        schema::Mark mark;
    } record{.mark{now, ++stretches_, sink_->definitions()}};
    if (!sink_->append(bytes_of(record), now) || !sink_->end_chunk()) return false;

    const uint64_t length = sink_->length();
    written_ += length - std::min(length, std::exchange(stretch_begin_, length));
    stretch_end_ = length + schema::kStretchBytes;
    if (length == sink_->closed_length() && length - checkpoints_.back().length > length / kSpacingDivisor &&
        checkpoints_.size() < checkpoints_.capacity()) {
        checkpoints_.push_back({length, outbox_.definitions_size(), now});
    }
    if (written_ - lists_forgotten_at_ >= schema::kCommandListSpan) {
        lists_forgotten_at_ = written_;
        ++list_generation_;
    }
    if (stretches_ % kStretchesPerDiskCheck == 0) {
        if (const int file = sink_->usable_descriptor(); file >= 0) limit_.fit_to_disk(file, length);
    }
    if (limit_.is_urgent(length) && !thin(nullptr)) return false;
    if (copy_ || obstacle_ == 0 || !limit_.is_reached(sink_->length())) return true;
    constexpr std::string_view kNotice =
        "The trace reached its size limit and could not be thinned, so its end is missing.";
    if (sink_->append(Chunk(schema::Notice{1}, kNotice).records(), now)) sink_->finish();
    warn("the trace " + sink_->path() +
         " has reached VKPULSE_MAX_SIZE, and no thinned copy can be written beside it: " + std::strerror(obstacle_) +
         ". The program runs on.");
    return false;
}

// Writes again the definitions that later records need, and marks what is missing.
bool TraceWriter::recover() {
    const uint64_t left = sink_->truncated_to().value_or(0);
    while (checkpoints_.size() > 1 && checkpoints_.back().length > left) checkpoints_.pop_back();
    const Checkpoint& from = checkpoints_.back();
    const std::string chunks = outbox_.definitions(from.definitions, SIZE_MAX);
    Chunk loss(schema::Gap{from.time, now_ns()}, {});
    loss.add(schema::Notice{1},
             "The trace was truncated while the program ran, so the work that had been cut off is missing, from the "
             "counts too.");
    std::string records;
    for (std::string_view rest = chunks; !rest.empty();) {
        const std::string_view own = rest.substr(sizeof(schema::ChunkHeader), read_as<schema::ChunkHeader>(rest).size);
        records.append(own);
        rest.remove_prefix(sizeof(schema::ChunkHeader) + own.size());
    }
    ++list_generation_;
    if (!std::exchange(was_truncated_, true))
        warn("the trace " + sink_->path() + " was truncated, so what was cut off is lost. Later work is added to it.");
    const Uncancellable uncancellable;
    copy_.reset();
    sink_->resume_at(from.length);
    stretch_begin_ = from.length;
    stretch_end_ = from.length + schema::kStretchBytes;
    return sink_->append(records.append(loss.records()), now_ns());
}

bool TraceWriter::prepare(std::unique_lock<Mutex>& lock) {
    lock.unlock();
    sink_->touch_ahead();
    lock.lock();
    return !limit_.is_near(sink_->length()) || thin(&lock);
}

// A little at a time, so that no thread is held up for long.
bool TraceWriter::thin(std::unique_lock<Mutex>* to_release) {
    constexpr uint64_t kSlice = 512 << 10;
    if (has_finished_ || has_private_descriptors()) return true;
    if (obstacle_ != 0 && written_ - failed_at_ < limit_.recent() / 4) return true;
    const Uncancellable uncancellable;
    std::shared_ptr copy = copy_;
    bool goes_on = true;
    int error = 0;
    try {
        const int file = sink_->usable_descriptor();
        if (file < 0) throw std::system_error(EPERM, std::generic_category());
        const uint64_t length = sink_->closed_length();
        // Records on their way may name older command lists, so the copy never ends in the turn in which it begins.
        const bool begins = !copy;
        if (begins) {
            copy = copy_ = std::make_shared<ThinnedCopy>(file, limit_.plan(written_), length, limit_.recent());
            ++list_generation_;
        }
        if (to_release != nullptr) to_release->unlock();
        // With large records, a writer gets few turns.
        const bool caught_up =
            copy->advance(length, to_release == nullptr && limit_.is_reached(length) ? UINT64_MAX : kSlice);
        if (to_release != nullptr) to_release->lock();
        if (caught_up && !begins && copy == copy_) goes_on = replace_file();
    } catch (const std::system_error& failure) {
        error = failure.code().value();
    } catch (const std::exception&) {
        error = ENOMEM;
    }
    if (to_release != nullptr && !to_release->owns_lock()) to_release->lock();
    if (error != 0 && copy == copy_) {
        copy_.reset();
        obstacle_ = error;
        failed_at_ = written_;
    }
    if (to_release != nullptr) {
        to_release->unlock();
        copy.reset();
        to_release->lock();
    }
    return goes_on;
}

bool TraceWriter::replace_file() {
    if (!sink_->end_chunk() || !sink_->check()) return false;
    if (sink_->truncated_to()) return true;  // The next record leads to `recover`.
    const int file = copy_->finish(sink_->closed_length());
    const uint64_t length = std::exchange(copy_, nullptr)->length();
    obstacle_ = 0;
    limit_.note_thinned(length, written_);
    checkpoints_.resize(1);
    checkpoints_.push_back({length, outbox_.definitions_size(), now_ns()});
    stretch_begin_ = length;
    stretch_end_ = length + schema::kStretchBytes;
    return sink_->move_to(file, length);
}

bool TraceWriter::finish() {
    has_finished_ = true;
    if (const std::shared_ptr copy = std::exchange(copy_, nullptr)) copy->discard();
    return sink_->check() && (!sink_->truncated_to() || recover()) && sink_->finish();
}

void TraceWriter::abandon() {
    sink_->abandon();
    if (copy_) copy_->close_in_child();
}

}  // namespace vkpulse

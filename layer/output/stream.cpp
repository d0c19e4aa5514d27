#include "output/stream.h"

#include <unistd.h>

#include "common/reserve.h"
#include "common/system.h"

namespace vkpulse {

Stream::Stream(const Settings& settings)
    : started(now_ns()),
      lack_of_memory_(schema::Notice{1}, "The layer ran out of memory, so some work is missing from the trace."),
      retains_(settings.listens) {
    if (!settings.output.empty()) file_ = FileSink::open(settings.output);
    if (file_) {
        constexpr size_t kMostCheckpoints = 1024;  // Enough for 1 TB.
        checkpoints_.reserve(kMostCheckpoints);
        checkpoints_.push_back({file_->length(), 0, started});
        takers_ = kFile;
    }
    write(schema::Process{started, now_ns(CLOCK_REALTIME), static_cast<uint32_t>(getpid()),
                          static_cast<uint32_t>(getppid())},
          command_line());
}

void Stream::write(Chunk& chunk, int64_t now) {
    if (!active()) return;
    const std::string_view bytes = chunk.sealed();
    const std::scoped_lock lock(mutex_);
    deliver(bytes, now);
}

void Stream::define(uint16_t type, std::string_view chunk, bool for_file) {
    {
        const std::scoped_lock lock(mutex_);
        if (for_file) append_to_file(chunk, now_ns());
        if (!retains_) {
            // For `recover_file`, which can do without the largest.
            if (file_ && type != schema::Module::kType) outbox.retain(type, chunk);
            return;
        }
        if (outbox.retain(type, chunk)) return;
    }
    if ((takers_ & kControllers) != 0) outbox.append(chunk);
    const bool compiles = type == schema::Compile::kType || type == Outbox::kRecompile;
    if ((compiles ? outgrown_by_compiles_ : outgrown_).exchange(true)) return;
    const char* const sentence = compiles ? "The program made more pipelines than the layer keeps for controllers, so "
                                            "compile times may lack those from before the recording."
                                          : "The program made more shaders or kernels than the layer keeps for "
                                            "controllers, so some may lack their names, code or work.";
    outbox.retain(schema::Notice::kType, Chunk(schema::Notice{}, sentence).sealed());
}

void Stream::deliver(std::string_view chunk, int64_t now) {
    append_to_file(chunk, now);
    if ((takers_ & kControllers) != 0) outbox.append(chunk);
}

void Stream::append_to_file(std::string_view chunk, int64_t now) {
    if (!file_) return;
    constexpr uint64_t kSpacing = 16 << 10;
    constexpr uint64_t kSpacingDivisor = 64;  // Keeps the list short in a long run.
    const uint64_t length = file_->length();
    const bool is_due = length - checkpoints_.back().length > kSpacing + (length / kSpacingDivisor);
    // It must not allocate: this chunk may be the one that tells of a lack of memory.
    if (is_due && checkpoints_.size() < checkpoints_.capacity())
        checkpoints_.push_back({length, outbox.definitions_size(), now});

    if (!file_->append(chunk, now)) return drop_file();
    if (!file_->truncated_to()) return;
    recover_file();
    if (file_ && !file_->append(chunk, now)) drop_file();
}

// Writes again the definitions that later records need, and marks what is missing.
void Stream::recover_file() {
    const uint64_t left = file_->truncated_to().value_or(0);
    while (checkpoints_.size() > 1 && checkpoints_.back().length > left) checkpoints_.pop_back();
    const Checkpoint& from = checkpoints_.back();
    std::string chunks = outbox.definitions(from.definitions, SIZE_MAX);
    chunks.append(Chunk(schema::Gap{from.time, now_ns()}, {}).sealed());
    constexpr std::string_view kNotice =
        "The trace was truncated while the program ran, so the work that had been cut off is missing, from the counts "
        "too.";
    chunks.append(Chunk(schema::Notice{1}, kNotice).sealed());
    if (truncations_++ == 0)
        warn("the trace " + file_->path() + " was truncated, so what was cut off is lost. Later work is added to it.");
    file_->resume_at(from.length);
    if (!file_->append(chunks, now_ns())) drop_file();
}

void Stream::drop_file() {
    file_.reset();
    takers_ &= ~kFile;
}

void Stream::notice(std::string_view sentence, bool data_lost) noexcept {
    if (!active() && !retains_) return;
    try {
        if (const std::scoped_lock lock(mutex_); noticed_.contains(sentence) || !noticed_.emplace(sentence).second)
            return;
        write(schema::Notice{data_lost}, sentence);
    } catch (...) {
        notice_lack_of_memory();
    }
}

void Stream::notice_lack_of_memory() noexcept {
    if ((!active() && !retains_) || lacked_memory_.exchange(true)) return;
    try {
        const MayUseReserve for_controllers;
        define(schema::Notice::kType, lack_of_memory_.sealed(), true);
    } catch (...) {
        // The file has it by now.
    }
}

void Stream::begin_file() {
    const std::scoped_lock lock(mutex_);
    if (file_ && !file_->begin()) drop_file();
}

void Stream::prepare_file() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr file = file_;
    lock.unlock();
    if (file) file->touch_ahead();
}

void Stream::program_exits() {
    if (!active()) return;
    const std::scoped_lock lock(mutex_);
    if (file_ && !file_->check()) drop_file();
    if (file_ && file_->truncated_to()) recover_file();
    if (file_ && !file_->finish()) drop_file();
}

// Takes no lock: the thread that held it does not exist in the child.
void Stream::drop_sinks_in_child() {
    takers_ = 0;
    retains_ = false;
    if (file_) file_->abandon();
}

}  // namespace vkpulse

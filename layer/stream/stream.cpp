#include "stream/stream.h"

#include <unistd.h>

#include "common/reserve.h"
#include "common/system.h"

namespace vkpulse {

Stream::Stream(const Settings& settings)
    : started(now_ns()),
      lack_of_memory_(schema::Notice{1}, "The layer ran out of memory, so some work is missing from the trace."),
      retains_(settings.listens) {
    if (!settings.output.empty()) file_ = FileSink::open(settings.output);
    if (file_) takers_ = kFile;
    write(schema::Process{started, now_ns(CLOCK_REALTIME), static_cast<uint32_t>(getpid()),
                          static_cast<uint32_t>(getppid())},
          command_line());
}

void Stream::write(Chunk& chunk) {
    if (!active()) return;
    const std::string_view bytes = chunk.sealed();
    const std::scoped_lock lock(mutex_);
    deliver(bytes);
}

void Stream::define(uint16_t type, std::string_view chunk, bool for_file) {
    if (for_file) {
        const std::scoped_lock lock(mutex_);
        append_to_file(chunk);
    }
    if (!retains_ || outbox.retain(type, chunk)) return;
    if ((takers_ & kControllers) != 0) outbox.append(chunk);
    const bool compiles = type == schema::Compile::kType || type == Outbox::kRecompile;
    if ((compiles ? outgrown_by_compiles_ : outgrown_).exchange(true)) return;
    const char* const sentence = compiles ? "The program made more pipelines than the layer keeps for controllers, so "
                                            "compile times may lack those from before the recording."
                                          : "The program made more shaders or kernels than the layer keeps for "
                                            "controllers, so some may lack their names, code or work.";
    outbox.retain(schema::Notice::kType, Chunk(schema::Notice{}, sentence).sealed());
}

void Stream::deliver(std::string_view chunk) {
    append_to_file(chunk);
    if ((takers_ & kControllers) != 0) outbox.append(chunk);
}

void Stream::append_to_file(std::string_view chunk) {
    if (file_ && !file_->append(chunk)) drop_file();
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
    if (file_ && !file_->finish()) drop_file();
}

// Takes no lock: the thread that held it does not exist in the child.
void Stream::drop_sinks_in_child() {
    takers_ = 0;
    retains_ = false;
    if (file_) file_->abandon();
}

}  // namespace vkpulse

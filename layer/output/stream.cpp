#include "output/stream.h"

#include <unistd.h>

#include "common/reserve.h"
#include "common/system.h"
#include "output/trace_writer.h"

namespace vkpulse {

Stream::Stream(const Settings& settings)
    : started(now_ns()),
      lack_of_memory_(schema::Notice{1}, "The layer ran out of memory, so some work is missing from the trace."),
      retains_(settings.listens) {
    if (auto sink = settings.output.empty() ? nullptr : FileSink::open(settings.output, settings.max_size)) {
        file_ = std::make_shared<TraceWriter>(std::move(sink), settings.max_size, outbox, list_generation_, started);
        takers_ = kFile;
    }
    write(schema::Process{started, now_ns(CLOCK_REALTIME), static_cast<uint32_t>(getpid()),
                          static_cast<uint32_t>(getppid())},
          command_line());
}

Stream::~Stream() = default;

void Stream::write(Chunk& chunk, int64_t now) {
    if (!active()) return;
    const std::scoped_lock lock(mutex_);
    deliver(chunk, now);
}

void Stream::define(uint16_t type, std::string_view chunk, bool for_file) {
    {
        const std::scoped_lock lock(mutex_);
        if (for_file && file_ && !file_->append(chunk.substr(sizeof(schema::ChunkHeader)), now_ns())) drop_file();
        if (!retains_) {
            // For recovering from a truncation, which can do without the largest.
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

void Stream::deliver(Chunk& chunk, int64_t now) {
    if (file_ && !file_->append(chunk.records(), now)) drop_file();
    if ((takers_ & kControllers) != 0) outbox.append(chunk.sealed());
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
    if (file_ && !file_->sink().begin()) drop_file();
}

void Stream::prepare_file() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr file = file_;
    if (file && !file->prepare(lock)) drop_file();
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

#include "stream/stream.h"

#include <unistd.h>

#include "common/system.h"

namespace vkpulse {

Stream::Stream(const Settings& settings) {
    if (!settings.output.empty()) file_ = FileSink::open(settings.output);
    active_ = file_ != nullptr;
    write(schema::Process{now_ns(), now_ns(CLOCK_REALTIME), static_cast<uint32_t>(getpid()),
                          static_cast<uint32_t>(getppid())},
          command_line());
}

void Stream::write(Chunk& chunk) {
    if (!active()) return;
    const std::string_view bytes = chunk.sealed();
    const std::scoped_lock lock(mutex_);
    deliver(bytes);
}

void Stream::deliver(std::string_view chunk) {
    if (file_ && !file_->append(chunk)) {
        file_.reset();
        active_ = false;
    }
}

void Stream::notice(std::string_view sentence, bool data_lost) noexcept {
    if (!active()) return;
    try {
        if (const std::scoped_lock lock(mutex_); !noticed_.emplace(sentence).second) return;
        write(schema::Notice{data_lost}, sentence);
    } catch (...) {
        warn(sentence);
    }
}

void Stream::program_exits() {
    if (!active()) return;
    const std::scoped_lock lock(mutex_);
    if (file_) file_->trim();
}

// Takes no lock: the thread that held it does not exist in the child.
void Stream::drop_sinks_in_child() {
    active_ = false;
    if (file_) file_->abandon();
}

}  // namespace vkpulse

// Tells whether the program has put a seccomp filter on itself since the layer started. Such a filter may end the
// program for any call that the program does not make itself, so the layer asks before each that it can do without.
// Under a filter, asking takes only fstat and read, once.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "common/held_file.h"
#include "common/mutex.h"

namespace vkpulse {

class Sandbox {
  public:
    enum class State : uint8_t {
        Absent,   // Also where there is no /proc to ask.
        Present,  // For good.
        Unknown,  // The program has closed our descriptor.
    };

    // `status` is a thread's status file in /proc.
    explicit Sandbox(const char* status);

    State state();
    bool absent() { return state() == State::Absent; }

    // For where the program itself has just opened files.
    void reopen_if_closed();
    void close_in_child() { file_.close(); }

    // As of the latest `state`: whether the main thread has ended, and no more than this many others remain.
    [[nodiscard]] bool only_threads_left(int count) const { return threads_after_main_ <= count; }

    // Whether it had a filter from the start that the parent process lacks. Nobody can tell what that one allows.
    [[nodiscard]] bool began_with_own_filter() const;

  private:
    const char* const path_;
    Mutex mutex_;
    HeldFile file_;
    std::optional<long> first_filters_;
    bool present_ = false;
    std::atomic<long> threads_after_main_;
};

}  // namespace vkpulse

// A thread of the layer's. It receives none of the program's signals, and has neither the real-time priority nor the
// CPU affinity of the thread that starts it.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <thread>

namespace vkpulse {

class Thread {
  public:
    Thread() = default;
    ~Thread();  // It runs on.
    Thread(const Thread&) = delete;
    Thread& operator=(const Thread&) = delete;

    // Returns once the thread is set up, since the program may forbid those calls next. Throws std::exception.
    void start(const char* name, std::function<void()> body);

    // Until it waits in a system call. A seccomp filter does not apply to a call that began before it.
    void await_sleep() const;

    // False if it does not end in time, as when it needs a lock of the dynamic loader's that the caller holds.
    bool join();

    [[nodiscard]] bool joinable() const { return thread_.joinable(); }

  private:
    std::thread thread_;
    std::future<void> ended_;
    uint32_t id_ = 0;
};

// A thread that was joined counts as the process's for a moment longer, which is enough to make `unshare` fail.
// This waits for the layer's and ZeroMQ's.
void await_removal_of_ended_threads();

}  // namespace vkpulse

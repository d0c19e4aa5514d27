#pragma once

#include <mutex>

namespace vkpulse {

// Programs call exit() from signal handlers, which may interrupt the layer on the same thread.
// What runs at exit asks `held_by_this_thread` first, since waiting for such a lock would never end.
class Mutex {
  public:
    void lock() {
        ++held;
        mutex_.lock();
    }

    void unlock() {
        mutex_.unlock();
        --held;
    }

    static bool held_by_this_thread() { return held > 0; }

  private:
    static inline thread_local int held = 0;
    std::mutex mutex_;
};

}  // namespace vkpulse

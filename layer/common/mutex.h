#pragma once

#include <mutex>

namespace vkpulse {

// Programs call exit() from signal handlers, which may interrupt the layer on the same thread.
// What runs at exit asks `held_by_this_thread` first, since waiting for such a lock would never end.
class Mutex {
  public:
    void lock() {
        int* const own = &held;
        ++*own;
        mutex_.lock();
        held_by_owner_ = own;
    }

    bool try_lock() {
        ++held;
        if (!mutex_.try_lock()) {
            --held;
            return false;
        }
        held_by_owner_ = &held;
        return true;
    }

    void unlock() {
        int* const own = held_by_owner_;
        mutex_.unlock();
        --*own;
    }

    static bool held_by_this_thread() { return held > 0; }

  private:
    static inline thread_local int held = 0;
    std::mutex mutex_;
    int* held_by_owner_ = nullptr;  // In a loaded library, each use of a thread's variable is a call.
};

}  // namespace vkpulse

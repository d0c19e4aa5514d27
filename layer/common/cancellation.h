#pragma once

#include <pthread.h>

namespace vkpulse {

// For where one of the program's threads reads, writes or waits inside the layer. If it were cancelled there, the
// layer would catch the unwinding like any exception, and the C library aborts on that.
class Uncancellable {
  public:
    Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
    ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }
    Uncancellable(const Uncancellable&) = delete;
    Uncancellable& operator=(const Uncancellable&) = delete;

  private:
    int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace vkpulse

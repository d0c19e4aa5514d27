// CPU time by thread.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "common/mutex.h"
#include "output/stream.h"

namespace vkpulse {

class ThreadClocks {
  public:
    // Writes what each thread did since the last call. The first call only takes note.
    void read(Stream& stream);
    void forget();

  private:
    struct Times {
        int64_t cpu = 0;
        int64_t runnable = 0;
    };

    static Times times_of(uint32_t thread);

    Mutex mutex_;
    int64_t read_at_ = 0;
    std::unordered_map<uint32_t, Times> known_;
};

}  // namespace vkpulse

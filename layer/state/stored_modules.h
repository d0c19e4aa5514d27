// The shader modules that the process has stored in the stream, so that a new device does not store them again.
// It has a fixed size: a module that has not been made for long is forgotten, and stored anew if it comes back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "common/mutex.h"

namespace vkpulse {

class StoredModules {
  public:
    // Returns whether it is new.
    bool add(uint64_t hash) {
        const std::scoped_lock lock(mutex_);
        buckets_.resize(kBuckets);
        Bucket& bucket = buckets_[hash % kBuckets];
        auto* const place = std::find(bucket.begin(), bucket.end() - 1, hash);
        const bool is_new = *place != hash;
        std::shift_right(bucket.begin(), place + 1, 1);
        bucket.front() = hash;
        return is_new;
    }

  private:
    using Bucket = std::array<uint64_t, 8>;  // The latest first.
    static constexpr size_t kBuckets = 2048;

    Mutex mutex_;
    std::vector<Bucket> buckets_;
};

}  // namespace vkpulse

#pragma once

#include <memory>
#include <unordered_map>

#include "common/handle_map.h"
#include "common/mutex.h"

namespace vkpulse {

// From handles to objects that may outlive them. Unlike a HandleMap, it may be asked about a handle that another thread
// is destroying: programs leave stale handles in fields that Vulkan ignores.
template <typename Object>
class SharedMap {
  public:
    // Null where the handle is unknown.
    [[nodiscard]] std::shared_ptr<Object> get(auto handle) const {
        const std::scoped_lock lock(mutex_);
        const auto found = objects_.find(handle_bits(handle));
        return found != objects_.end() ? found->second : nullptr;
    }

    void set(auto handle, std::shared_ptr<Object> object) {
        const std::scoped_lock lock(mutex_);
        objects_[handle_bits(handle)] = std::move(object);
    }

    std::shared_ptr<Object> take(auto handle) {
        const std::scoped_lock lock(mutex_);
        auto node = objects_.extract(handle_bits(handle));
        return node ? std::move(node.mapped()) : nullptr;
    }

  private:
    mutable Mutex mutex_;
    std::unordered_map<uint64_t, std::shared_ptr<Object>> objects_;
};

}  // namespace vkpulse

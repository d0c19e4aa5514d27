// What tells a report's kernels apart, for the layer and the decoder alike.
#pragma once

#include <string_view>

#include "common/hash.h"

namespace vkpulse {

inline constexpr size_t kLongestKernelName = 4096;

// Equal for pipelines with the same shader and the same name. The module's name stands in for a missing one.
inline uint64_t kernel_identity(uint64_t hash, std::string_view name, std::string_view module_name) {
    if (name.empty()) name = module_name;
    return name.empty() ? hash : combine(hash, hash_text(name));
}

}  // namespace vkpulse

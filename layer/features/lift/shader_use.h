// What a shader may touch, so that nothing else is read back. It may say too much, but never too little.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <utility>

namespace vkpulse {

struct ShaderUse {
    explicit ShaderUse(std::span<const uint32_t> code);

    std::set<std::pair<uint32_t, uint32_t>> bindings;  // Each after its set.
    bool uses_addresses = false;
    bool writes_memory = false;  // A buffer or an image.
};

}  // namespace vkpulse

// Programs that name nothing often embed their shaders as well-named arrays.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace vkpulse {

// The exported array that holds this SPIR-V, or from which it was copied with a few instructions added; or nothing.
std::string symbol_of_shader(std::span<const uint32_t> code);

}  // namespace vkpulse

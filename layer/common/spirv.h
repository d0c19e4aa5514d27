// Walks a SPIR-V module. The numbers are the specification's.
#pragma once

#include <cstdint>
#include <span>

namespace vkpulse::spirv {

inline constexpr uint32_t kMagic = 0x07230203;
inline constexpr size_t kHeaderWords = 5;
inline constexpr uint32_t kOpFunction = 54;

// Calls `visit(opcode, operands)`. False if the module is cut off.
template <typename Visit>
bool for_each_instruction(std::span<const uint32_t> code, const Visit& visit) {
    for (size_t at = kHeaderWords, words = 0; at < code.size(); at += words) {
        words = code[at] >> 16;
        if (words == 0 || words > code.size() - at) return false;
        visit(code[at] & 0xFFFF, code.subspan(at + 1, words - 1));
    }
    return true;
}

}  // namespace vkpulse::spirv
